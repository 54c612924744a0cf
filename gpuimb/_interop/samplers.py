"""Resample with any library's sampler, and bring per-row values along with their rows."""

import re
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, to_host
from gpuimb._core.tags import tags_of
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._core.warn import warn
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


def per_row_values(params: Mapping[str, Any], X: Table) -> dict[str, Any]:
    """The fit parameters that are as long as X, which scikit-learn too takes for per-row values.

    A validation set is not, even when it happens to be that long.
    """
    n_rows = length_of(X) if params else None
    return {
        name: value
        for name, value in params.items()
        if n_rows is not None and length_of(value) == n_rows and is_of_rows(name)
    }


def _rows_kept(sampler: Estimator, y: PerRow, y_new: Any, names: list[str]) -> Any:
    rows = getattr(sampler, "sample_indices_", None)
    if rows is None or not np.array_equal(host_array(y)[rows], host_array(y_new)):
        raise ValueError(
            f"{type(sampler).__module__}.{type(sampler).__name__} does not say which input row "
            f"each output row came from, so {names} cannot follow their rows. Use one of gpuimb's "
            "samplers, or one that sets sample_indices_."
        )
    return np.asarray(rows)


def chained_samplers(pipeline: Any) -> list[Any]:
    """The samplers of a pipeline that can stand as one sampler, since it has no other steps."""
    for name, step in pipeline.steps:
        if not (is_passthrough(step) or hasattr(step, "fit_resample")):
            raise TypeError(
                f"The sampler is a pipeline whose step {name!r} is no sampler, and new rows would "
                "not go through it at prediction. Put that step in the estimator, or before both."
            )
    return [step for _, step in pipeline.steps if not is_passthrough(step)]


def samplers_in(sampler: Estimator) -> list[Any]:
    """A list of the sampler itself, or of a pipeline's samplers."""
    if hasattr(sampler, "steps"):
        return [inner for _, step in sampler.steps for inner in samplers_in(step)]
    return [sampler] if hasattr(sampler, "fit_resample") else []


def restores_shares(sampler: Estimator) -> bool:
    return any(tags_of(step).restores_shares for step in samplers_in(sampler))


def warn_of_dropped_weights(sampler: Estimator) -> None:
    warn(
        f"{type(sampler).__name__}'s rows are biased without their weights. Fit with "
        "sample_weight=sampler.sample_weight_, or use its plan, a gpuimb Pipeline or "
        "ResampledClassifier."
    )


def weighed(values: Mapping[str, Any], name: str, weights: Array | None) -> dict[str, Any]:
    """The per-row values, with these weights multiplied into the one of that name."""
    if weights is None:
        return dict(values)
    given = host_array(values[name]).ravel() if values.get(name) is not None else 1.0
    return {**values, name: weights * given}


def resample(
    sampler: Estimator,
    X: Table,
    y: PerRow,
    values: Mapping[str, Any],
    weights: str,
    /,
    **params: Any,
) -> tuple[Any, Any, dict[str, Any]]:
    """Fit the sampler, and return the new X, y and per-row `values`.

    Any weights of the sampler's own are multiplied into the value that `weights` names.
    """
    if hasattr(sampler, "steps"):
        for step in chained_samplers(sampler):
            X, y, values = resample(step, X, y, values, weights)
        return X, y, dict(values)
    if not params and getattr(sampler, "_follows_its_plan", False):
        plan, X_new = sampler._plan_and_rows(X, y)
        carried = {name: plan.carry(value) for name, value in values.items()}
        own = to_host(plan.weights) if plan.is_weighted else None
        return X_new, plan.labels, weighed(carried, weights, own)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*biased without their weights")
        X_new, y_new, *_ = sampler.fit_resample(X, y, **params)
    if values and X_new is not X:
        rows = _rows_kept(sampler, y, y_new, sorted(values))
        values = {name: rows_of(value, rows) for name, value in values.items()}
    return X_new, y_new, weighed(values, weights, getattr(sampler, "sample_weight_", None))
