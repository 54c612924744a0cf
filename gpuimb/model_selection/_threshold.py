"""Choose the score above which a row is called positive.

scikit-learn's TunedThresholdClassifierCV needs host data, and routing for weights and groups. Its
even grid of thresholds is also coarse where a rare class's probabilities are all small.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import FixedThresholdClassifier

from gpuimb._core.arrays import Array
from gpuimb._interop.fitting import for_scorers
from gpuimb._targets import About
from gpuimb.compose import LabelThresholdClassifier
from gpuimb.metrics._summary import OF_LABELS
from gpuimb.model_selection._folds import Dataset
from gpuimb.model_selection._scoring import SAVINGS, as_scorer, given

_MOST_SCORER_CALLS = 100


class _Verdicts(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer labels that are already decided."""

    def __init__(self, classes: Array, labels: Array) -> None:
        self.classes, self.classes_, self.labels = classes, classes, labels

    def predict(self, X: Any) -> Array:
        return self.labels


class HeldOut(NamedTuple):
    """Rows with the scores of models that never saw them, a column for each threshold."""

    scores: Array
    flags: Array
    y: Array
    weights: Array | None
    costs: Array | None
    params: dict[str, Any]


def _scored(scorer: Any, predicted: Array, y: Array, weights: Any, params: Any) -> float:
    weighted = {} if weights is None else {"sample_weight": weights}
    model, X = _Verdicts(np.unique(y), predicted), np.empty((len(y), 0))
    return float(given(scorer, params)(model, X, y, **weighted))


def read_tuning(metric: Any, scorers: Mapping[str, Any], data: Dataset, about: About) -> Any:
    """A field of the classification summary, `SAVINGS`, or a scorer of predicted labels."""
    refusal = ValueError(
        f"tune_threshold={metric!r} is not a score of predicted labels, which alone a threshold "
        f"changes. Give one of {list(OF_LABELS)}, or such a scorer of scikit-learn's."
    )
    scorer = scorers.get(metric, metric) if isinstance(metric, str) else metric
    if scorer in OF_LABELS or (scorer == SAVINGS and data.costs is not None):
        return scorer
    if isinstance(scorer, str) and scorer not in get_scorer_names():
        raise refusal
    scorer, y = as_scorer(scorer, about), data.y if data.y.ndim == 1 else data.y[:, 0]
    try:
        _scored(scorer, y, y, data.weights, data.params)
    except AttributeError as error:  # it asked for probabilities
        raise refusal from error
    return scorer


def _from_counts(metric: str, tp: Array, fp: Array) -> Array:
    """For each threshold, the lowest last, from the weight of its true and false positives."""
    fn, tn = tp[-1] - tp, fp[-1] - fp
    above, below = {
        "accuracy": (tp + tn, tp + tn + fp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "f_measure": (2 * tp, 2 * tp + fp + fn),
        "g_mean": (np.sqrt(tp * tn), np.sqrt((tp + fn) * (tn + fp))),
        "mcc": (tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }[metric]
    return above / np.where(below > 0, below, np.inf)


def best_thresholds(scorer: Any, held: HeldOut) -> Array:
    # A model compares in its scores' own type, so the threshold must lie between them in it.
    columns = zip(held.scores.T * 1.0, held.flags.T, strict=True)
    return np.array([_best_threshold(scorer, scores, flags, held) for scores, flags in columns])


def _best_threshold(scorer: Any, scores: Array, is_positive: Array, held: HeldOut) -> float:
    """Midway between two neighbouring scores. Of equally good thresholds, the highest."""
    negated, levels = np.unique(-scores, return_inverse=True)
    highest = -negated
    # Entry i passes the i highest scores. A midpoint may round down onto the lower one.
    lower = np.concatenate([highest[:-1] / 2 + highest[1:] / 2, highest[-1:]])
    lower[:-1] = np.maximum(lower[:-1], np.nextafter(highest[1:], np.inf))
    thresholds = np.concatenate([np.nextafter(highest[:1], np.inf), lower])
    each = np.ones(len(scores)) if held.weights is None else held.weights
    if scorer == SAVINGS and held.costs is not None:
        each = each * np.where(is_positive, *held.costs.T)
    tp, fp = (np.cumsum(np.bincount(levels + 1, each * r)) for r in (is_positive, ~is_positive))
    if isinstance(scorer, str):
        return float(
            thresholds[(tp - fp if scorer == SAVINGS else _from_counts(scorer, tp, fp)).argmax()]
        )
    if is_positive.all() or not is_positive.any():
        return float(thresholds[-1 if is_positive.any() else 0])
    # Lowering a threshold can only help when that lets a positive row through.
    worthwhile = np.flatnonzero(np.diff(tp, prepend=-1.0))
    picks = np.linspace(0, len(worthwhile) - 1, _MOST_SCORER_CALLS).round().astype(int)
    thresholds, y = thresholds[np.unique(worthwhile[picks])], held.y
    y = y if y.ndim == 1 else is_positive * 1
    labels = y[[is_positive.argmin(), is_positive.argmax()]]
    values = [
        _scored(scorer, labels[(scores >= t) * 1], y, held.weights, held.params) for t in thresholds
    ]
    return float(thresholds[np.nanargmax(values)])


def with_threshold(model: Any, thresholds: Array, positive: Any) -> Any:
    """Unfitted. With no positive class, there is a threshold for each of several labels."""
    if positive is None:
        return LabelThresholdClassifier(model, thresholds.tolist())
    return FixedThresholdClassifier(model, threshold=thresholds.item(), pos_label=positive)


def at_threshold(model: Any, X: Any, thresholds: Array, positive: Any) -> Any:
    """The fitted model, answering for rows like X by these thresholds."""
    decided = with_threshold(model, thresholds, positive)
    decided.estimator = decided.estimator_ = for_scorers(model, X)
    return decided
