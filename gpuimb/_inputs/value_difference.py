"""The value difference metric: two categories are near if they go with the same classes."""

from functools import partial

import numpy as np

from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array, device_of, move, tally
from gpuimb._inputs.features import Features


def _class_shares(table: Array, offsets: Array, codes: Array) -> Array:
    device = device_of(codes)
    shares = move(table, device)[codes.astype(np.int64) + move(offsets, device)]
    return shares.reshape(len(codes), -1)


def _class_counts(offsets: Array, n_classes: int, n_cells: int, codes: Array, own: Array) -> Array:
    levels = codes.astype(np.int64) + move(offsets, device_of(codes))
    return tally((levels * n_classes + own[:, None]).ravel(), n_cells)


def value_difference_features(features: Features, classes: Array, n_classes: int) -> Features:
    """Each code as its level's share in each class. A column's absolute differences are summed."""
    matrix, sizes = features.stored, np.array(features.n_levels)
    offsets, n_cells = np.cumsum(sizes) - sizes, int(sizes.sum()) * n_classes
    counts = matrix.totals(partial(_class_counts, offsets, n_classes, n_cells), classes)
    table = counts.reshape(-1, n_classes)
    table = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    shares = partial(_class_shares, move(table, matrix.device), move(offsets, matrix.device))
    view = matrix.mapped(shares, matrix.shape[1] * n_classes, np.float64)
    return Features(view, (), Metric(group=n_classes))
