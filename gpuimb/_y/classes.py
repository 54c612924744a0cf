"""One class for each row. Labels become integer codes once, and go out in the form they came in."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import (
    Array,
    Device,
    device_of,
    joined,
    move,
    namespace,
    on_device,
    tally,
    to_host,
)
from gpuimb._core.recipe import Recipe
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._interop.estimators import as_array, ranking_method
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import host_array, labels_at
from gpuimb._y.base import OF_LABELS, OF_SCORES, Focus, ReadY, YKind, open_y
from gpuimb._y.positive import of_a_model
from gpuimb.backend.matrix import row_spans
from gpuimb.containers import Container, open_values
from gpuimb.containers.base import Levels, levels_of_numbers

_MANY_CLASSES = 30


class HeldClasses(NamedTuple):
    """What a Plan keeps of classes. An output row has its source's class."""

    exemplars: Any  # a row of y for each class
    input_codes: Array

    def built(self, recipe: Recipe, index: Any) -> Any:
        return y_from_codes(self.exemplars, recipe.lookup(self.input_codes), index)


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

    def held(self, device: Device) -> HeldClasses:
        return HeldClasses(self.exemplars(), move(self.codes, device))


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


def read_labels(y: PerRow, n_rows: int | None = None) -> Labels:
    container = open_y(y, n_rows)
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


def y_from_codes(exemplars: Any, codes: Array, index: Any = None) -> Any:
    container = open_values(exemplars, "y")
    with on_device(container.device):
        return container.take(move(codes, container.device), index)


def table_of_scores(model: Estimator, X: Table) -> Array:
    scores = host_array(getattr(model, str(ranking_method(model)))(X))
    return scores if scores.ndim == 2 else np.c_[-scores, scores]


class ClassKind(YKind):
    name = "classes"
    of_predictions, of_rankings = OF_LABELS, OF_SCORES
    usual_scores = "f_measure", "g_mean", "mcc", *OF_SCORES
    chance = "roc_auc", 0.5
    held = HeldClasses

    def read(self, y: PerRow, n_rows: int, is_rare: Callable[[Array], Array]) -> ReadY:
        return read_labels(y, n_rows)

    def plain(self, y: PerRow, n_rows: int | None = None) -> Array:
        labels = read_labels(y, n_rows)
        return np.asarray(labels.classes.tolist())[to_host(labels.codes)]

    def positive(self, y: Array, pos_label: Label, *, is_required: bool = False) -> Any:
        """The positive one of two classes, or None if there are more."""
        classes, sizes = (array.tolist() for array in np.unique(y, return_counts=True))
        if len(classes) < 2:
            raise ValueError(
                "y has only one class, so there is nothing to learn. Give two or more."
            )
        if pos_label is not None and (len(classes) > 2 or pos_label not in classes):
            raise ValueError(
                f"pos_label={pos_label!r} must be one of two classes, but y has {classes}. Omit it."
            )
        if pos_label is None and len(classes) == 2:
            return of_a_model(classes, sizes, is_required=is_required)
        return pos_label

    def strata(self, y: Array) -> Array:
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        return sizes.argsort(kind="stable").argsort()[codes]

    def never_held_out(self, y: Array) -> Array:
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if (sizes > 1).sum() < 2:
            raise ValueError(
                f"y's classes have {sizes.tolist()} rows, so there are not two to both learn from "
                "and score. Give each at least two rows."
            )
        return sizes[codes] == 1

    def balancing(self, y: Array, weights: Array | None, focus: Focus) -> Array:
        codes = np.unique(y, return_inverse=True)[1]
        totals = np.bincount(codes, weights)
        return (totals.sum() / (np.count_nonzero(totals) * np.where(totals, totals, np.inf)))[codes]

    def outputs(self, model: Estimator, X: Table, y: Array, focus: Focus) -> Array | None:
        if not ranking_method(model):
            return None
        table, known = table_of_scores(model, X), host_array(model.classes_).tolist()
        if focus.positive is not None:
            return table[:, known.index(focus.positive)]
        whole = np.zeros((len(table), len(classes := np.unique(y))), np.float32)
        whole[:, np.searchsorted(classes, known)] = table
        return whole

    def shares(self, y: PerRow, weights: Any) -> tuple[Array, Array]:
        labels = read_labels(y)
        totals = np.bincount(to_host(labels.codes), checked_weights(weights, len(labels.codes)))
        return labels.classes, totals / totals.sum()

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        table = as_array(probabilities)
        with on_device(device_of(table)):
            odds = table * move(factors, device_of(table))
            return odds / odds.sum(axis=1, keepdims=True)

    def decided(self, probabilities: Array, labels: Array) -> Array:
        return labels_at(labels, probabilities.argmax(axis=1), device_of(probabilities))

    def log_odds(self, probabilities: Array) -> Array:
        xp = namespace(probabilities)
        logs = xp.log(xp.maximum(probabilities, 1e-300))  # scorers refuse infinities
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
