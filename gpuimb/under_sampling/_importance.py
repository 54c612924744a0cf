"""Importance under-sampling."""

from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed, Strategy
from gpuimb._thinning.chances import is_met_already, keeping_chances, pilot_sizes, root_odds
from gpuimb._thinning.pilot import UNIT, fitted_trees
from gpuimb.extend import Data, Take
from gpuimb.under_sampling.base import BaseUnderSampler

_WIDEST = 256  # columns of sparse rows that the default pilot looks at


def _drawn(chances: Array, n: int, rng: RandomState) -> Array:
    """Exactly n places, each with its own chance: evenly spaced marks on their shuffled sum."""
    order = rng.permutation(len(chances))
    marks = np.arange(n) + rng.uniform(1e-6, 1 - 1e-6)
    return order[np.searchsorted(np.cumsum(chances[order])[:-1], marks)]


class ImportanceUnderSampler(BaseUnderSampler):
    """Keep the rows that matter, with weights that undo the bias (Fithian and Hastie, 2014).

    A cheap model, the pilot, learns from a small draw which rows look like the rare classes. Those
    are kept more often, and a kept row weighs 1 over its chance of being kept. A learner that is
    given the weights estimates what it would from all the rows, with true probabilities.

    Rows keep their order. X may have text, categories and missing values. Times are not looked at.

    Parameters
    ----------
    sampling_strategy : float, str, dict or callable
        A float is the smallest class's size over each other's afterwards, and a class that is
        already no larger than that stays whole. "auto" cuts every class to the smallest's size. A
        dict maps a label to the rows to keep, and a function of y returns such a dict.
    pilot : classifier or None
        What learns to tell the classes that stay whole, as 1, from those that are cut, as 0. It
        needs `predict_proba`. None is a few boosted trees, which give the same rows everywhere.
    random_state : int, RandomState or None
        The seed.

    Attributes
    ----------
    sample_weight_ : ndarray
        Each output row's weight. Give it to the learner: pipelines and wrappers do that for you.
    sample_indices_ : ndarray
        The input row behind each output row.

    >>> X = np.random.RandomState(0).randn(2000, 2)
    >>> plan = ImportanceUnderSampler(random_state=0).plan(X, X[:, 0] > 2.3)
    >>> len(plan), int(plan.labels.sum())
    (253, 23)
    """

    _rules: ClassVar = {"pilot": rules.having("fit", "predict_proba") | rules.NONE}
    sample_weight_: Array

    def __init__(
        self, sampling_strategy: Strategy = 0.1, *, pilot: Any = None, random_state: Seed = None
    ) -> None:
        super().__init__(sampling_strategy)
        self.pilot = pilot
        self.random_state = random_state

    def _strategy_for(self, sizes: dict[Any, int]) -> Any:
        is_met = is_met_already(self.sampling_strategy, list(sizes.values()))
        return {} if is_met else self.sampling_strategy

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return 0.0

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng, weights = check_random_state(self.random_state), np.ones(len(data))
        cut = {code: n for code, n in targets.items() if n < data.sizes[code]}
        scores, is_seen = self._scores(data, cut, rng) if cut else (weights, weights < 0)
        for code, n in cut.items():
            rows = to_host(data.rows_of(code))
            weights[rows], own, is_fair = 0.0, scores[rows], ~is_seen[rows]
            # The pilot knows its own rows too well, so they are kept as an average row is.
            own[~is_fair] = own[is_fair].mean() if is_fair.any() else 1.0
            chances = keeping_chances(own, n)
            kept = _drawn(chances, n, rng)
            weights[rows[kept]] = 1 / chances[kept]
        kept = np.flatnonzero(weights)
        return data.recipe(Take(data.xp.asarray(kept)), weights=data.xp.asarray(weights[kept]))

    def _scores(self, data: Data, cut: dict[int, int], rng: RandomState) -> tuple[Array, Array]:
        """The root of each row's odds of being rare, and whether the pilot was fitted on it."""
        rare = [code for code in data.present if code not in cut] or [data.minority]
        is_rare = to_host(data.is_any_of(rare))
        sides = np.flatnonzero(is_rare), np.flatnonzero(~is_rare)
        is_seen = np.zeros(len(data), bool)
        for rows, n in zip(sides, pilot_sizes(*map(len, sides)), strict=True):
            is_seen[rng.choice(rows, n, replace=False)] = True
        seen, y = data.xp.asarray(np.flatnonzero(is_seen)), is_rare[is_seen]
        data.features.hold(seen)
        if self.pilot is None:
            log_odds = self._by_trees(data, seen, y, rng)
        else:
            log_odds = self._by_pilot(data, seen, y, rng)
        return root_odds(log_odds), is_seen

    def _by_trees(self, data: Data, seen: Array, y: Array, rng: RandomState) -> Array:
        features, columns = data.features, None
        if features.is_sparse and features.n_numbers > _WIDEST:
            rare, common = (features.shares_set(seen[data.xp.asarray(side)]) for side in (y, ~y))
            telling = np.abs(rare - common) / np.sqrt(rare + common + 1 / len(y))
            columns = np.sort(np.argsort(-telling, kind="stable")[:_WIDEST])
        trees = fitted_trees(to_host(features.of(seen, columns)), y, features.n_numbers, rng)
        return to_host(features.per_row(trees, columns)) * UNIT

    def _by_pilot(self, data: Data, seen: Array, y: Array, rng: RandomState) -> Array:
        pilot = clone(self.pilot)
        unseeded = [n for n, v in pilot.get_params().items() if "random_state" in n and v is None]
        pilot.set_params(**{name: rng.randint(2**31 - 1) for name in unseeded})
        table = data.models.predict_proba(data.models.fit(pilot, seen, y.astype(np.int32)))
        logs = np.log(np.maximum(to_host(table), 1e-12))
        return logs[:, 1] - logs[:, 0]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = tags.sampler_tags.restores_shares = True
        tags.sampler_tags.reads = "values"
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
