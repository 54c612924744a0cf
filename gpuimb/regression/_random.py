"""Random over- and under-sampling for regression."""

from typing import Any

import numpy as np

from gpuimb._core.recipe import Block, Take
from gpuimb._sampling.targets import QuantityData
from gpuimb.regression._base import BaseRegressionSampler


class RandomSampler(BaseRegressionSampler):
    """Copy rows with rare targets, and drop rows with common ones, at random.

    Sorted y is cut into runs of rare and of common values. A run that is over its size loses
    rows, and one that is under it gains copies. The output has the kept rows in their order, and
    then the copies. X may hold anything, since no distance is measured.

    Parameters
    ----------
    sampling_strategy : {"balance", "extreme"} or list of int, default="balance"
        The size that each run ends with. "balance" gives each an equal share of the input's size.
        "extreme" shares it in inverse proportion to their sizes, so that rare values become the
        common ones. A list has a number of rows for each run, from the lowest values up.
    relevance : callable, list of (target, relevance) pairs, or None, default=None
        How much each target matters, from 0 to 1. None goes by the box plot, as the function
        `relevance` does. Pairs are joined by a smooth curve. A callable is given all the targets
        as a NumPy array, and returns a number for each.
    threshold : float, default=0.5
        A target is rare when its relevance is at least this.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.

    Attributes
    ----------
    runs_ : list of named tuples
        Each run's `low` and `high` target, whether it `is_rare`, and its `size` in the input.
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
    >>> sampler = RandomSampler(relevance=[(2, 0), (50, 1)], random_state=0)
    >>> sampler.fit_resample(X, y)
    ([['a'], ['b'], ['c'], ['f'], ['f'], ['f']], [1, 2, 2, 50, 50, 50])
    """

    _has_sample_indices = True
    _reads_features = False

    def __init__(
        self,
        *,
        sampling_strategy: Any = "balance",
        relevance: Any = None,
        threshold: float = 0.5,
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.relevance = relevance
        self.threshold = threshold
        self.random_state = random_state

    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        return [Take(data.rows_of(run)[data.backend.asarray(rng.randint(0, data.sizes[run], n))])]
