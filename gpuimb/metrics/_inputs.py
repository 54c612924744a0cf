"""Labels and weights on the host. They are one value a row, so the copy is small."""

from typing import Any

from sklearn.utils import check_consistent_length, column_or_1d

from gpuimb._core.arrays import Array
from gpuimb._interop.placement import host_array, on_host


def _labels(values: Any, name: str) -> Array:
    values = on_host(values)
    if len(getattr(values, "shape", ())) == 2 and values.shape[1] != 1:
        raise ValueError(
            f"{name} has {values.shape[1]} columns, and this score takes one label a row. For "
            f"one-hot labels or probabilities, pass {name}.argmax(axis=1)."
        )
    return column_or_1d(values)


def read_predictions(
    y_true: Any, y_pred: Any, sample_weight: Any
) -> tuple[Array, Array, Array | None]:
    y_true, y_pred = _labels(y_true, "y_true"), _labels(y_pred, "y_pred")
    weights = None if sample_weight is None else column_or_1d(host_array(sample_weight))
    check_consistent_length(y_true, y_pred, weights)
    if not len(y_true):
        raise ValueError("y_true is empty, so there is nothing to score. Give at least one row.")
    return y_true, y_pred, weights
