"""Labels and weights on the host. They are one value a row, so the copy is small."""

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d

from gpuimb._core.arrays import Array, move_sparse
from gpuimb._core.types import PerRow
from gpuimb._interop.placement import host_array, on_host
from gpuimb._y.label_sets import read_label_sets
from gpuimb.containers import collected


def _labels(values: Any, name: str) -> Array:
    values = on_host(collected(values, name))
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] != 1:
        raise ValueError(
            f"{name} has {values.shape[1]} columns, and this score takes one label a row. For "
            f"one-hot labels or probabilities, pass {name}.argmax(axis=1). For several labels a "
            "row, as gpuimb.multilabel takes, give classification_summary two matrices of 0 and 1."
        )
    return column_or_1d(values)


def read_predictions(
    y_true: PerRow, y_pred: PerRow, sample_weight: PerRow
) -> tuple[Array, Array, Array | None]:
    y_true, y_pred = _labels(y_true, "y_true"), _labels(y_pred, "y_pred")
    weights = None if sample_weight is None else column_or_1d(host_array(sample_weight))
    check_consistent_length(y_true, y_pred, weights)
    if not len(y_true):
        raise ValueError("y_true is empty, so there is nothing to score. Give at least one row.")
    return y_true, y_pred, weights


def read_label_matrices(y_true: PerRow, y_pred: PerRow) -> tuple[Array, Array, Array] | None:
    """The labels' names and both matrices, unless either has one label a row."""
    if any(len(shape) != 2 or shape[1] < 2 for shape in map(np.shape, (y_true, y_pred))):
        return None
    true, predicted = read_label_sets(y_true), read_label_sets(y_pred)
    if true.flags.shape != predicted.flags.shape:
        raise ValueError(
            f"y_true has shape {true.flags.shape} and y_pred {predicted.flags.shape}. Give both "
            "the same rows and labels."
        )
    flags = (move_sparse(y.flags, None).astype(np.int8).toarray("F") for y in (true, predicted))
    return true.classes, next(flags), next(flags)
