"""Labels become integer codes once, at the door, and go back out in the form they came in."""

from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, joined, move, namespace, on_device, tally, to_host
from gpuimb.backend.matrix import row_spans
from gpuimb.containers import Container, open_values
from gpuimb.containers.base import Levels, levels_of_numbers

_MANY_CLASSES = 30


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


def _one_hot_codes(y: Container) -> Array | None:
    if not set(y.kinds()) <= {"number", "boolean"}:
        return None
    matrix, parts = y.matrix(), []
    for span in row_spans(*matrix.shape, matrix.device):
        rows = matrix.gather(span)
        if not bool((((rows == 0) | (rows == 1)).all(axis=1) & (rows.sum(axis=1) == 1)).all()):
            return None
        parts.append(rows.argmax(axis=1))
    return joined(parts)


def is_one_hot(y: Container) -> bool:
    with on_device(y.device):
        return _one_hot_codes(y) is not None


def _one_hot_levels(y: Container) -> Levels:
    if (codes := _one_hot_codes(y)) is None:
        raise ValueError(
            f"y has {y.n_columns} columns but is not one-hot. Resample a multi-label y with "
            "gpuimb.multilabel. Otherwise give each row exactly one class."
        )
    return levels_of_numbers(codes)


def _check_classes(classes: Array) -> None:
    values = classes.tolist() if classes.dtype == object else []
    if len({isinstance(value, str) for value in values}) > 1:
        raise ValueError("y mixes text with other labels, which cannot be sorted. Use one type.")
    floats = classes if classes.dtype.kind == "f" else [v for v in values if isinstance(v, float)]
    if classes.dtype.kind == "c" or not np.all(np.isfinite(floats) & (np.rint(floats) == floats)):
        raise ValueError(
            "y is continuous: it has values that are not whole numbers, so it names no classes. "
            "Bin it into classes first, or resample it as it is with gpuimb.regression."
        )


def open_target(y: Any, n_rows: int | None = None, name: str = "y") -> Container:
    if y is None:
        raise ValueError("Resampling requires y to be passed, but the target y is None.")
    container = open_values(y, name)
    if n_rows is not None and len(container) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but y has {len(container):,}. Give one label for each row."
        )
    if len(container.shape) > 2 or not len(container) or not container.n_columns:
        raise ValueError(
            f"{name} has shape {container.shape}. Give one label, number or 0/1 row for each row."
        )
    return container


def read_labels(y: Any, n_rows: int | None = None) -> Labels:
    container = open_target(y, n_rows)
    with on_device(container.device):
        is_wide = container.n_columns > 1
        codes, classes = _one_hot_levels(container) if is_wide else container.levels(0)
        if int(codes.min()) < 0:
            raise ValueError(
                f"y has {int((codes < 0).sum()):,} missing labels. Drop those rows or label them."
            )
    _check_classes(classes)
    return Labels(container, codes, classes, is_wide)


def looks_like_a_quantity(labels: Labels, sizes: list[int]) -> bool:
    """Whether whole numbers seem to be amounts. Ids have gaps too, but not wider ones in a tail."""
    if len(sizes) < _MANY_CLASSES or labels.is_one_hot or labels.container.kinds() != ["number"]:
        return False
    values, counts = labels.classes.astype(np.float64), np.array(sizes)
    gaps, single = np.diff(values), counts == 1
    if gaps.mean() < 2 or single.mean() < 0.25:
        return False
    if single.mean() > 0.9:
        return True
    # Ids that were given out by frequency do, but their counts fall steeply from the very first.
    ranked = (
        values[0] in (0, 1) and values[3] <= 4 and counts[1:4].mean() > 1.8 * counts[4:20].mean()
    )
    beside_single = single[1:] & single[:-1]
    return bool(
        not ranked
        and beside_single.any()
        and gaps[beside_single].mean() > 2.5 * gaps[~beside_single].mean()
    )


def labels_from(exemplars: Any, codes: Array, index: Any = None) -> Any:
    container = open_values(exemplars, "y")
    with on_device(container.device):
        return container.take(move(codes, container.device), index)
