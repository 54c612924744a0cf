"""Every threshold that held-out rows can tell apart, and the one that scores best.

scikit-learn's TunedThresholdClassifierCV needs host data, and routing for weights and groups. Its
even grid of thresholds is also coarse where a rare class's probabilities are all small.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from gpuimb._core.arrays import Array
from gpuimb._core.types import Table
from gpuimb._interop.scorers import given

_MOST_SCORER_CALLS = 100


class HeldOut(NamedTuple):
    """Rows with the scores of models that never saw them."""

    scores: Array
    is_positive: Array
    y: Array
    weights: Array | None = None
    groups: Array | None = None
    costs: Array | None = None
    params: Mapping[str, Any] = {}


class Sweep:
    """Thresholds midway between neighbouring scores. The first passes no row, and the last all."""

    def __init__(self, scores: Array) -> None:
        # A model compares in its scores' own type, so a threshold must lie between them in it.
        negated, self._levels = np.unique(-(scores * 1.0), return_inverse=True)
        highest = -negated
        lower = np.concatenate([highest[:-1] / 2 + highest[1:] / 2, highest[-1:]])
        # A midpoint may round down onto the lower score.
        lower[:-1] = np.maximum(lower[:-1], np.nextafter(highest[1:], np.inf))
        self.thresholds = np.concatenate([np.nextafter(highest[:1], np.inf), lower])

    def passed(self, amounts: Array) -> Array:
        """For each threshold, the total over the rows that reach it."""
        return np.cumsum(np.bincount(self._levels + 1, amounts))


class _Verdicts(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A stand-in classifier, which hands a scorer labels that are already decided."""

    def __init__(self, classes: Array, labels: Array) -> None:
        self.classes, self.classes_, self.labels = classes, classes, labels

    def predict(self, X: Table) -> Array:
        return self.labels


def score_of(scorer: Any, predicted: Array, y: Array, weights: Any, params: Any) -> float:
    weighted = {} if weights is None else {"sample_weight": weights}
    model, X = _Verdicts(np.unique(y), predicted), np.empty((len(y), 0))
    return float(given(scorer, params)(model, X, y, **weighted))


def _from_counts(metric: str, tp: Array, fp: Array) -> Array:
    fn, tn = tp[-1] - tp, fp[-1] - fp
    above, below = {
        "accuracy": (tp + tn, tp + tn + fp + fn),
        "f_measure": (2 * tp, 2 * tp + fp + fn),
        "g_mean": (np.sqrt(tp * tn), np.sqrt((tp + fn) * (tn + fp))),
        "mcc": (tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
    }[metric]
    return above / np.where(below > 0, below, np.inf)


def best_threshold(scorer: Any, held: HeldOut) -> float:
    """The threshold that maximises a named score or a scorer. Of equally good ones, the highest."""
    scores, is_positive, y = held[:3]
    sweep, each = Sweep(scores), np.ones(len(y)) if held.weights is None else held.weights
    tp, fp = sweep.passed(each * is_positive), sweep.passed(each * ~is_positive)
    if isinstance(scorer, str):
        return float(sweep.thresholds[_from_counts(scorer, tp, fp).argmax()])
    if is_positive.all() or not is_positive.any():
        return float(sweep.thresholds[-1 if is_positive.any() else 0])
    # Lowering a threshold can only help when that lets a positive row through.
    worthwhile = np.flatnonzero(np.diff(tp, prepend=-1.0))
    picks = np.linspace(0, len(worthwhile) - 1, _MOST_SCORER_CALLS).round().astype(int)
    thresholds = sweep.thresholds[np.unique(worthwhile[picks])]
    labels = y[[is_positive.argmin(), is_positive.argmax()]]
    values = [
        score_of(scorer, labels[(scores >= t) * 1], y, held.weights, held.params)
        for t in thresholds
    ]
    return float(thresholds[np.nanargmax(values)])
