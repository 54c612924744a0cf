"""Make `import imblearn...` give gpuimb, with stand-ins for what only the peer's tests need."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from inspect import signature
from pathlib import Path
from types import ModuleType

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from gpuimb.under_sampling import ImportanceUnderSampler

PEER = Path(find_spec("imblearn").origin).parent

# The peer's public modules that gpuimb has too.
SHARED = [
    *("base", "combine", "datasets", "ensemble", "metrics", "metrics.pairwise", "model_selection"),
    *("over_sampling", "over_sampling.base", "pipeline", "under_sampling", "under_sampling.base"),
    "utils",
]
# Its test helpers, which are loaded from the wheel and then import gpuimb.
HELPERS = ["utils.testing", "utils._test_common.instance_generator", "utils.estimator_checks"]
# gpuimb's additions that those helpers would find and could not judge.
OWN = {"BalanceCascadeClassifier", "StreamingUnderSampler", "WKSMOTEForestClassifier", "WKSMOTE"}


def _install(name, module=None, **members):
    module = module or ModuleType(name)
    vars(module).update(members)
    vars(module).setdefault("__path__", [])
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def _public(name):
    module = import_module(name)
    return {member: getattr(module, member) for member in module.__all__}


def _all_estimators(type_filter=None):
    modules = [module for name, module in sys.modules.items() if name.startswith("imblearn")]
    found = {
        name: member
        for module in modules
        for name, member in vars(module).items()
        if isinstance(member, type)
        and issubclass(member, BaseEstimator)
        and member.__module__.startswith("gpuimb")
        and not name.startswith("Base")
        and name not in OWN
    }
    return sorted(
        item for item in found.items() if type_filter is None or hasattr(item[1], "_sampling_type")
    )


def _private(*arguments, **keywords):
    raise NotImplementedError("This is private to imbalanced-learn.")


def _load_helper(name):
    spec = spec_from_file_location(f"imblearn.{name}", PEER / f"{name.replace('.', '/')}.py")
    spec.loader.exec_module(_install(spec.name, module_from_spec(spec)))


def alias():
    assert "imblearn" not in sys.modules, "the real imbalanced-learn is already loaded"
    _install("imblearn", **_public("gpuimb"))
    for name in SHARED:
        _install(f"imblearn.{name}", **_public(f"gpuimb.{name}"))
    _install("imblearn.utils._tags", get_tags=get_tags)
    _install("imblearn.utils._test_common")
    private = "ArraysTransformer", "_deprecate_positional_args", "_is_neighbors_object"
    _install("imblearn.utils._validation", **dict.fromkeys(private, _private))
    for name in HELPERS:
        _load_helper(name)
        sys.modules["imblearn.utils.testing"].all_estimators = _all_estimators
    # The checks compare two calls, and the peer seeds only the samplers that it knows.
    given = sys.modules["imblearn.utils._test_common.instance_generator"].INIT_PARAMS
    for _, sampler in _all_estimators("sampler"):
        if "random_state" in signature(sampler).parameters:
            given.setdefault(sampler, {"random_state": 0})
    given[ImportanceUnderSampler]["sampling_strategy"] = "auto"  # they expect equal classes
