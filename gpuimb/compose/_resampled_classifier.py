"""A sampler and a classifier as one ordinary classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._learning.parts import require_true_probabilities
from gpuimb._targets import kind_of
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
        predict from the result. That restores a logistic model's probabilities. It over-corrects
        a forest after SMOTE: wrap this classifier in `CalibratedClassifierCV` for that.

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

    def __init__(self, sampler: Any, estimator: Any, *, correct_prior: bool = False) -> None:
        self.sampler = sampler
        self.estimator = estimator
        self.correct_prior = correct_prior

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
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
        return self

    def _factors(self) -> Array | None:
        after = self.resampled_prior_
        return self.class_prior_ / np.where(after, after, np.inf) if self.correct_prior else None
