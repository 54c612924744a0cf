"""Choose the score above which a row is called positive.

scikit-learn's TunedThresholdClassifierCV needs host data, and routing for weights and groups. Its
even grid of thresholds is also coarse where a rare class's probabilities are all small.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import FixedThresholdClassifier

from gpuimb._core.arrays import Array
from gpuimb._interop.fitting import for_scorers
from gpuimb._interop.placement import host_array
from gpuimb.metrics._summary import OF_LABELS
from gpuimb.model_selection._folds import Rows
from gpuimb.model_selection._scoring import ranking_method

_MOST_SCORER_CALLS = 100


class _Verdicts(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer labels that are already decided."""

    def __init__(self, classes: Array, labels: Array) -> None:
        self.classes, self.classes_, self.labels = classes, classes, labels

    def predict(self, X: Any) -> Array:
        return self.labels


def _scored(scorer: Any, classes: Array, predicted: Array, y: Array, weights: Any) -> float:
    weighted = {} if weights is None else {"sample_weight": weights}
    return float(scorer(_Verdicts(classes, predicted), np.empty((len(y), 0)), y, **weighted))


def read_tuning(metric: Any, scorers: Mapping[str, Any], estimator: Any, data: Rows) -> Any:
    """A field of the classification summary, or a scorer of predicted labels."""
    classes = np.unique(data.y)
    if len(classes) != 2:
        raise ValueError(f"tune_threshold needs two classes, not {len(classes)}. Leave it out.")
    if not ranking_method(estimator):
        raise ValueError(
            "tune_threshold needs predict_proba or decision_function, and "
            f"{type(estimator).__name__} has neither. Leave it out."
        )
    refusal = ValueError(
        f"tune_threshold={metric!r} is not a score of predicted labels, which alone a threshold "
        f"changes. Give one of {list(OF_LABELS)}, or such a scorer of scikit-learn's."
    )
    scorer = scorers.get(metric, metric) if isinstance(metric, str) else metric
    if scorer in OF_LABELS:
        return scorer
    if isinstance(scorer, str) and scorer not in get_scorer_names():
        raise refusal
    try:
        _scored(get_scorer(scorer), classes, data.y, data.y, data.weights)
    except AttributeError as error:  # it asked for probabilities
        raise refusal from error
    return get_scorer(scorer)


def positive_scores(model: Any, X: Any, positive: Any) -> Array:
    """What FixedThresholdClassifier compares with its threshold."""
    classes = host_array(model.classes_).tolist()
    if len(classes) < 2:
        raise ValueError("The rows that a threshold is tuned on were left with only one class.")
    scores = host_array(getattr(model, str(ranking_method(model)))(X))
    if scores.ndim == 2:
        return scores[:, classes.index(positive)]
    return scores if positive == classes[1] else -scores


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


def best_threshold(
    scorer: Any, scores: Array, y: Array, weights: Array | None, positive: Any
) -> float:
    """Midway between two neighbouring scores. Of equally good thresholds, the highest."""
    negated, levels = np.unique(-scores, return_inverse=True)
    highest = -negated
    # Entry i passes the i highest scores. A midpoint may round down onto the lower one.
    lower = np.concatenate([highest[:-1] / 2 + highest[1:] / 2, highest[-1:]])
    lower[:-1] = np.maximum(lower[:-1], np.nextafter(highest[1:], np.inf))
    thresholds = np.concatenate([np.nextafter(highest[:1], np.inf), lower])
    is_positive, each = y == positive, np.ones(len(y)) if weights is None else weights
    tp, fp = (np.cumsum(np.bincount(levels + 1, each * r)) for r in (is_positive, ~is_positive))
    if isinstance(scorer, str):
        return float(thresholds[_from_counts(scorer, tp, fp).argmax()])
    # Lowering a threshold can only pay when that lets a positive row through.
    worthwhile = np.flatnonzero(np.diff(tp, prepend=-1.0))
    picks = np.linspace(0, len(worthwhile) - 1, _MOST_SCORER_CALLS).round().astype(int)
    thresholds, classes = thresholds[np.unique(worthwhile[picks])], np.unique(y)
    labels = classes if classes[1] == positive else classes[::-1]
    values = [_scored(scorer, classes, labels[(scores >= t) * 1], y, weights) for t in thresholds]
    return float(thresholds[np.nanargmax(values)])


def at_threshold(model: Any, X: Any, threshold: float, positive: Any) -> Any:
    """The fitted model, answering for rows like X by this threshold."""
    decided = FixedThresholdClassifier(model, threshold=threshold, pos_label=positive)
    decided.estimator = decided.estimator_ = for_scorers(model, X)
    return decided
