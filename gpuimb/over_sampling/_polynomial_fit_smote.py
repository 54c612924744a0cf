"""Polynomial-fit SMOTE."""

from typing import ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import owners, to_host
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import Blend, Data, Take
from gpuimb.over_sampling.base import BaseOverSampler


class PolynomialFitSMOTE(BaseOverSampler):
    """Put new rows on straight lines across the class, with no search (Gazzah and Amara, 2008).

    The lines can cross other classes, so it suits a class that lies in one clump.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(PolynomialFitSMOTE(), classifier)`.

    Parameters
    ----------
    topology : "star", "bus" or "mesh"
        Where the lines run: from each row to the class's mean, from each row to the class's next,
        or between random pairs. On the first two, new rows are evenly spaced.
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" grows every class to the size of the largest. A
        float in (0, 1] raises each to at least that share of it. A dict maps a label to the size
        wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.

    >>> X, y = [[0.0], [1.0], [2.0], [3.0], [8.0], [9.0]], [0, 0, 0, 0, 1, 1]
    >>> PolynomialFitSMOTE().fit_resample(X, y)[1]
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    _rules: ClassVar = {"topology": rules.one_of("star", "bus", "mesh")}

    def __init__(
        self,
        topology: str = "star",
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
    ) -> None:
        super().__init__(sampling_strategy)
        self.topology = topology
        self.random_state = random_state

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)
        new = [self._grow(data, code, n, rng) for code, n in targets.items() if n]
        return data.recipe(Take(data.rows), *new)

    def _grow(self, data: Data, code: int, n: int, rng: RandomState) -> Block:
        rows = to_host(data.rows_of(code))
        if len(rows) == 1:
            raise ValueError(
                f"{data.name(code)} has one row, which makes no line. Use RandomOverSampler."
            )
        if self.topology == "mesh":
            sources = rng.randint(0, len(rows), n)
            partners = (sources + rng.randint(1, len(rows), n)) % len(rows)
            return Blend(rows[sources], rows[partners], rng.random_sample(n))
        n_lines = len(rows) - (self.topology == "bus")
        counts = np.full(n_lines, n // n_lines)
        counts[rng.permutation(n_lines)[: n % n_lines]] += 1
        line = owners(counts)
        gap = (np.arange(1, n + 1) - (np.cumsum(counts) - counts)[line]) / (counts[line] + 1)
        if self.topology == "bus":
            return Blend(rows[line], rows[line + 1], gap)
        mean = data.features.moments(data.rows_of(code))[0]
        return Blend(rows[line], gap=gap, point=tuple(mean.tolist()))

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return 0.0
