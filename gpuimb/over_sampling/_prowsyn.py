"""ProWSyn."""

from typing import ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, owners, spans, to_host
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import largest_remainder
from gpuimb.extend import Blend, Data, Neighbourhood, Take
from gpuimb.over_sampling.base import BaseOverSampler

_LISTED_AT_ONCE = 2**19


class ProWSyn(BaseOverSampler):
    """Blend rows that are equally near the other classes, the nearest most (Barua et al., 2013).

    The first level holds the rows of a class that are among the nearest of some row of another
    class. Those are set aside, and the next level is found in the same way. The last takes the
    rest. A new row lies between two random rows of one level.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(ProWSyn(), classifier)`.

    Parameters
    ----------
    n_neighbors : int or neighbours object
        How many nearest rows each row of another class puts in a level.
    n_levels : int
        The most levels.
    theta : float
        A row of level i is a source in proportion to `exp(-theta * (i - 1))`.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" grows every class to the size of the largest. A
        float in (0, 1] raises each to at least that share of it. A dict maps a label to the size
        wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.

    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1]
    >>> ProWSyn().fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    _rules: ClassVar = {
        "n_neighbors": rules.NEIGHBOURS,
        "n_levels": rules.integer(),
        "theta": rules.number(0),
        "metric": rules.METRIC,
    }

    def __init__(
        self,
        n_neighbors: NeighbourChoice = 5,
        n_levels: int = 5,
        theta: float = 1.0,
        *,
        metric: str = "euclidean",
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.n_neighbors = n_neighbors
        self.n_levels = n_levels
        self.theta = theta
        self.metric = metric
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        new = [self._grow(data, code, n, rng) for code, n in targets.items() if n]
        return data.recipe(Take(data.rows), *new)

    def _grow(self, data: Data, code: int, n: int, rng: RandomState) -> Block:
        levels = self._levels(data, code)
        rows, sizes = np.concatenate(levels), np.array(list(map(len, levels)))
        level_of = owners(sizes)
        sources = owners(largest_remainder(np.exp(-self.theta * level_of), n))
        first, size = (np.cumsum(sizes) - sizes)[level_of[sources]], sizes[level_of[sources]]
        # Any other row of the level. A level's only row is copied.
        partners = first + (sources - first + 1 + rng.randint(0, np.maximum(size - 1, 1))) % size
        return Blend(rows[sources], rows[partners], rng.random_sample(n))

    def _levels(self, data: Data, code: int) -> list[Array]:
        near = Neighbourhood("n_neighbors", self.n_neighbors, self.metric, extra=0)
        left, others, levels = data.rows_of(code), data.rows_outside(code), list[Array]()
        while len(left) > near.k and len(levels) < self.n_levels - 1:
            is_near = data.xp.zeros(len(data), bool)
            for span in spans(len(others), _LISTED_AT_ONCE // near.k + 1):
                is_near[near.nearest(data, others[span], left, keep_self=True).rows] = True
                if bool(is_near[left].all()):
                    break
            levels.append(to_host(left[is_near[left]]))
            left = left[~is_near[left]]
        return [*levels, to_host(left)]
