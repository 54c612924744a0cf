"""What the regression samplers share: cut y into runs, shrink the large ones, grow the small."""

from abc import abstractmethod
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.tags import TagsOfSampler, tags_of
from gpuimb._core.types import Seed
from gpuimb._core.votes import largest_remainder
from gpuimb._core.warn import warn
from gpuimb._y.relevance import (
    RELEVANCE,
    fitted_relevance,
    refuse_constant,
    relevance_at,
)
from gpuimb.base import BaseSampler
from gpuimb.extend import Data, QuantityData, Take, trusted

_FEW_ROWS, _GREAT_GROWTH = 20, 20
_SIZES = rules.Rule(
    "a list of row counts or factors",
    lambda value: (
        isinstance(value, list | tuple | np.ndarray)
        and all(map(rules.number(0, 2.0**62).accepts, value))
        and any(value)
    ),
)


class BaseRegressionSampler(BaseSampler):
    _rules: ClassVar = {
        "sampling_strategy": rules.one_of("balance", "extreme") | _SIZES,
        "relevance": RELEVANCE,
        "keep_all": rules.BOOLEAN,
        "threshold": rules.number(0, 1, above=True),
    }
    relevance: Any
    threshold: float
    keep_all = False  # also for a sampler that was pickled before it had the parameter
    random_state: Seed

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        """The method itself, which gpuimb calls. `targets` has the size that each run ends with."""
        assert isinstance(data, QuantityData)
        rng, dropped = check_random_state(self.random_state), data.xp.zeros(len(data), bool)
        new: list[Block] = []
        self._warn_of_surprises(data, targets)
        for run, size in enumerate(data.sizes):
            if targets[run] < size:
                surplus = data.xp.asarray(rng.permutation(size)[targets[run] :])
                dropped[data.rows_of(run)[surplus]] = True
            elif targets[run] > size:
                data.check_room(targets[run] - size)
                if size == 1 and tags_of(self).reads != "nothing":  # one row cannot be blended
                    new.append(Take(data.xp.repeat(data.rows_of(run), targets[run] - 1)))
                else:
                    new += self._grow(data, run, targets[run] - size, rng)
        return data.recipe(Take(data.xp.flatnonzero(~dropped)), *new)

    @abstractmethod
    def _grow(
        self, data: QuantityData, run: int, n: int, rng: np.random.RandomState
    ) -> list[Block]:
        """`n` more rows for one run."""

    def is_rare(self, y: Array) -> Array:
        """Which of these numbers have a relevance of at least `threshold`."""
        refuse_constant(y)
        self.relevance_ = fitted_relevance(self.relevance, y)
        scores = relevance_at(self.relevance_, y)
        is_rare = scores >= self.threshold
        if is_rare.any() and not is_rare.all():
            return is_rare
        if is_rare.all():
            raise ValueError(
                f"y has no common region: every relevance is at least threshold={self.threshold}. "
                "Raise threshold, or give a relevance that is low for the usual values."
            )
        cause = f"the highest relevance is {scores.max():.3g}, under threshold={self.threshold}"
        if self.relevance is None:
            cause = "its box plot has no outliers"
        usual, top = np.median(y), y.max()
        raise ValueError(
            f"y has no rare region: {cause}. Say which values matter, as in "
            f"relevance=[({usual if usual < top else y.min():g}, 0), ({top:g}, 1)]."
        )

    def _wanted(self, sizes: list[int]) -> list[int]:
        strategy: Any = self.sampling_strategy
        if self.keep_all and isinstance(strategy, str) and strategy == "balance":
            return [max(sizes)] * len(sizes)
        if isinstance(strategy, str):
            weights = np.ones(len(sizes)) if strategy == "balance" else 1 / np.array(sizes)
            least = [run.size if run.is_rare else 1 for run in self.runs_]
            wanted = np.maximum(largest_remainder(weights, sum(sizes)), least).tolist()
        elif len(strategy) != len(sizes):
            raise ValueError(
                f"sampling_strategy has {len(strategy)} sizes, and y has {len(sizes)} runs: "
                f"{self.runs_}. Give a size for each, in that order."
            )
        else:
            pairs = zip(strategy, sizes, strict=True)
            wanted = [int(n) if isinstance(n, Integral) else round(n * size) for n, size in pairs]
        return list(map(max, wanted, sizes)) if self.keep_all else wanted

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Any, overall: None = None
    ) -> dict[int, int]:
        self.runs_ = list(classes)
        sized = zip(classes, self._wanted(sizes), strict=True)
        self.sampling_strategy_ = {(run.low, run.high): size for run, size in sized}
        return dict(enumerate(self.sampling_strategy_.values()))

    def _warn_of_surprises(self, data: Data, targets: dict[int, int]) -> None:
        """Warn if the default sizes make a tiny run many times as large."""
        factors = [3.0 if run.is_rare else 1.0 for run in self.runs_]
        fix = f"Give sampling_strategy a factor for each run, as in {factors}"
        for code, run in enumerate(self.runs_ if isinstance(self.sampling_strategy, str) else ()):
            if run.size < _FEW_ROWS and targets[code] > _GREAT_GROWTH * (run.size - 1) + 1:
                warn(
                    f"{type(self).__name__} takes {data.name(code)} from {run.size:,} rows to "
                    f"{targets[code]:,}, so a model will take very few rows for many. {fix}."
                )

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        growing = [float(size) for run, size in enumerate(sizes) if targets[run] > size]
        return sum(size**2 for size in growing) if tags_of(self).reads != "nothing" else 0.0

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.y_kind = "quantities"
        return tags
