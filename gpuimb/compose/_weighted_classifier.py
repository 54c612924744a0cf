"""Balanced class weights, for a classifier that has no `class_weight`."""

from typing import Any, ClassVar, Self

import numpy as np

from gpuimb._core import rules
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.samplers import length_of
from gpuimb._learning.parts import own_weights
from gpuimb._y import Focus, kind_of
from gpuimb.compose._wrapper import ClassifierWrapper


class WeightedClassifier(ClassifierWrapper):
    """Fit with row weights that give every class the same total, in place of resampling.

    It does what `class_weight="balanced"` does, for a classifier that lacks that parameter, such
    as XGBoost's. For a label matrix, a row weighs in proportion to its rarest label's rarity.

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
        What each class's rows were weighted by, in the order of `classes_`. Not set for a label
        matrix.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = [[0], [1], [2], [3], [9]], [0, 0, 0, 0, 1]
    >>> WeightedClassifier(GaussianNB()).fit(X, y).class_weight_
    array([0.625, 2.5  ])
    """

    _rules: ClassVar = {"estimator": rules.having("fit", "predict")}
    _rebalances = True

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Fit the estimator, with `params`. `sample_weight` is scaled, and keeps its total."""
        X, y, sample_weight = self._checked(X, y, sample_weight)
        if own := own_weights(self.estimator):
            raise ValueError(
                f"The estimator weighs its classes already, by {next(iter(own))}, so they "
                "would be weighed twice. Leave that out."
            )
        self._kind_name = kind_of([], self, y).name
        labels = self._kind.plain(y, length_of(X))
        weights = checked_weights(sample_weight, len(labels))
        factors = self._kind.balancing(labels, weights, Focus())
        self._fit_estimator(X, y, factors * (1.0 if weights is None else weights), params)
        self.classes_ = self._kind.shares(y, None)[0]
        if labels.ndim == 1:
            self.class_weight_ = factors[np.unique(labels, return_index=True)[1]]
        return self
