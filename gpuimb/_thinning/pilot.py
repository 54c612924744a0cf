"""The default pilot: a few boosted trees that ask one question at each level.

Such trees need only comparisons of whole columns, and their leaves hold whole numbers. So they are
quick on any array, and every back end gets the same scores.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.special import expit

from gpuimb._core.arrays import Array, cast, namespace

N_TREES, DEPTH, RATE = 60, 6, 0.5
UNIT = 2.0**-10  # of the log-odds
_BINS, _COLUMNS_TRIED, _PENALTY = 16, 16, 3.0
_FEWEST_OF_A_LEVEL = 10  # rows: a rarer category says more about its rows than about itself


@dataclass
class Trees:
    levels: dict[int, tuple[Array, Array]]  # for a column of codes, some and their stand-ins
    columns: Array  # that any tree reads
    questions: list[list[tuple[int, float]]]  # a place among those, and the value to exceed
    leaves: Array

    def __call__(self, rows: Array) -> Array:
        """The log-odds, in whole `UNIT`s. A missing value exceeds nothing."""
        xp = namespace(rows)
        read = cast(rows[:, xp.asarray(self.columns)], np.float64)
        return self.of_columns(list(xp.ascontiguousarray(read.T)))

    def of_columns(self, table: list[Array]) -> Array:
        """The log-odds, from a list with the values of each of `columns`."""
        xp, n = namespace(table[0]), len(table[0])
        for place, column in enumerate(self.columns.tolist()):
            if column in self.levels:
                table[place] = _stand_ins(table[place], *map(xp.asarray, self.levels[column]))
        total = xp.zeros(n, np.int32)
        for questions, values in zip(self.questions, xp.asarray(self.leaves), strict=True):
            leaf = xp.zeros(n, np.uint8)
            for place, value in questions:
                leaf += leaf
                leaf += (table[place] > value).view(np.uint8)
            total += values.take(leaf)
        return total


def _stand_ins(codes: Array, known: Array, shares: Array) -> Array:
    """Each category's share of rare rows.

    `known` ends with infinity, which serves all other codes.
    """
    xp = namespace(codes)
    places = xp.minimum(xp.searchsorted(known, codes), len(known) - 1)
    return xp.where(known[places] == codes, shares[places], shares[-1])


def _shares_by_level(codes: Array, y: Array) -> tuple[Array, Array]:
    known, places, counts = np.unique(codes, return_inverse=True, return_counts=True)
    shares = (np.bincount(places, y) + 10 * y.mean()) / (counts + 10)
    is_common = (counts >= _FEWEST_OF_A_LEVEL) & (known == known)
    return np.r_[known[is_common], np.inf], np.r_[shares[is_common], y.mean()]


def _edges(column: Array) -> Array:
    """The values at which a column may be cut. The first sets the missing values apart."""
    present = np.sort(column[~np.isnan(column)])
    at: Any = present[np.arange(1, _BINS - 1) * len(present) // (_BINS - 1)] if len(present) else []
    return np.r_[-np.inf, np.unique(at)]


def fitted_trees(rows: Array, y: Array, n_numbers: int, rng: RandomState) -> Trees:
    """Fit to a boolean y, with both sides weighing alike. Columns from `n_numbers` are codes."""
    table = np.array(rows.T, np.float64, order="C")
    levels = {j: _shares_by_level(table[j], y) for j in range(n_numbers, len(table))}
    for column, known in levels.items():
        table[column] = _stand_ins(table[column], *known)
    edges = list(map(_edges, table))
    bins = np.array([e.searchsorted(v) * (v == v) for e, v in zip(edges, table, strict=True)], "u1")
    weights, score = np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean())), np.zeros(len(y))
    n_tried, asked, leaves = max(_COLUMNS_TRIED, int(len(table) ** 0.5)), [], []
    for _ in range(N_TREES):
        p, leaf = expit(score * UNIT), np.zeros(len(y), np.int64)
        pulls, firmness = weights * (y - p), weights * p * (1 - p)
        for depth in range(DEPTH):
            tried = rng.permutation(len(table))[:n_tried]
            gains = _gains(leaf * _BINS + bins[tried], pulls, firmness, 2**depth)
            best, cut = divmod(int(np.argmax(gains)), _BINS - 1)
            column, cut = tried[best], min(cut, len(edges[tried[best]]) - 1)
            asked.append((column, float(edges[column][cut])))
            leaf = 2 * leaf + (bins[column] > cut)
        sums = [np.bincount(leaf, values, 2**DEPTH) for values in (pulls, firmness)]
        leaves.append(np.rint(RATE * sums[0] / (sums[1] + _PENALTY) / UNIT).astype(np.int32))
        score += leaves[-1][leaf]
    columns, places = np.unique([column for column, _ in asked], return_inverse=True)
    flat = [(place, value) for place, (_, value) in zip(places.tolist(), asked, strict=True)]
    by_tree = [flat[first : first + DEPTH] for first in range(0, len(flat), DEPTH)]
    return Trees(levels, columns, by_tree, np.array(leaves))


def _gains(cells: Array, pulls: Array, firmness: Array, n_leaves: int) -> Array:
    """What cutting every leaf after each bin would gain. `cells` has a row for each column."""
    pull, firm = (
        np.array([np.bincount(column, values, n_leaves * _BINS) for column in cells])
        .reshape(len(cells), n_leaves, _BINS)
        .cumsum(axis=2)
        for values in (pulls, firmness)
    )
    above = (pull[..., -1:] - pull) ** 2 / (firm[..., -1:] - firm + _PENALTY)
    return (pull**2 / (firm + _PENALTY) + above).sum(axis=1)[:, :-1]
