"""ADASYN."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import to_host
from gpuimb._core.recipe import Block
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import largest_remainder
from gpuimb.extend import Data
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, NoSourcesError


class ADASYN(BaseSMOTE):
    """Like SMOTE, but with more new rows around those that are harder to learn (He et al., 2008).

    A row is harder the more of its nearest rows are of other classes. Each row's share is rounded
    on its own, so the total is only near the target.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(ADASYN(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    n_neighbors : int or neighbours object
        How many nearest rows decide a row's share, and how many of its own class its partners are
        drawn from. An object such as scikit-learn's `NearestNeighbors` counts the row itself, so
        its `n_neighbors` is one more.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors. It also rounds the shares to the exact total, and uses plain SMOTE if the
        classes are well separated.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    nn_ : estimator
        The settings of the search for neighbours, as an unfitted scikit-learn object.

    >>> X, y = [[0], [2], [4], [6], [8], [5], [7], [9]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> len(ADASYN(n_neighbors=2, ensure_counts=True).fit_resample(X, y)[1])
    10
    """

    _rules: ClassVar = {"n_neighbors": rules.NEIGHBOURS}
    _neighbours_names = "n_neighbors", "nn_"

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        n_neighbors: NeighbourChoice = 5,
        ensure_counts: bool = False,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.ensure_counts = ensure_counts
        self.metric = metric

    def _prepare(self, data: Data, deficits: list[Deficit]) -> np.random.RandomState:
        rng: np.random.RandomState = check_random_state(self.random_state)
        return rng

    def _grow(self, deficit: Deficit, rng: np.random.RandomState) -> list[Block]:
        rows = deficit.rows
        hardness = to_host(deficit.n_enemies(deficit.around.nearest(deficit.near, rows, deficit.k)))
        hardness = hardness / deficit.k
        if not hardness.any():
            raise NoSourcesError(
                f"none of its {len(rows):,} rows has another class among its {deficit.k} nearest",
                RuntimeError,
            )
        if self.ensure_counts:
            counts = largest_remainder(hardness, deficit.n)
        else:
            counts = np.rint(hardness / hardness.sum() * deficit.n).astype(np.int64)
        if not counts.any():
            raise NoSourcesError(
                f"{deficit.n:,} new rows shared among {np.count_nonzero(hardness):,} sources round "
                "to none each",
                ValueError,
            )
        drawn = deficit.draws(rng, deficit.k, int(counts.sum()))
        return [self._spread_counts(deficit, deficit.neighbours(rows), counts, *drawn())]
