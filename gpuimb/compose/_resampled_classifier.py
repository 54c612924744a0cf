"""A sampler and a classifier as one ordinary classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuimb._core import rules
from gpuimb._core.arrays import Array, device_of, move, namespace, on_device, to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._interop.estimators import as_array, reads_device
from gpuimb._interop.fitting import checked_weights, weight_keyword
from gpuimb._interop.placement import host_array, labels_at, on_host, place_of, placed_for
from gpuimb._interop.samplers import per_row_values, resample
from gpuimb.containers import answer_for, is_proxy


def _class_shares(y: Any, sample_weight: Any) -> tuple[Array, Array]:
    labels = read_labels(y)
    weights = checked_weights(sample_weight, len(labels.codes))
    totals = np.bincount(to_host(labels.codes), weights)
    return labels.classes, totals / totals.sum()


def _estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))


class ResampledClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Resample, then fit. It goes wherever a classifier does, such as last in a plain Pipeline.

    Device data is resampled on the device, and goes to the host only if the estimator needs that.

    Parameters
    ----------
    sampler : sampler
    estimator : classifier
    correct_prior : bool
        Multiply each class's probability by its share before resampling over its share after, and
        predict from the result. That restores a logistic model's probabilities. It over-corrects
        a forest after SMOTE: wrap this classifier in `CalibratedClassifierCV` for that.

    Attributes
    ----------
    sampler_, estimator_ : estimator
    classes_ : ndarray
    class_prior_, resampled_prior_ : ndarray
        Each class's share of the rows, or of their weight, before and after resampling.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.over_sampling import RandomOverSampler
    >>> X, y = [[0]] * 10, [0] * 9 + [1]
    >>> model = ResampledClassifier(RandomOverSampler(), LogisticRegression(), correct_prior=True)
    >>> model.fit(X, y).predict_proba([[0]]).round(2)
    array([[0.9, 0.1]])
    """

    _rules: ClassVar = {
        "sampler": rules.having("fit_resample"),
        "estimator": rules.having("fit", "predict"),
        "correct_prior": rules.BOOLEAN,
    }

    def __init__(self, sampler: Any, estimator: Any, *, correct_prior: bool = False) -> None:
        self.sampler = sampler
        self.estimator = estimator
        self.correct_prior = correct_prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params` go to the estimator. Those with one value a row follow their rows."""
        rules.check_parameters(self)
        if self.correct_prior and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"correct_prior corrects probabilities, and {type(self.estimator).__name__} has no "
                "predict_proba. Choose an estimator that has, or set correct_prior=False."
            )
        sampler, estimator = clone(self.sampler), clone(self.estimator)
        classes, prior = _class_shares(y, sample_weight)
        values, keyword = per_row_values(params, X), None
        if sample_weight is not None:
            keyword = weight_keyword(estimator)
            is_scalar = np.isscalar(sample_weight)
            values[keyword] = np.full(len(y), sample_weight) if is_scalar else sample_weight
        X, y, values = resample(sampler, placed_for(sampler, X), placed_for(sampler, y), values)
        self.classes_, self.resampled_prior_ = _class_shares(y, values.get(keyword or ""))
        prior_of = dict(zip(classes.tolist(), prior, strict=True))
        self.class_prior_ = np.array([prior_of.get(label, 0.0) for label in self.classes_.tolist()])
        values = {name: placed_for(estimator, value) for name, value in values.items()}
        estimator.fit(placed_for(estimator, X), placed_for(estimator, y), **(params | values))
        self.sampler_, self.estimator_ = sampler, estimator
        return self

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def predict(self, X: Any) -> Any:
        """The estimator's labels, or with `correct_prior` the likeliest after the correction."""
        if not self.correct_prior:
            return self._ask("predict", X)
        table = self.predict_proba(X)
        with on_device(device_of(table)):
            return labels_at(self.classes_, table.argmax(axis=1), device_of(table))

    @_estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, in the order of `classes_`."""
        table = self._ask("predict_proba", X)
        if not self.correct_prior:
            return table
        table, after = as_array(table), self.resampled_prior_
        with on_device(device_of(table)):
            odds = table * move(
                self.class_prior_ / np.where(after, after, np.inf), device_of(table)
            )
            return answer_for(X, odds / odds.sum(axis=1, keepdims=True))

    @_estimator_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        table = as_array(self.predict_proba(X))
        with np.errstate(divide="ignore"), on_device(device_of(table)):
            return answer_for(X, namespace(table).log(table))

    @_estimator_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The estimator's, or with `correct_prior` the corrected log-odds."""
        if not self.correct_prior:
            return self._ask("decision_function", X)
        table = self.predict_proba(X)
        with on_device(device_of(table)):
            xp = namespace(table)
            logs = xp.log(xp.maximum(table, 1e-300))  # scorers refuse infinities
            return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Plain accuracy. On imbalanced data, prefer the scores in `gpuimb.metrics`."""
        predicted, weights = host_array(self.predict(X)), on_host(sample_weight)
        return float(accuracy_score(on_host(y), predicted, sample_weight=weights))

    def _ask(self, method: str, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        answer = getattr(self.estimator_, method)(placed_for(self.estimator_, X))
        if reads_device(self.estimator_) or is_proxy(X) or (device := place_of(X)) is None:
            return answer_for(X, answer)
        answer = np.asarray(answer)
        return move(answer, device) if answer.dtype.kind in "biuf" else answer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = self.sampler, self.estimator
        if all(hasattr(part, "__sklearn_tags__") for part in parts):
            takes = [get_tags(part).input_tags for part in parts]
            tags.input_tags.sparse = all(part.sparse for part in takes)
            tags.input_tags.allow_nan = all(part.allow_nan for part in takes)
        return tags
