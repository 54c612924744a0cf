"""An estimator's parameters name the user's labels, even where it is fitted on class codes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from gpuimb._core.arrays import Array, is_loaded_instance, to_host
from gpuimb._core.text import plain_label
from gpuimb._core.types import Estimator

_KEYED_BY_LABEL = "class_weight", "sampling_strategy", "shrinkage"
_ONE_LABEL = "pos_label", "constant", "outlier_label"
_GRIDS = "param_grid", "param_distributions"

# These give their own members codes or 0/1, whatever the labels were.
_RECODERS = {
    "sklearn.ensemble": ("BaggingClassifier", "StackingClassifier", "VotingClassifier"),
    "sklearn.multiclass": ("OneVsOneClassifier", "OneVsRestClassifier", "OutputCodeClassifier"),
}


def in_codes(estimator: Estimator, classes: Array) -> Any:
    """A clone to be fitted on each label's place in `classes`."""
    estimator = clone(estimator)
    if classes.tolist() == list(range(len(classes))):
        return estimator
    changed = {}
    for name, value in estimator.get_params().items():
        if (coded := _coded(estimator, name, value, classes)) is not value:
            changed[name] = coded
    return estimator.set_params(**changed) if changed else estimator


def _owner(estimator: Estimator, name: str) -> Any:
    path = name.rpartition("__")[0]
    return estimator.get_params().get(path) if path else estimator


def _sees_labels(estimator: Estimator, name: str) -> bool:
    while name := name.rpartition("__")[0]:
        above = _owner(estimator, name)
        if any(is_loaded_instance(above, module, *kinds) for module, kinds in _RECODERS.items()):
            return False
    return True


def _coded(estimator: Estimator, name: str, value: Any, classes: Array) -> Any:
    """A parameter's value, with each label in it replaced by its code."""
    own = name.rpartition("__")[2]
    if own not in _KEYED_BY_LABEL + _ONE_LABEL + _GRIDS or not _sees_labels(estimator, name):
        return value
    if own in _KEYED_BY_LABEL and isinstance(value, Mapping):
        return _keyed_by_code(name, value, classes)
    if own == "sampling_strategy" and callable(value):
        return partial(_asked_by_label, name, value, classes)
    if own in _ONE_LABEL and np.isscalar(value) and value in (labels := list(classes)):
        return labels.index(value)
    if own in _GRIDS and isinstance(value, Mapping | list):
        searched = getattr(_owner(estimator, name), "estimator", None)
        if isinstance(value, Mapping):
            return _coded_grid(searched, value, classes)
        return [_coded_grid(searched, grid, classes) for grid in value]
    return value


def _coded_grid(searched: Any, grid: Mapping[str, Any], classes: Array) -> dict[str, Any]:
    def coded(name: str, option: Any) -> Any:
        if hasattr(option, "get_params"):
            return in_codes(option, classes)
        return _coded(searched, name, option, classes)

    return {
        name: options if hasattr(options, "rvs") else [coded(name, option) for option in options]
        for name, options in grid.items()
    }


def _keyed_by_code(name: str, values: Mapping[Any, Any], classes: Array) -> Mapping[Any, Any]:
    code_of = {label: code for code, label in enumerate(classes)}
    coded = {code_of[label]: value for label, value in values.items() if label in code_of}
    # As in scikit-learn, spare keys are allowed once every class has one: a fold may lack a class.
    if len(coded) in (len(values), len(classes)):
        return coded
    if set(values) <= set(range(len(classes))):  # written for codes, as scikit-learn's bagging asks
        return values
    absent = [plain_label(label) for label in values if label not in code_of]
    raise ValueError(
        f"{name} names {absent}, which y does not hold. Use its labels: {classes.tolist()}."
    )


def _asked_by_label(
    name: str, function: Callable[[Array], Mapping[Any, int]], classes: Array, codes: Array
) -> Mapping[Any, int]:
    return _keyed_by_code(name, function(classes[np.asarray(to_host(codes))]), classes)
