"""Hand rows to another library's estimator in the form that it takes, and read its answers."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpuimb._core.arrays import Array, is_loaded_instance, to_host, wait_for
from gpuimb._core.types import Estimator
from gpuimb._interop.in_codes import in_codes
from gpuimb.containers import open_container


def library_of(estimator: Estimator) -> str:
    return type(estimator).__module__.partition(".")[0]


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def last_step(estimator: Estimator) -> Any:
    return last_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def reads_device(estimator: Estimator) -> bool:
    """Whether an estimator takes data on a GPU. A pipeline does only if all its steps do."""
    if hasattr(estimator, "steps"):
        return all(reads_device(step) for _, step in estimator.steps if not is_passthrough(step))
    if getattr(type(estimator), "_reads_what_its_estimator_does", False):
        return reads_device(estimator.estimator)
    if library_of(estimator) == "xgboost":
        return str(estimator.device).startswith(("cuda", "gpu"))
    makes_plans = bool(getattr(estimator, "_follows_its_plan", False))
    return makes_plans or library_of(estimator) in ("cuml", "gpuimb")


def reads_only_memory(estimator: Estimator) -> bool:
    """Whether it is known to take no lazy table. Given a Dask frame, it would drop the names."""
    if hasattr(estimator, "steps"):
        steps = (step for _, step in estimator.steps if not is_passthrough(step))
        return reads_only_memory(next(steps, None))
    modules = (type(part).__module__ for part in parts_of(estimator) if hasattr(part, "fit"))
    is_plain = library_of(estimator) in ("sklearn", "lightgbm", "xgboost", "catboost")
    hands_on = hasattr(estimator, "func") or any("dask" in m or "gpuimb" in m for m in modules)
    return is_plain and not hands_on


def parts_of(estimator: Estimator) -> list[Any]:
    """The estimator, and the value of each of its parameters at any depth."""
    return [
        estimator,
        *(estimator.get_params().values() if hasattr(estimator, "get_params") else ()),
    ]


def names_columns(estimator: Estimator, names: list[Any]) -> bool:
    """Whether it may pick a frame's columns by name, and so cannot do with an array."""
    known = {name for name in names if isinstance(name, str)}
    return any(
        is_loaded_instance(part, "sklearn.compose", "ColumnTransformer")
        or (
            isinstance(part, list | tuple | dict)
            and any(isinstance(item, str) and item in known for item in part)
        )
        for part in parts_of(estimator)
    )


def needs_codes(estimator: Estimator) -> bool:
    """Whether labels must be 0, 1, 2 and so on, as for XGBoost and for anything on a device."""
    return library_of(last_step(estimator)) == "xgboost" or reads_device(estimator)


def cloned(estimator: Estimator) -> Any:
    try:
        return clone(estimator)
    except RuntimeError as error:
        if "CatBoost" not in str(error):
            raise
        raise ValueError(
            f"{error}. CatBoost copies its lists and dicts: give a list as a tuple, or pass it to "
            "fit."
        ) from None


def clone_for(estimator: Estimator, classes: Array) -> Any:
    """A clone to be fitted on codes if it `needs_codes`, and otherwise on the labels."""
    return in_codes(estimator, classes) if needs_codes(estimator) else clone(estimator)


def as_array(result: Any) -> Array:
    """Whatever an estimator returned, as a NumPy or CuPy array of the same shape."""
    container = open_container(result)
    wait_for(container.device)
    return container.unconverted().reshape(container.shape)


def seed_estimator(estimator: Estimator, rng: np.random.RandomState) -> Any:
    """Draw every nested `random_state`, in the order in which scikit-learn's ensembles do."""
    names = sorted(n for n in estimator.get_params() if n.split("__")[-1] == "random_state")
    return estimator.set_params(**{name: rng.randint(2**31 - 1) for name in names})


def without_device_state(estimator: Estimator, fitted: tuple[str, ...]) -> Any:
    """A default cuML model as its scikit-learn twin, so that the sampler pickles anywhere."""
    if library_of(estimator) != "cuml":
        return estimator
    twin = clone(estimator).as_sklearn()
    for name in fitted:
        setattr(twin, name, to_host(as_array(getattr(estimator, name))))
    return twin


def ranking_method(model: Estimator) -> str | None:
    return next((m for m in ("predict_proba", "decision_function") if hasattr(model, m)), None)
