"""Resample with any library's sampler, and bring per-row values along with their rows."""

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from gpuimb._core.arrays import to_host
from gpuimb._interop.estimators import is_passthrough
from gpuimb._interop.placement import host_array, rows_of
from gpuimb.containers.streamed.order import is_frame, is_lazy_frame, is_streamed

# A validation set and its weights, as scikit-learn, LightGBM, XGBoost, CatBoost and Keras name
# them, and what those take one of for each column.
_NOT_OF_ROWS = re.compile(
    r"eval_.*|.*_eval_set|.*_val|validation_data"
    r"|feature_(name|weights)|categorical_feature|(cat|text|embedding)_features"
)


def is_of_rows(name: str) -> bool:
    """Whether a fit parameter of this name, with or without its step's, can describe X's rows."""
    return not _NOT_OF_ROWS.fullmatch(name.rpartition("__")[2])


def length_of(value: Any) -> int | None:
    """The number of rows in anything that has rows."""
    if isinstance(value, list | tuple):
        return len(value)
    if is_lazy_frame(value):
        return int(value.select(import_module("polars").len()).collect().item())
    if is_streamed(value):
        return len(value if is_frame(value) or value.shape[0] >= 0 else value.compute_chunk_sizes())
    shape = getattr(value, "shape", None)
    return int(shape[0]) if shape else None


def per_row_values(params: Mapping[str, Any], X: Any) -> dict[str, Any]:
    """As in scikit-learn's cross-validation, a parameter as long as X is one value for each row.

    A validation set is not, even when it happens to be that long.
    """
    n_rows = length_of(X) if params else None
    return {
        name: value
        for name, value in params.items()
        if n_rows is not None and length_of(value) == n_rows and is_of_rows(name)
    }


def _rows_kept(sampler: Any, y: Any, y_new: Any, names: list[str]) -> Any:
    rows = getattr(sampler, "sample_indices_", None)
    if rows is None or not np.array_equal(host_array(y)[rows], host_array(y_new)):
        raise ValueError(
            f"{type(sampler).__module__}.{type(sampler).__name__} does not say which input row "
            f"each output row came from, so {names} cannot follow their rows. Use one of gpuimb's "
            "samplers, or one that sets sample_indices_."
        )
    return np.asarray(rows)


def chained_samplers(pipeline: Any) -> list[Any]:
    """A pipeline can stand as one sampler, if it changes only which rows there are."""
    for name, step in pipeline.steps:
        if not (is_passthrough(step) or hasattr(step, "fit_resample")):
            raise TypeError(
                f"The sampler is a pipeline whose step {name!r} is no sampler, and new rows would "
                "not go through it at prediction. Put that step in the estimator, or before both."
            )
    return [step for _, step in pipeline.steps if not is_passthrough(step)]


def samplers_in(sampler: Any) -> list[Any]:
    """Itself, or a pipeline's."""
    if hasattr(sampler, "steps"):
        return [inner for _, step in sampler.steps for inner in samplers_in(step)]
    return [sampler] if hasattr(sampler, "fit_resample") else []


def gives_weights(sampler: Any) -> bool:
    return any(getattr(step, "_gives_weights", False) for step in samplers_in(sampler))


def resample(
    sampler: Any, X: Any, y: Any, values: Mapping[str, Any], weights: str = "", /, **params: Any
) -> tuple[Any, Any, dict[str, Any]]:
    """Fit the sampler, and return the new X, y and per-row `values`.

    Any weights of the sampler's own are multiplied into the value that `weights` names.
    """
    if hasattr(sampler, "steps"):
        for step in chained_samplers(sampler):
            X, y, values = resample(step, X, y, values, weights)
        return X, y, dict(values)
    is_weighted = bool(weights) and gives_weights(sampler)
    if (values or is_weighted) and not params and getattr(sampler, "_follows_its_plan", False):
        plan = sampler.plan(X, y)
        carried = {name: plan.carry(value) for name, value in values.items()}
        if is_weighted:
            given = host_array(carried[weights]).ravel() if weights in carried else 1.0
            carried[weights] = to_host(plan.weights) * given
        return plan.apply(X), plan.labels, carried
    X_new, y_new, *_ = sampler.fit_resample(X, y, **params)
    if not values or X_new is X:
        return X_new, y_new, dict(values)
    rows = _rows_kept(sampler, y, y_new, sorted(values))
    return X_new, y_new, {name: rows_of(value, rows) for name, value in values.items()}
