"""One class for each row."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from gpuimb._core.arrays import Array, device_of, move, namespace, on_device, to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._interop.estimators import as_array
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import host_array, labels_at
from gpuimb._targets.base import About, TargetKind, ranking_method
from gpuimb.metrics._positive import of_a_model
from gpuimb.metrics._summary import OF_LABELS, OF_SCORES, classification_summary


def _table_of(model: Any, X: Any) -> Array:
    scores = host_array(getattr(model, str(ranking_method(model)))(X))
    return scores if scores.ndim == 2 else np.c_[-scores, scores]


class ClassKind(TargetKind):
    name = "classes"
    of_predictions, of_rankings = OF_LABELS, OF_SCORES
    usual_scores = "f_measure", "g_mean", "mcc", *OF_SCORES
    chance = "roc_auc", 0.5

    def plain(self, y: Any, n_rows: int | None = None) -> Array:
        labels = read_labels(y, n_rows)
        return np.asarray(labels.classes.tolist())[to_host(labels.codes)]

    def positive(self, y: Array, pos_label: Any, *, is_required: bool = False) -> Any:
        """None for more than two classes."""
        classes, sizes = (array.tolist() for array in np.unique(y, return_counts=True))
        if len(classes) < 2:
            raise ValueError(
                "y has only one class, so there is nothing to learn. Give two or more."
            )
        if pos_label is not None and (len(classes) > 2 or pos_label not in classes):
            raise ValueError(
                f"pos_label={pos_label!r} must be one of two classes, but y has {classes}. Omit it."
            )
        if pos_label is None and len(classes) == 2:
            return of_a_model(classes, sizes, is_required=is_required)
        return pos_label

    def strata(self, y: Array) -> Array:
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        return sizes.argsort(kind="stable").argsort()[codes]

    def splitter(self, n_splits: int, **shuffling: Any) -> Any:
        return StratifiedKFold(n_splits, **shuffling)

    def never_held_out(self, y: Array) -> Array:
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if (sizes > 1).sum() < 2:
            raise ValueError(
                f"y's classes have {sizes.tolist()} rows, so there are not two to both learn from "
                "and score. Give each at least two rows."
            )
        return sizes[codes] == 1

    def balancing(self, y: Array, weights: Array | None, about: About) -> Array:
        codes = np.unique(y, return_inverse=True)[1]
        totals = np.bincount(codes, weights)
        return (totals.sum() / (np.count_nonzero(totals) * np.where(totals, totals, np.inf)))[codes]

    def scores(
        self, model: Any, X: Any, y: Array, weights: Array | None, about: About, ranked: bool
    ) -> dict[str, float]:
        classes, y_score = host_array(model.classes_).tolist(), None
        if lost := set(y.tolist()) - set(classes):
            raise ValueError(f"The training rows had none of the classes {sorted(lost)}.")
        if ranked:
            y_score = _table_of(model, X)
        given = {"labels": classes, "pos_label": about.positive, "sample_weight": weights}
        return vars(classification_summary(y, model.predict(X), y_score, **given))

    def outputs(self, model: Any, X: Any, y: Array, about: About) -> Array | None:
        if not ranking_method(model):
            return None
        table, known = _table_of(model, X), host_array(model.classes_).tolist()
        if about.positive is not None:
            return table[:, known.index(about.positive)]
        whole = np.zeros((len(table), len(classes := np.unique(y))), np.float32)
        whole[:, np.searchsorted(classes, known)] = table
        return whole

    def shares(self, y: Any, weights: Any) -> tuple[Array, Array]:
        labels = read_labels(y)
        totals = np.bincount(to_host(labels.codes), checked_weights(weights, len(labels.codes)))
        return labels.classes, totals / totals.sum()

    def rescaled(self, probabilities: Any, factors: Array) -> Array:
        table = as_array(probabilities)
        with on_device(device_of(table)):
            odds = table * move(factors, device_of(table))
            return odds / odds.sum(axis=1, keepdims=True)

    def decided(self, probabilities: Array, labels: Array) -> Array:
        return labels_at(labels, probabilities.argmax(axis=1), device_of(probabilities))

    def log_odds(self, probabilities: Array) -> Array:
        xp = namespace(probabilities)
        logs = xp.log(xp.maximum(probabilities, 1e-300))  # scorers refuse infinities
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs
