"""SMOTE for regression."""

from typing import Any, ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import Blend, QuantityData
from gpuimb.regression._base import BaseRegressionSampler


class SMOTER(BaseRegressionSampler):
    """Make rows between neighbours whose y is rare, and drop common rows (Torgo et al., 2013).

    Sorted y is cut into runs of rare and of common values. A run that is over its size loses rows
    at random. In one that is under it, the rows take equal turns as the source of a new row, at a
    random point on the line to one of their nearest rows in that run. Its y lies the same part
    of the way between theirs, and is rounded if y holds integers. The output has the kept
    rows in their order, and then the new ones. A run of one row gets copies of it.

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
    k_neighbors : int, default=5
        How many nearest rows of its run a source has to choose a partner from.
    metric : {"euclidean", "cosine"}, default="euclidean"
        How nearness is measured. "cosine" goes by direction alone, which suits text and embeddings.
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
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        Their names. Set when X is a frame whose column names are all text.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]], [0.0, 1.0, 2.0, 3.0, 80.0, 90.0]
    >>> sampler = SMOTER(relevance=[(3, 0), (80, 1)], k_neighbors=1, random_state=0)
    >>> X_new, y_new = sampler.fit_resample(X, y)
    >>> X_new[-1], y_new[-1]
    ([8.85...], 88.5...)
    """

    _rules: ClassVar = {"k_neighbors": rules.integer(), "metric": rules.METRIC}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "balance",
        relevance: Any = None,
        threshold: float = 0.5,
        k_neighbors: int = 5,
        metric: str = "euclidean",
        random_state: Seed = None,
        keep_all: bool = False,
    ) -> None:
        super().__init__(sampling_strategy)
        self.relevance = relevance
        self.threshold = threshold
        self.k_neighbors = k_neighbors
        self.metric = metric
        self.random_state = random_state
        self.keep_all = keep_all

    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        return [self._blends(data, run, n, rng)[0]]

    def _blends(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> tuple[Blend, Array, Array]:
        """The new rows, each source's place in its run, and its squared distance to its partner."""
        xp, rows, size, k = data.xp, data.rows_of(run), data.sizes[run], int(self.k_neighbors)
        if size <= k:
            raise ValueError(
                f"{type(self).__name__}: {data.name(run)} has {size} rows, too few for "
                f"k_neighbors={k}. Lower k_neighbors to {size - 1}, widen the run with threshold "
                "or relevance, or use RandomSampler."
            )
        near = data.search.nearest(rows, rows, k)
        turns = np.r_[np.tile(np.arange(size), n // size), rng.permutation(size)[: n % size]]
        turn, slot, gap = map(xp.asarray, (turns, rng.randint(0, k, n), rng.random_sample(n)))
        sources, partners, donors = rows[turn], near.rows[turn, slot], None
        if n_categories := data.features.n_categories:  # each from either parent, by chance
            from_source = xp.asarray(rng.random_sample((n, n_categories)) < 0.5)
            donors = xp.where(from_source, sources[:, None], partners[:, None])
        return Blend(sources, partners, gap, donors), turn, near.squared[turn, slot]
