"""What the regression samplers share: cut y into runs, shrink the large ones, grow the small."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block, Recipe, Take
from gpuimb._inputs.memory import check_plan_fits
from gpuimb._inputs.quantities import Quantities, cut_into_runs, read_numbers
from gpuimb._sampling.data import Data
from gpuimb._sampling.targets import QuantityData
from gpuimb._sampling.votes import largest_remainder
from gpuimb.base import BaseSampler
from gpuimb.regression._relevance import (
    box_plot_points,
    checked_points,
    curve_through,
    refuse_constant,
)

_SIZES = rules.Rule(
    "a list of row counts",
    lambda value: (
        isinstance(value, list | tuple | np.ndarray)
        and all(map(rules.integer(0).accepts, value))
        and any(value)
    ),
)


class BaseRegressionSampler(BaseSampler):
    _target_kind = "quantities"
    _rules: ClassVar = {
        "sampling_strategy": rules.one_of("balance", "extreme") | _SIZES,
        "relevance": rules.CALLABLE | rules.SEQUENCE | rules.NONE,
        "threshold": rules.number(0, 1, above=True),
    }
    relevance: Any
    threshold: float
    random_state: Any

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        """The method itself, which gpuimb calls. `targets` has the size that each run ends with."""
        assert isinstance(data, QuantityData)
        rng, dropped = check_random_state(self.random_state), data.xp.zeros(len(data), bool)
        new: list[Block] = []
        for run, size in enumerate(data.sizes):
            if targets[run] < size:
                surplus = data.backend.asarray(rng.permutation(size)[targets[run] :])
                dropped[data.rows_of(run)[surplus]] = True
            elif targets[run] > size:
                check_plan_fits(targets[run] - size, data.backend.device)
                new += self._grow(data, run, targets[run] - size, rng)
        return data.recipe(Take(data.xp.flatnonzero(~dropped)), *new)

    @abstractmethod
    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        """`n` more rows for one run."""

    def _read_target(self, y: Any, n_rows: int) -> Quantities:
        container, values = read_numbers(y, n_rows)
        refuse_constant(values)
        scores = self._relevance_of(values)
        runs = cut_into_runs(container, values, scores >= self.threshold)
        if len(runs.classes) > 1:
            return runs
        if runs.classes[0].is_rare:
            raise ValueError(
                f"y has no common region: every relevance is at least threshold={self.threshold}. "
                "Raise threshold, or give a relevance that is low for the usual values."
            )
        cause = f"the highest relevance is {scores.max():.3g}, under threshold={self.threshold}"
        if self.relevance is None:
            cause = "its box plot has no outliers"
        usual, top = np.median(values), values.max()
        raise ValueError(
            f"y has no rare region: {cause}. Say which values matter, as in "
            f"relevance=[({usual if usual < top else values.min():g}, 0), ({top:g}, 1)]."
        )

    def _relevance_of(self, values: Array) -> Array:
        if self.relevance is None:
            return curve_through(box_plot_points(values), values)
        if not callable(self.relevance):
            return curve_through(checked_points(self.relevance, "relevance"), values)
        scores = np.asarray(self.relevance(values.copy()), np.float64)
        if scores.shape != values.shape or not ((scores >= 0) & (scores <= 1)).all():
            raise ValueError(
                f"The relevance function was given {len(values):,} targets, and returned shape "
                f"{scores.shape} with values from {scores.min():g} to {scores.max():g}. Return a "
                "number from 0 to 1 for each target."
            )
        return scores

    def _set_targets(self, classes: Array, sizes: list[int], codes: Any) -> dict[int, int]:
        self.runs_, wanted = list(classes), self.sampling_strategy
        if isinstance(wanted, str):
            weights = np.ones(len(sizes)) if wanted == "balance" else 1 / np.array(sizes)
            wanted = largest_remainder(weights, sum(sizes))
        elif len(wanted) != len(sizes):
            raise ValueError(
                f"sampling_strategy has {len(wanted)} sizes, and y has {len(sizes)} runs: "
                f"{self.runs_}. Give a size for each, in that order."
            )
        sized = zip(classes, wanted, strict=True)
        self.sampling_strategy_ = {(run.low, run.high): int(size) for run, size in sized}
        return dict(enumerate(self.sampling_strategy_.values()))

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        growing = [float(size) for run, size in enumerate(sizes) if targets[run] > size]
        return sum(size**2 for size in growing) if self._reads_features else 0.0
