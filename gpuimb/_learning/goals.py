"""What a decision rule is for, and the rule that does it best on held-out rows."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr
from sklearn.metrics import get_scorer_names, precision_score

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Label
from gpuimb._interop.scorers import about_class
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.thresholds import HeldOut, Sweep, best_threshold, score_of

SAVINGS = "savings"
FLOORS, CEILINGS = ("recall", "precision"), ("false_positive_rate", "alert_rate")
_WORD_ON_GROUPS = (
    " A group counts as its share of the largest, so split any that is far larger than the rest, "
    "such as that of the rows with no group."
)
_SCORES = "f_measure", "g_mean", "mcc", "accuracy"

GOAL = (
    rules.instance(str)
    | rules.CALLABLE
    | rules.Rule(
        f"one limit, such as {{'recall': 0.9}}: a share of {', '.join(FLOORS + CEILINGS)}",
        lambda goal: (
            isinstance(goal, Mapping)
            and len(goal) == 1
            and all(n in FLOORS + CEILINGS and rules.number(0, 1).accepts(goal[n]) for n in goal)
        ),
    )
)
CONFIDENCE = rules.NONE | rules.Rule(
    "a number between 0 and 1", lambda v: rules.number(0, 1, above=True).accepts(v) and v < 1
)


class UnmetLimitError(ValueError):
    pass


class Limit(NamedTuple):
    name: str
    level: float
    confidence: float | None = None

    def reached(self, tp: Any, fp: Any, n_positive: float, n_negative: float) -> Any:
        """The limited rate, given the weights of the positive and the other rows that
        are flagged.
        """
        above, below = {
            "recall": (tp, n_positive),
            "precision": (tp, tp + fp),
            "false_positive_rate": (fp, n_negative),
            "alert_rate": (tp + fp, n_positive + n_negative),
        }[self.name]
        return above / np.where(below > 0, below, np.inf)

    def is_met(self, reached: Any) -> Any:
        return (
            reached >= self.level - 1e-12 if self.name in FLOORS else reached <= self.level + 1e-12
        )


def _two_classes(data: Dataset, positive: Label) -> tuple[Array, Any]:
    """A negative and a positive label to try a scorer on. For a label matrix they are 0 and 1."""
    return (data.y, positive) if data.y.ndim == 1 else (np.arange(len(data)) % 2, 1)


def is_one_sided(scorer: Any, data: Dataset, positive: Label) -> bool:
    """Whether flagging every row, or hardly any, gets the best score that there is."""
    if isinstance(scorer, str):
        return scorer in FLOORS + CEILINGS
    labels, positive = _two_classes(data, positive)
    other = labels[labels != positive][0]
    y = np.array([positive] * 2 + [other] * 4)
    lazy = np.array([[positive] * 6, [other] * 6, [positive] + [other] * 5])
    is_precision = getattr(scorer, "_score_func", None) is precision_score
    with warnings.catch_warnings(action="ignore"), suppress(Exception):  # it may need parameters
        best = score_of(scorer, y, y, None, {})
        return is_precision or any(score_of(scorer, p, y, None, {}) >= best for p in lazy)
    return False


def read_goal(goal: Any, confidence: float | None, data: Dataset, positive: Label) -> Any:
    """A Limit, `SAVINGS`, one of the summary's scores, or a scorer of predicted labels."""
    if isinstance(goal, Mapping):
        (limit,) = (Limit(name, float(level), confidence) for name, level in goal.items())
        if confidence is None or limit.name != "precision":
            return limit
    if confidence is not None:
        raise ValueError(
            "confidence is for a limit on recall, false_positive_rate or alert_rate, as in "
            f"{{'recall': 0.9}}, and the goal is {goal!r}. Give such a limit, or leave it out."
        )
    if goal in _SCORES or (goal == SAVINGS and data.costs is not None):
        return goal
    refusal = ValueError(
        f"{goal!r} is not a score of predicted labels, which alone a threshold changes. Give one "
        f"of {list(_SCORES)}, such a scorer of scikit-learn's, or a limit such as "
        f"{{'recall': 0.9}}."
    )
    if isinstance(goal, str) and goal not in (*get_scorer_names(), *CEILINGS):
        raise refusal
    y, positive = _two_classes(data, positive)
    scorer = goal if goal in FLOORS + CEILINGS else about_class(goal, positive)
    if is_one_sided(scorer, data, positive):
        raise ValueError(
            f"The goal {goal!r} is best met by flagging every row, or hardly any. Give a limit, "
            "such as {'recall': 0.9} or {'alert_rate': 0.01}, or a score such as 'f_measure'."
        )
    try:
        score_of(scorer, y, y, data.weights, data.params)
    except AttributeError as error:  # it asked for probabilities
        raise refusal from error
    return scorer


def _independent_rows(held: HeldOut, limit: Limit) -> Array:
    """A mask of rows that stand for independent draws from those that the limit is a share of.

    A group gives at most one. It gives one with a chance in proportion to its weight, and that one
    in proportion to its own, so every row's chance goes by its weight alone.
    """
    n, rng = len(held.scores), np.random.RandomState(0)
    counted = {"recall": held.is_positive, "false_positive_rate": ~held.is_positive}
    weights = counted.get(limit.name, np.ones(n)) * (1.0 if held.weights is None else held.weights)
    groups = np.arange(n) if held.groups is None else np.unique(held.groups, return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    with np.errstate(divide="ignore"):
        order = np.lexsort((rng.exponential(size=n) / weights, groups))
    winners = order[np.diff(groups[order], prepend=-1) > 0]
    is_drawn = np.zeros(n, bool)
    is_drawn[winners[rng.random_sample(len(totals)) * totals.max() < totals]] = True
    return is_drawn


def _errors_allowed(n: int, limit: Limit, doubt: float, held: HeldOut) -> int:
    """The most errors in n draws that still show, with this confidence, that a limit is met."""
    share = 1 - limit.level if limit.name == "recall" else limit.level
    if (allowed := int((bdtr(np.arange(n + 1), n, share) <= doubt).sum()) - 1) < 0 and share < 1:
        kind = {"recall": "positive ", "false_positive_rate": "negative "}.get(limit.name, "")
        needed = f"{math.ceil(math.log(doubt) / math.log1p(-share)):,}" if share else "endless"
        within = doubt ** (1 / max(n, 1))
        raise UnmetLimitError(
            f"To hold {limit.name} to {limit.level:g} with confidence {limit.confidence:g} takes "
            f"{needed} independent held-out {kind}{'rows' if held.groups is None else 'groups'}, "
            f"and there are {n:,}. The best within reach is "
            f"{within if limit.name == 'recall' else 1 - within:.4g}. Ask for that, lower the "
            "confidence, or add rows." + _WORD_ON_GROUPS * (held.groups is not None)
        )
    return allowed if share < 1 else n


def _within_limit(limit: Limit, held: HeldOut, sweep: Sweep, by_cost: Array | None) -> Array:
    """For each threshold, and then for the rule by expected cost, whether it meets the limit."""

    def passed(amounts: Array) -> Array:
        return np.append(sweep.passed(amounts), [] if by_cost is None else amounts[by_cost].sum())

    each = np.ones(len(held.scores)) if held.weights is None else held.weights
    tp, fp = passed(each * held.is_positive), passed(each * ~held.is_positive)
    last = len(sweep.thresholds) - 1
    reached = limit.reached(tp, fp, tp[last], fp[last])
    if limit.confidence is None:
        is_met = limit.is_met(reached)
    else:
        n = int((is_drawn := _independent_rows(held, limit)).sum())
        errors = n - passed(is_drawn * 1.0) if limit.name == "recall" else passed(is_drawn * 1.0)
        # The doubt is shared between the two kinds of rule, since either may be chosen.
        doubt = (1 - limit.confidence) / (1 if by_cost is None else 2)
        is_met = errors <= _errors_allowed(n, limit, doubt, held)
    may_flag_none = limit.confidence is not None and (held.scores == held.scores.max()).sum() == 1
    if not is_met[1:].any() and not may_flag_none:
        best = reached[1:].max() if limit.name in FLOORS else reached[1:].min()
        raise UnmetLimitError(
            f"No rule that flags a row holds {limit.name} to {limit.level:g} on the held-out rows. "
            f"The best within reach is {best:.4g}. Loosen the limit, or improve the model."
        )
    return is_met


def is_cheaper_flagged(probabilities: Array, costs: Array) -> Array:
    return probabilities * costs[:, 0] > (1 - probabilities) * costs[:, 1]


def best_rule(goal: Any, held: HeldOut) -> float | None:
    """A threshold on these probabilities, or None for each row's expected cost."""
    if held.costs is None and not isinstance(goal, Limit):
        return best_threshold(goal, held)
    sweep, each = Sweep(held.scores), 1.0 if held.weights is None else held.weights
    costs, by_cost = held.costs, None
    if costs is None:
        # A limit is used to the full. For precision, that is to find the most positive rows.
        order = np.arange(len(sweep.thresholds))
        found = sweep.passed(each * held.is_positive * 1.0)
        gains = {"recall": -order, "precision": found}.get(goal.name, order)
    else:
        saved = each * np.where(held.is_positive, costs[:, 0], -costs[:, 1])
        gains = sweep.passed(saved)
        if np.ptp(costs, axis=0).any():  # with fixed costs, that rule is one of the thresholds
            by_cost = is_cheaper_flagged(held.scores, costs)
            gains = np.append(gains, saved[by_cost].sum())
    if isinstance(goal, Limit):
        gains = np.where(_within_limit(goal, held, sweep, by_cost), gains, -np.inf)
    best = int(gains.argmax())
    return float(sweep.thresholds[best]) if best < len(sweep.thresholds) else None
