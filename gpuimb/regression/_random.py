"""Random over- and under-sampling for regression."""

from typing import Any

import numpy as np

from gpuimb._core.recipe import Block
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import QuantityData, Take
from gpuimb.regression._base import BaseRegressionSampler


class RandomSampler(BaseRegressionSampler):
    """Copy rows whose y is rare, and drop others, at random.

    Sorted y is cut into runs of rare and of common values. A run that is over its size loses
    rows, and one that is under it gains copies. The output has the kept rows in their order, and
    then the copies. X may hold anything, since no distance is measured.

    Parameters
    ----------
    sampling_strategy : {"balance", "extreme"} or list, default="balance"
        The size that each run ends with. "balance" gives each an equal share of the input's size.
        "extreme" shares it in inverse proportion to their sizes, so that rare values become the
        common ones. Neither shrinks a rare run.
        A list has an entry for each run, from the lowest values up: an int is a number
        of rows, and a float a factor on the run's size, which suits cross-validation.
    relevance : callable, list of (value, relevance) pairs, "adjusted" or None, default=None
        How much each value of y matters, from 0 to 1. None goes by the box plot, as the function
        `relevance` does, and "adjusted" by one that allows for skew. Pairs are joined by a smooth
        curve. A callable is given all of y as a NumPy array, and returns a number for each.
    threshold : float, default=0.5
        A value is rare when its relevance is at least this.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.
    keep_all : bool, default=False
        Drop no row. "balance" then grows every run to the size of the largest.

    Attributes
    ----------
    relevance_ : ndarray or callable
        The points of the relevance curve, or the function that was given.
    runs_ : list of named tuples
        Each run's `low` and `high` value of y, whether it `is_rare`, and its `size` in the input.
    sampling_strategy_ : dict
        From each run's `(low, high)` to the number of rows that it ends with.
    sample_indices_ : ndarray
        The input row behind each output row.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        Their names. Set when X is a frame whose column names are all text.

    Examples
    --------
    >>> X, y = [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]], [1, 2, 2, 2, 2, 50]
    >>> relevance = [(2, 0), (50, 1)]
    >>> sampler = RandomSampler(relevance=relevance, sampling_strategy=[3, 3], random_state=0)
    >>> sampler.fit_resample(X, y)
    ([['a'], ['b'], ['c'], ['f'], ['f'], ['f']], [1, 2, 2, 50, 50, 50])
    """

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "balance",
        relevance: Any = None,
        threshold: float = 0.5,
        random_state: Seed = None,
        keep_all: bool = False,
    ) -> None:
        super().__init__(sampling_strategy)
        self.relevance = relevance
        self.threshold = threshold
        self.random_state = random_state
        self.keep_all = keep_all

    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        return [Take(data.rows_of(run)[data.xp.asarray(rng.randint(0, data.sizes[run], n))])]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.reads = "nothing"
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
