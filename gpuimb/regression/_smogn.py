"""SMOTE for regression, with Gaussian noise where a partner is too far away."""

from typing import Any, ClassVar

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array, spans
from gpuimb._core.recipe import Block
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import Noise, QuantityData
from gpuimb.regression._smoter import SMOTER

_MEDIAN_SAMPLE = 256  # rows, which put a median within about 3 percentiles of the true one


class SMOGN(SMOTER):
    """SMOTER that adds noise to a source whose partner is too far to blend (Branco et al., 2017).

    Sorted y is cut into runs of rare and of common values. A run that is over its size loses rows
    at random. In one that is under it, the rows take equal turns as sources, and each picks one of
    its nearest rows in the run. If that is nearer than half the source's median distance to the
    run, the new row and its y lie between the two. Otherwise they are the source's, plus a
    little Gaussian noise. In a run of over 256 rows, the median is taken to a random 256.

    Noise goes into every column that varies in the run, so it makes sparse rows dense, and can
    carry a value just outside its column's range unless `clip` is set.
    Integer columns, and an integer y, are rounded.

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
    perturbation : float, default=0.02
        The noise's standard deviation, as a share of each column's and y's within the
        run. Where half the source's median distance is a smaller number, that is used.
    metric : {"euclidean", "cosine"}, default="euclidean"
        How nearness is measured. "cosine" goes by direction alone, which suits text and embeddings.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.
    clip : bool
        Keep each new value within its column's range in the input. False gives the published
        method, which can turn an amount negative.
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
    >>> X = np.random.RandomState(0).randn(200, 3)
    >>> plan = SMOGN(random_state=0).plan(X, np.exp(X[:, 0]))
    >>> blended = plan.partner >= 0
    >>> int(blended.sum()), int((plan.is_synthetic & ~blended).sum())
    (34, 37)
    """

    _rules: ClassVar = {"perturbation": rules.number(0)}
    clip = False  # only for a sampler that was pickled before it had the parameter

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "balance",
        relevance: Any = None,
        threshold: float = 0.5,
        k_neighbors: int = 5,
        perturbation: float = 0.02,
        metric: str = "euclidean",
        random_state: Seed = None,
        clip: bool = True,
        keep_all: bool = False,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            relevance=relevance,
            threshold=threshold,
            k_neighbors=k_neighbors,
            metric=metric,
            random_state=random_state,
            keep_all=keep_all,
        )
        self.perturbation = perturbation
        self.clip = clip

    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        xp, rows, features = data.xp, data.rows_of(run), data.features
        blends, turn, squared = self._blends(data, run, n, rng)
        reach = self._median_distances(data, rows, rng)[turn] / 2
        is_near = xp.sqrt(squared) < reach
        sources, donors = blends.source[~is_near], None
        keys = xp.asarray(rng.randint(0, 2**63, len(sources), np.int64))
        if n_categories := features.n_categories:  # each as often as the run has it
            donors = rows[xp.asarray(rng.randint(0, len(rows), (len(sources), n_categories)))]
        _, spread = features.moments(rows)
        noise = Noise(
            sources,
            keys,
            scale=xp.minimum(reach[~is_near], self.perturbation),
            columns=tuple(range(features.n_numbers)),
            spread=tuple(spread.tolist()),
            target_spread=float(data.host_targets_of(run).std()),
            donors=donors,
        )
        return [blends.part(xp.flatnonzero(is_near)), noise]

    def _median_distances(
        self, data: QuantityData, rows: Array, rng: np.random.RandomState
    ) -> Array:
        xp, search, others = data.xp, data.search, rows
        if len(rows) > _MEDIAN_SAMPLE:
            others = rows[xp.asarray(rng.permutation(len(rows))[:_MEDIAN_SAMPLE])]
        medians, lower, upper = xp.empty(len(rows)), (len(others) - 1) // 2, len(others) // 2
        for span in spans(len(rows), search.block_rows):
            table = xp.sort(search.squared_distances(rows[span], others), axis=1)
            medians[span] = (xp.sqrt(table[:, lower]) + xp.sqrt(table[:, upper])) / 2
        return medians
