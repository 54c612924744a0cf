"""Tomek links."""

from typing import Any, ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import PerRow, Strategy
from gpuimb.extend import NO_ROW, Data, trusted
from gpuimb.under_sampling.base import BaseCleaningSampler

TIES = rules.one_of("first", "all")


def link_ends(data: Data, ties: str) -> Array:
    """A mask of the rows in links. Each link has an end outside the largest class, so only those
    rows search, and only the rows that they find check the way back."""
    largest = max(data.present, key=data.sizes.__getitem__)
    ends, rows = data.xp.zeros(len(data), bool), data.rows_outside(largest)
    if ties == "first":
        length, second = (table[:, 0] for table in data.search.nearest(rows, data.rows, 1))
        first, crossing = rows, data.codes[rows] != data.codes[second]
    else:
        first, second, length = data.search.tied_nearest(rows, data.rows)
        # A row with a copy is at distance 0 from it, so it is in no longer link.
        crossing = (data.codes[first] != data.codes[second]) & (length > 0)
        ends[_copies_across_classes(data, data.xp.unique(first[length == 0]))] = True
    first, second, length = first[crossing], second[crossing], length[crossing]
    before = first if ties == "first" else -1
    mutual = data.search.count_within(second, data.rows, length, 1, before=before) == 0
    ends[first[mutual]] = True
    ends[second[mutual]] = True
    return ends


def _copies_across_classes(data: Data, repeated: Array) -> Array:
    """The rows that equal one of these and also equal a row of another class."""
    xp = data.xp
    zero = xp.zeros(len(data))
    twins = data.search.nearest(data.rows, repeated, 1, keep_self=True, within=zero).rows[:, 0]
    rows = xp.flatnonzero(twins != NO_ROW)
    is_mixed = xp.zeros(len(data), bool)
    is_mixed[twins[rows][data.codes[rows] != data.codes[twins[rows]]]] = True
    return rows[is_mixed[twins[rows]]]


class TomekLinks(BaseCleaningSampler):
    """Remove rows that form a link with a row of another class (Tomek, 1976).

    Two rows of different classes are linked when each is the other's nearest row.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    ties : "first" or "all"
        What to do when several rows are equally near. "first" follows the one with the lowest row
        number. "all" is Tomek's published definition, in which no third row is strictly nearer to
        either. Every tied link then counts, which on flags can remove most of a class.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.

    >>> TomekLinks().fit_resample([[0], [1], [5], [6]], [0, 0, 0, 1])
    ([[0], [1], [6]], [0, 0, 1])
    """

    _rules: ClassVar = {"ties": TIES, "metric": rules.METRIC}
    ties = "all"  # what a sampler that was pickled by 0.1.0 did

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        n_jobs: int | None = None,
        ties: str = "first",
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.n_jobs = n_jobs
        self.ties = ties
        self.metric = metric

    @staticmethod
    def is_tomek(y: PerRow, nn_index: Any, class_type: Any) -> Array:
        """Which rows, of the classes in `class_type`, are linked, given each row's nearest row."""
        y, nearest = np.asarray(y), np.asarray(nn_index)
        mutual = nearest[nearest] == np.arange(len(y))
        return mutual & (y[nearest] != y) & np.isin(y, list(class_type))

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        return data.without(link_ends(data, self.ties) & data.is_any_of(targets))

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags
