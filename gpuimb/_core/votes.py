"""Counting among a row's few neighbours, and sharing out whole numbers."""

import numpy as np
from numpy.typing import ArrayLike

from gpuimb._core.arrays import Array, namespace


def vote_counts(values: Array) -> Array:
    """For each entry of a narrow table, how many entries of its row equal it."""
    counts = namespace(values).zeros(values.shape, np.int32)
    for column in range(values.shape[1]):
        counts += values == values[:, column : column + 1]
    return counts


def is_most_common(values: Array) -> Array:
    counts = vote_counts(values)
    return counts == counts.max(axis=1, keepdims=True)


def modal_slot(values: Array) -> Array:
    """Where each row's most common value stands. A tie goes to the smallest value."""
    return namespace(values).where(is_most_common(values), values, values.max() + 1).argmin(axis=1)


def mode(values: Array) -> Array:
    return values[namespace(values).arange(len(values)), modal_slot(values)]


def largest_remainder(weights: ArrayLike, total: int) -> Array:
    """Split `total` into whole numbers in proportion to the weights.

    Ties favour the lower index.
    """
    exact = np.asarray(weights, np.float64) / np.sum(np.asarray(weights)) * total
    shares = np.floor(exact).astype(np.int64)
    # Rounded, so that remainders which differ only by floating-point noise count as tied.
    order = np.argsort(np.round(shares - exact, 9), kind="stable")
    shares[order[: total - shares.sum()]] += 1
    return shares


def interleaved(counts: Array, phases: Array) -> Array:
    """Each number as often as its count, spread evenly. `phases`, under 1, say how each starts."""
    numbers = np.repeat(np.arange(len(counts)), counts)
    turns = np.arange(len(numbers)) - (np.cumsum(counts) - counts)[numbers]
    return numbers[np.argsort((turns + phases[numbers]) / counts[numbers], kind="stable")]
