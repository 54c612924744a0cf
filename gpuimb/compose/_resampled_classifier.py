"""A sampler and a classifier as one ordinary classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuimb._core import rules
from gpuimb._core.arrays import Array, device_of, move, namespace, on_device, to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._interop.estimators import as_array
from gpuimb._interop.fitting import checked_weights, weight_keyword
from gpuimb._interop.placement import labels_at, placed_for
from gpuimb._interop.samplers import per_row_values, resample, warn_of_inner_tuning
from gpuimb.compose._wrapper import Wrapper, estimator_has
from gpuimb.containers import answer_for


def _class_shares(y: Any, sample_weight: Any) -> tuple[Array, Array]:
    labels = read_labels(y)
    weights = checked_weights(sample_weight, len(labels.codes))
    totals = np.bincount(to_host(labels.codes), weights)
    return labels.classes, totals / totals.sum()


class ResampledClassifier(Wrapper):
    """Resample, then fit. It goes wherever a classifier does, such as last in a plain Pipeline.

    Device data is resampled on the device, and goes to the host only if the estimator needs that.

    Parameters
    ----------
    sampler : sampler
        What resamples the training rows. It is never applied to rows that are predicted.
    estimator : classifier
        What is fitted on the resampled rows.
    correct_prior : bool
        Multiply each class's probability by its share before resampling over its share after, and
        predict from the result. That restores a logistic model's probabilities. It over-corrects
        a forest after SMOTE: wrap this classifier in `CalibratedClassifierCV` for that.

    Attributes
    ----------
    sampler_ : sampler
        The fitted clone of `sampler`.
    estimator_ : classifier
        The fitted clone of `estimator`.
    classes_ : ndarray
        The labels that the estimator was fitted on, sorted.
    class_prior_ : ndarray
        Each class's share of the rows, or of their weight, before resampling.
    resampled_prior_ : ndarray
        Each class's share of the rows, or of their weight, after resampling.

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
        """Resample X and y, and fit the estimator on the result.

        `params` go to the estimator's `fit`. `sample_weight`, and any parameter with one value for
        each row, follow their rows.
        """
        rules.check_parameters(self)
        if self.correct_prior and not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"correct_prior corrects probabilities, and {type(self.estimator).__name__} has no "
                "predict_proba. Choose an estimator that has, or set correct_prior=False."
            )
        warn_of_inner_tuning(self.estimator, "Wrap it around this classifier instead.")
        X, y, sample_weight = self._paired(X, y, sample_weight)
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

    def predict(self, X: Any) -> Any:
        """The estimator's labels, or with `correct_prior` the likeliest after the correction."""
        if not self.correct_prior:
            return self._ask("predict", X)
        table = self.predict_proba(X)
        with on_device(device_of(table)):
            return labels_at(self.classes_, table.argmax(axis=1), device_of(table))

    @estimator_has("predict_proba")  # type: ignore[untyped-decorator]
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

    @estimator_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        """The estimator's, or with `correct_prior` the corrected log-odds."""
        if not self.correct_prior:
            return self._ask("decision_function", X)
        table = self.predict_proba(X)
        with on_device(device_of(table)):
            xp = namespace(table)
            logs = xp.log(xp.maximum(table, 1e-300))  # scorers refuse infinities
            return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = self.sampler, self.estimator
        if all(hasattr(part, "__sklearn_tags__") for part in parts):
            takes = [get_tags(part).input_tags for part in parts]
            tags.input_tags.sparse = all(part.sparse for part in takes)
            tags.input_tags.allow_nan = all(part.allow_nan for part in takes)
        return tags
