"""Safe-Level-SMOTE."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, joined
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb.extend import Blend, Data, Neighbourhood, Take
from gpuimb.over_sampling.base import BaseOverSampler


class SafeLevelSMOTE(BaseOverSampler):
    """SMOTE that puts a new row nearer to its safer parent (Bunkhumpornpat et al., 2009).

    A row's safe level is how many of its k nearest rows are of its own class. The greater one
    parent's level is beside the other's, the nearer to it the new row must lie. Two parents of
    level 0 make no row.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SafeLevelSMOTE(), classifier)`.

    Parameters
    ----------
    k_neighbors : int or neighbours object
        How many nearest rows set a level, and how many of its class a source picks a partner from.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" grows every class to the size of the largest. A
        float in (0, 1] raises each to at least that share of it. A dict maps a label to the size
        wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.

    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1]
    >>> SafeLevelSMOTE(k_neighbors=1).fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    _rules: ClassVar = {"k_neighbors": rules.NEIGHBOURS, "metric": rules.METRIC}

    def __init__(
        self,
        k_neighbors: NeighbourChoice = 5,
        *,
        metric: str = "euclidean",
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.k_neighbors = k_neighbors
        self.metric = metric
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        new = [self._grow(data, code, n, rng) for code, n in targets.items() if n]
        return data.recipe(Take(data.rows), *new)

    def _grow(self, data: Data, code: int, n: int, rng: RandomState) -> Block:
        xp, rows = data.xp, data.rows_of(code)
        near = Neighbourhood("k_neighbors", self.k_neighbors, self.metric)
        near.require(len(rows) - 1, f"other rows of {data.name(code)}")

        place_of = xp.cumsum(data.codes == code) - 1

        def rounds(queries: Array) -> list[slice]:
            return data.search.in_rounds(queries, near.k, len(data))

        def partners_of(places: Array) -> tuple[Array, Array]:
            """For some of the class's rows, their neighbours in it, and which of those can pair."""
            partners = near.nearest(data, rows[places], rows).rows
            return partners, (levels[places, None] + levels[place_of[partners]]) > 0

        around = (near.nearest(data, rows[span], data.rows).rows for span in rounds(rows))
        levels = joined([(data.codes[table] == code).sum(axis=1) for table in around])
        n_pairs, unsafe = xp.full(len(rows), near.k), xp.flatnonzero(levels == 0)
        for span in rounds(unsafe):
            n_pairs[unsafe[span]] = partners_of(unsafe[span])[1].sum(axis=1)
        if not (total := int(n_pairs.sum())):
            raise ValueError(
                f"SafeLevelSMOTE cannot grow {data.name(code)}: each of its rows has only other "
                f"classes among its {near.k} nearest. Raise k_neighbors, or use SMOTE."
            )
        pairs, first = xp.asarray(rng.randint(0, total, n)), 0
        source, partner, donors = xp.empty(n, np.int64), xp.empty(n, np.int64), list[Any]()
        for span in rounds(rows):
            partners, can_pair = partners_of(xp.arange(span.start, span.stop))
            usable = xp.flatnonzero(can_pair)
            drawn = xp.flatnonzero((pairs >= first) & (pairs < first + len(usable)))
            cells, first = usable[pairs[drawn] - first], first + len(usable)
            source[drawn], partner[drawn] = span.start + cells // near.k, partners.ravel()[cells]
            donors.append(data.features.commonest(partners))
        own, other = levels[source], levels[place_of[partner]]
        reach = xp.asarray(rng.random_sample(n)) * (xp.minimum(own, other) / xp.maximum(own, other))
        gap = xp.where(own >= other, reach, 1 - reach)
        return Blend(
            rows[source], partner, gap, None if donors[0] is None else joined(donors)[source]
        )
