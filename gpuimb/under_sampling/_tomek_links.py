"""Tomek links."""

from typing import Any

import numpy as np

from cpu_fallback.question import NO_ROW
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Recipe
from gpuimb._sampling.data import Data
from gpuimb.under_sampling.base import BaseCleaningSampler


def link_ends(data: Data) -> Array:
    """A mask of the rows in links. Each link has an end outside the largest class, so only those
    rows search, and only the rows that they find check the way back."""
    xp, search = data.xp, data.search
    ends = xp.zeros(len(data), bool)
    largest = max(data.present, key=data.sizes.__getitem__)
    for code in (code for code in data.present if code != largest):
        rows, others = data.rows_of(code), data.rows_outside(code)
        # A row with a copy is at distance 0 from it, so it is in no longer link: skip copies.
        first, second, length = search.tied_nearest(rows, others, first_copies_only=True)
        twinned = xp.unique(first[length == 0])
        if len(twinned):
            ends[twinned] = True
            zero = xp.zeros(len(others))
            ends[others[search.count_within(others, twinned, zero, 1, before=NO_ROW) > 0]] = True
        near = (length > 0) & (search.count_within(first, rows, length, 1) == 0)
        first, second, length = first[near], second[near], length[near]
        mutual = search.count_within(second, data.rows, length, 1) == 0
        ends[first[mutual]] = True
        ends[second[mutual]] = True
    return ends


class TomekLinks(BaseCleaningSampler):
    """Remove rows that form a link with a row of another class (Tomek, 1976).

    Two rows are linked when no third row is strictly nearer to either, so tied links all count.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        The classes whose ends are removed. "all" removes both ends.
    n_jobs : int or None
        Threads. None follows the config.

    Attributes
    ----------
    sample_indices_ : ndarray
        The rows kept, in input order.

    >>> TomekLinks().fit_resample([[0], [1], [5], [6]], [0, 0, 0, 1])
    ([[0], [1], [6]], [0, 0, 1])
    """

    _has_sample_indices = True

    def __init__(self, *, sampling_strategy: Any = "auto", n_jobs: int | None = None) -> None:
        super().__init__(sampling_strategy)
        self.n_jobs = n_jobs

    @staticmethod
    def is_tomek(y: Any, nn_index: Any, class_type: Any) -> Array:
        """Which rows, of the classes in `class_type`, are linked, given each row's nearest row."""
        y, nearest = np.asarray(y), np.asarray(nn_index)
        mutual = nearest[nearest] == np.arange(len(y))
        return mutual & (y[nearest] != y) & np.isin(y, list(class_type))

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        return data.without(link_ends(data) & data.is_any_of(targets))
