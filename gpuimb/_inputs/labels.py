"""Labels become integer codes once, at the door, and go back out in the form they came in."""

from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, joined, move, namespace, on_device, tally, to_host
from gpuimb.backend.matrix import row_spans
from gpuimb.containers import Container, collected, open_container
from gpuimb.containers.base import Levels, levels_of_numbers


class Labels(NamedTuple):
    container: Container
    codes: Array  # on y's device
    classes: Array  # sorted, on the host; for one-hot labels, the column numbers
    is_one_hot: bool

    def counts(self) -> list[int]:
        with on_device(self.container.device):
            return [int(size) for size in to_host(tally(self.codes, len(self.classes)))]

    def exemplars(self) -> Any:
        """One row of y for each class. Picking from these rebuilds y in any of its forms."""
        xp = namespace(self.codes)
        with on_device(self.container.device):
            if len(self.classes) <= 8:
                rows = xp.stack(
                    [(self.codes == code).argmax() for code in range(len(self.classes))]
                )
            else:
                rows = xp.unique(self.codes, return_index=True)[1]
            return self.container.take(rows)


def _one_hot_levels(y: Container) -> Levels:
    refusal = (
        f"y has {y.n_columns} columns but is not one-hot, and multi-label or multi-output targets "
        "cannot be resampled. Give each row exactly one class."
    )
    if not set(y.kinds()) <= {"number", "boolean"}:
        raise ValueError(refusal)
    matrix, parts = y.matrix(), []
    for span in row_spans(*matrix.shape, matrix.device):
        rows = matrix.gather(span)
        if not bool((((rows == 0) | (rows == 1)).all(axis=1) & (rows.sum(axis=1) == 1)).all()):
            raise ValueError(refusal)
        parts.append(rows.argmax(axis=1))
    return levels_of_numbers(joined(parts))


def _check_classes(classes: Array) -> None:
    values = classes.tolist() if classes.dtype == object else []
    if len({isinstance(value, str) for value in values}) > 1:
        raise ValueError("y mixes text with other labels, which cannot be sorted. Use one type.")
    floats = classes if classes.dtype.kind == "f" else [v for v in values if isinstance(v, float)]
    if classes.dtype.kind == "c" or not np.all(np.isfinite(floats) & (np.rint(floats) == floats)):
        raise ValueError(
            "y is continuous: it has values that are not whole numbers, so it names no classes. "
            "Bin it into classes first."
        )


def read_labels(y: Any, n_rows: int | None = None) -> Labels:
    if y is None:
        raise ValueError("Resampling requires y to be passed, but the target y is None.")
    container = open_container(collected(y), "y")
    if n_rows is not None and len(container) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but y has {len(container):,}. Give one label for each row."
        )
    if len(container.shape) > 2 or not len(container) or not container.n_columns:
        raise ValueError(f"y has shape {container.shape}. Give a label or a one-hot row per row.")
    with on_device(container.device):
        is_one_hot = container.n_columns > 1
        codes, classes = _one_hot_levels(container) if is_one_hot else container.levels(0)
        if int(codes.min()) < 0:
            raise ValueError(
                f"y has {int((codes < 0).sum()):,} missing labels. Drop those rows or label them."
            )
    _check_classes(classes)
    return Labels(container, codes, classes, is_one_hot)


def labels_from(exemplars: Any, codes: Array, index: Any = None) -> Any:
    container = open_container(exemplars, "y")
    with on_device(container.device):
        return container.take(move(codes, container.device), index)


def plain_label(label: Any) -> Any:
    """As Python prints it, for messages: 1 and not np.int64(1)."""
    return label.item() if isinstance(label, np.generic) else label
