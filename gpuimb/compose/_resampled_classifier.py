"""A sampler and a classifier as one ordinary classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import host_array
from gpuimb._interop.samplers import per_row_values, samplers_in
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.folds import hold_out
from gpuimb._learning.parts import adds_rows, learner_in, require_true_probabilities
from gpuimb._y import kind_of
from gpuimb.compose._wrapper import ClassifierWrapper


class ResampledClassifier(ClassifierWrapper):
    """Resample, then fit. It goes wherever a classifier does, such as last in a plain Pipeline.

    Device data is resampled on the device, and goes to the host only if the estimator needs that.
    With a sampler from `gpuimb.multilabel`, y is a label matrix, dense or sparse.

    Parameters
    ----------
    sampler : sampler
        What resamples the training rows. It is never applied to rows that are predicted.
    estimator : classifier
        What is fitted on the resampled rows.
    correct_prior : bool
        Multiply each class's probability by its share before resampling over its share after, and
        predict from the result. That restores a linear model's probabilities. A flexible one
        learns copied rows by heart, so its correction is measured on held-out rows, by a second
        fit.

    Attributes
    ----------
    sampler_ : sampler
        The fitted clone of `sampler`.
    estimator_ : classifier
        The fitted clone of `estimator`. Its fitted attributes can be read from this object too.
    classes_ : ndarray
        The labels that the estimator was fitted on, sorted.
    class_prior_ : ndarray
        Each class's share of the rows, or of their weight, before resampling. For a label matrix,
        the shares that lack and that bear each label.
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

    _measured: Array | None = None

    def __init__(
        self, sampler: Estimator, estimator: Estimator, *, correct_prior: bool = False
    ) -> None:
        self.sampler = sampler
        self.estimator = estimator
        self.correct_prior = correct_prior

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Resample X and y, and fit the estimator on the result.

        `params` go to the estimator's `fit`. `sample_weight`, and any parameter with one value for
        each row, follow their rows.
        """
        X, y, sample_weight = self._checked(X, y, sample_weight)
        if self.correct_prior:
            self._require_probabilities("correct_prior corrects probabilities")
            require_true_probabilities("correct_prior", self.estimator)
        self._kind_name = kind_of([self.sampler], self, y).name
        classes, prior = self._kind.shares(y, sample_weight)
        taught = self._fit_estimator(X, y, sample_weight, params, sampler := clone(self.sampler))
        self.sampler_ = sampler
        self.classes_, self.resampled_prior_ = self._kind.shares(*taught)
        prior_of = dict(zip(classes.tolist(), prior, strict=True))
        self.class_prior_ = np.array([prior_of.get(label, 0.0) for label in self.classes_.tolist()])
        learner = learner_in(self.estimator_)
        is_rigid = hasattr(learner, "coef_") or hasattr(learner, "class_prior_")
        self._measured = None
        if self.correct_prior and adds_rows(samplers_in(sampler)) and not is_rigid:
            self._measured = self._measure(X, y, sample_weight, params)
        return self

    def _measure(self, X: Table, y: PerRow, weights: Any, params: dict[str, Any]) -> Array | None:
        """The factors that make held-out rows' mean probabilities the classes' real shares."""
        if self._kind_name != "classes":
            return None
        weights = checked_weights(weights, len(labels := self._kind.plain(y)))
        data = Dataset(X, labels, weights, params=per_row_values(params, X))
        train, held = map(data.at, hold_out(data, self._kind, 1 / 4))
        twin = clone(self).set_params(correct_prior=False)
        twin.fit(train.X, train.y, train.weights, **params | dict(train.params))
        if not np.array_equal(twin.classes_, self.classes_):
            return None
        table = host_array(twin.predict_proba(held.X)) + 1e-9
        factors = np.ones(len(self.classes_))
        for _ in range(200):
            means = np.average(self._kind.rescaled(table, factors), 0, held.weights)
            factors *= self.class_prior_ / means
        return factors / factors.max()

    def _factors(self) -> Array | None:
        if self.correct_prior and self._measured is not None:
            return self._measured
        after = self.resampled_prior_
        return self.class_prior_ / np.where(after, after, np.inf) if self.correct_prior else None
