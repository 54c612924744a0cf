"""Several labels for each row."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain

from gpuimb._core.arrays import Array, move_sparse
from gpuimb._inputs.label_sets import read_label_sets
from gpuimb._interop.estimators import last_step
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import host_array
from gpuimb._targets.base import About, TargetKind, ranking_method
from gpuimb._targets.splitters import MultilabelStratifiedKFold
from gpuimb.metrics._summary import OF_LABELS, OF_SCORES, classification_summary, label_scores


class LabelSetKind(TargetKind):
    name = "label sets"
    of_predictions, of_rankings = OF_LABELS, OF_SCORES
    usual_scores = "f_measure", "g_mean", "mcc", *OF_SCORES
    chance = "roc_auc", 0.5

    def plain(self, y: Any, n_rows: int | None = None) -> Array:
        return move_sparse(read_label_sets(y, n_rows).flags, None).astype(np.int8).toarray()

    def for_estimator(self, estimator: Any, y: Any) -> Any:
        """Few of scikit-learn's estimators take a sparse y."""
        takes_sparse = isinstance(last_step(estimator), OneVsRestClassifier | ClassifierChain)
        return y.toarray() if hasattr(y, "toarray") and not takes_sparse else y

    def splitter(self, n_splits: int, **shuffling: Any) -> Any:
        return MultilabelStratifiedKFold(n_splits, **shuffling)

    def balancing(self, y: Array, weights: Array | None, about: About) -> Array:
        """A row has one weight for all its labels, so it gets that of its rarest."""
        weights = np.ones(len(y)) if weights is None else weights
        totals = weights @ y
        factors = np.maximum((y * (totals.max() / np.where(totals, totals, np.inf))).max(axis=1), 1)
        return factors / np.average(factors, weights=weights)

    def scores(
        self, model: Any, X: Any, y: Array, weights: Array | None, about: About, ranked: bool
    ) -> dict[str, float]:
        y_score = self.outputs(model, X) if ranked else None
        return vars(classification_summary(y, model.predict(X), y_score, sample_weight=weights))

    def strata(self, y: Array) -> Array:
        """By a row's rarest label."""
        flags = np.c_[y[:, y.sum(axis=0).argsort(kind="stable")], np.ones(len(y), y.dtype)]
        return flags.argmax(axis=1)

    def outputs(self, model: Any, X: Any, y: Any = None, about: Any = None) -> Array | None:
        return label_scores(getattr(model, way)(X)) if (way := ranking_method(model)) else None

    def shares(self, y: Any, weights: Any) -> tuple[Array, Array]:
        """For each label, of the rows that lack it and of those that bear it."""
        labels = read_label_sets(y)
        flags = move_sparse(labels.flags, None)
        weights = checked_weights(1.0 if weights is None else weights, flags.shape[0])
        borne = flags.T @ weights / np.sum(weights)
        return labels.classes, np.c_[1 - borne, borne]

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        borne = label_scores(probabilities)
        odds = borne * factors[:, 1]
        total = odds + (1 - borne) * factors[:, 0]
        return np.divide(odds, total, out=borne.astype(np.float64), where=total > 0)

    def decided(self, probabilities: Array, labels: Array) -> Array:
        return (host_array(probabilities) > 0.5).astype(np.int64)

    def log_odds(self, probabilities: Array) -> Array:
        return np.log(np.maximum(probabilities, 1e-300) / np.maximum(1 - probabilities, 1e-300))
