"""Safe-Level-SMOTE."""

from typing import Any, ClassVar

from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.recipe import Block, Recipe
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
        k_neighbors: Any = 5,
        *,
        metric: str = "euclidean",
        sampling_strategy: Any = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.k_neighbors = k_neighbors
        self.metric = metric
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        new = [self._grow(data, code, n, rng) for code, n in targets.items() if n]
        return data.recipe(Take(data.rows), *new)

    def _grow(self, data: Data, code: int, n: int, rng: Any) -> Block:
        xp, rows = data.xp, data.rows_of(code)
        near = Neighbourhood("k_neighbors", self.k_neighbors, self.metric)
        partners = near.in_class(data, code).rows
        levels = (data.codes[near.nearest(data, rows, data.rows).rows] == code).sum(axis=1)
        own, other = xp.repeat(levels, near.k), levels[xp.searchsorted(rows, partners.ravel())]
        usable = xp.flatnonzero(own + other)
        if not len(usable):
            raise ValueError(
                f"SafeLevelSMOTE cannot grow {data.name(code)}: each of its rows has only other "
                f"classes among its {near.k} nearest. Raise k_neighbors, or use SMOTE."
            )
        pairs = usable[xp.asarray(rng.randint(0, len(usable), n))]
        own, other, sources = own[pairs], other[pairs], pairs // near.k
        reach = xp.asarray(rng.random_sample(n)) * (xp.minimum(own, other) / xp.maximum(own, other))
        gap, donors = xp.where(own >= other, reach, 1 - reach), data.features.commonest(partners)
        return Blend(
            rows[sources], partners.ravel()[pairs], gap, None if donors is None else donors[sources]
        )
