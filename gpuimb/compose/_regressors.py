"""A regressor that attends to rare values of y, by resampling or by weights."""

from typing import Any, ClassVar, Self

from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.samplers import length_of, samplers_in
from gpuimb._y import Focus, kind_of
from gpuimb._y.relevance import RELEVANCE
from gpuimb.compose._wrapper import RegressorWrapper


class ResampledRegressor(RegressorWrapper):
    """Resample, then fit. It goes wherever a regressor does, such as last in a plain Pipeline.

    Parameters
    ----------
    sampler : sampler
        What resamples the training rows, such as one from `gpuimb.regression`.
    estimator : regressor
        What is fitted on the resampled rows.

    Attributes
    ----------
    sampler_ : sampler
        The fitted clone of `sampler`.
    estimator_ : regressor
        The fitted clone of `estimator`. Its fitted attributes can be read from this object too.

    >>> from sklearn.dummy import DummyRegressor
    >>> from gpuimb.regression import RandomSampler
    >>> X, y = [[0]] * 6, [2, 2, 2, 2, 2, 50]
    >>> sampler = RandomSampler(sampling_strategy=[3, 3])
    >>> ResampledRegressor(sampler, DummyRegressor()).fit(X, y).predict([[0]])
    array([26.])
    """

    _rules: ClassVar = {
        "sampler": rules.having("fit_resample"),
        "estimator": rules.having("fit", "predict"),
    }

    def __init__(self, sampler: Estimator, estimator: Estimator) -> None:
        self.sampler = sampler
        self.estimator = estimator

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Resample X and y, and fit the estimator on the result.

        `params` go to the estimator's `fit`. `sample_weight`, and any parameter with one value for
        each row, follow their rows.
        """
        X, y, sample_weight = self._checked(X, y, sample_weight)
        kind_of(samplers_in(self.sampler), self, y)
        self._fit_estimator(X, y, sample_weight, params, sampler := clone(self.sampler))
        self.sampler_ = sampler
        return self


class WeightedRegressor(RegressorWrapper):
    """Fit with row weights that rise with relevance, in place of resampling.

    Half of the total weight is shared out evenly, and half in proportion to relevance.

    Parameters
    ----------
    estimator : regressor
        What is cloned and fitted. Its `fit` must take `sample_weight`.
    relevance : None, "adjusted", callable, or list of (value, relevance) pairs
        How much each value of y matters, from 0 to 1. None goes by y's box plot, and "adjusted" by
        one that allows for skew.

    Attributes
    ----------
    estimator_ : regressor
        The fitted clone.
    relevance_ : ndarray or callable
        The points of the relevance curve, or the function that was given.

    >>> from sklearn.dummy import DummyRegressor
    >>> WeightedRegressor(DummyRegressor()).fit([[0]] * 6, [2, 2, 2, 2, 2, 50]).predict([[0]])
    array([30.])
    """

    _rules: ClassVar = {"estimator": rules.having("fit", "predict"), "relevance": RELEVANCE}

    def __init__(self, estimator: Estimator, *, relevance: Any = None) -> None:
        self.estimator = estimator
        self.relevance = relevance

    def fit(self, X: Table, y: PerRow, sample_weight: PerRow = None, **params: Any) -> Self:
        """Fit the estimator, with `params`. `sample_weight` is scaled, and keeps its total."""
        X, y, sample_weight = self._checked(X, y, sample_weight)
        values = self._kind.plain(y, length_of(X))
        focus = self._kind.focus(Focus(relevance=self.relevance), values)
        weights = checked_weights(sample_weight, len(values))
        factors = self._kind.balancing(values, weights, focus)
        self._fit_estimator(X, y, factors * (1.0 if weights is None else weights), params)
        self.relevance_ = focus.relevance
        return self
