"""Balanced class weights, for a classifier that has no `class_weight`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuimb._core import rules
from gpuimb._core.arrays import to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._interop.fitting import checked_weights, fit_learner
from gpuimb._interop.placement import host_array
from gpuimb._interop.samplers import length_of
from gpuimb.compose._wrapper import Wrapper


class WeightedClassifier(Wrapper):
    """Fit with row weights that give every class the same total, in place of resampling.

    It does what `class_weight="balanced"` does, for a classifier that lacks that parameter, such
    as XGBoost's.

    Parameters
    ----------
    estimator : classifier
        What is cloned and fitted. Its `fit` must take `sample_weight`.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone.
    classes_ : ndarray
        The labels, sorted.
    class_weight_ : ndarray
        What each class's rows were weighted by, in the order of `classes_`.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = [[0], [1], [2], [3], [9]], [0, 0, 0, 0, 1]
    >>> WeightedClassifier(GaussianNB()).fit(X, y).class_weight_
    array([0.625, 2.5  ])
    """

    _rules: ClassVar = {"estimator": rules.having("fit", "predict")}

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the estimator. `sample_weight` is scaled class by class, and keeps its total."""
        rules.check_parameters(self)
        X, y, sample_weight = self._paired(X, y, sample_weight)
        labels = read_labels(y, length_of(X))
        codes = to_host(labels.codes)
        weights = checked_weights(sample_weight, len(codes))
        totals = np.bincount(codes, weights)
        by_class = totals.sum() / (np.count_nonzero(totals) * np.where(totals, totals, np.inf))
        weights = by_class[codes] * (1.0 if weights is None else weights)
        self.estimator_ = fit_learner(clone(self.estimator), X, host_array(y), weights)
        self.classes_, self.class_weight_ = labels.classes, by_class
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            takes = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = takes.sparse, takes.allow_nan
        return tags
