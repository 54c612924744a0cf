"""Weighted, multi-label and regression samplers, written with public names alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge

from gpuimb.base import BaseSampler
from gpuimb.compose import GroupedSampler, ResampledClassifier, ResampledRegressor
from gpuimb.ensemble import BalancedBaggingClassifier
from gpuimb.extend import Take, check_sampler
from gpuimb.pipeline import make_pipeline
from tests.cases import heavy_tailed, overlapping, resample, tagged


class EveryFifth(BaseSampler):
    """It sets no tag, so only its Plan says that it has weights."""

    def choose(self, data, targets):
        is_common = data.codes != data.minority
        rows = data.rows[(data.rows % 5 == 0) | ~is_common]
        return data.recipe(Take(rows), weights=1.0 + 4 * is_common[rows])


class RarestLabelTwice(BaseSampler):
    def choose(self, data, targets):
        bearers = data.xp.flatnonzero(data.is_any_of([int(np.argmin(data.sizes))]))
        return data.recipe(Take(data.rows), Take(bearers))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.sampler_tags.y_kind, tags.sampler_tags.reads = "label sets", "nothing"
        return tags


class LargestTwice(BaseSampler):
    def is_rare(self, y):
        return y > np.quantile(y, 0.9)

    def choose(self, data, targets):
        return data.recipe(Take(data.rows), Take(data.rows_of(len(data.classes) - 1)))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.sampler_tags.y_kind = "quantities"
        return tags


@pytest.mark.parametrize("sampler", [EveryFifth(), RarestLabelTwice(), LargestTwice()], ids=repr)
def test_each_passes_the_checks(sampler):
    assert "sparse input" in check_sampler(sampler)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(EveryFifth(), LogisticRegression()),
        ResampledClassifier(EveryFifth(), LogisticRegression()),
        ResampledClassifier(GroupedSampler(EveryFifth(), 0), LogisticRegression()),
        BalancedBaggingClassifier(LogisticRegression(), 3, sampler=EveryFifth(), random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_its_weights_reach_the_learner(model):
    X, y = overlapping(3000, (0.94,))
    X[:, 0] = np.arange(3000) // 1000
    assert model.fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


def test_its_weights_end_each_batch():
    X, y = overlapping()
    for _, labels, weights in EveryFifth().plan(X, y).batches(X, 20, shuffle=True):
        assert_array_equal(weights, np.where(labels == 0, 5, 1))


@pytest.mark.parametrize("fault", [np.nan, -1.0, "random"])
def test_the_checks_notice_wrong_weights(fault):
    class Faulty(BaseSampler):
        def choose(self, data, targets):
            factor = np.random.default_rng().random() if fault == "random" else fault
            return data.recipe(Take(data.rows), weights=data.xp.ones(len(data)) * factor)

    with pytest.raises((AssertionError, ValueError), match="weight"):
        check_sampler(Faulty())


def test_the_label_sampler(backend):
    X, y = tagged()
    assert_array_equal(resample(RarestLabelTwice(), X, y, backend)[1], np.r_[y, y[y[:, 5] == 1]])


def test_the_regression_sampler(backend):
    X, y = heavy_tailed()
    is_large = y > np.quantile(y, 0.9)
    assert_array_equal(resample(LargestTwice(), X, y, backend)[1], np.r_[y, y[is_large]])
    model = ResampledRegressor(LargestTwice(), Ridge()).fit(X, y)
    assert model.predict(X) == pytest.approx(Ridge().fit(X, y, 1 + is_large).predict(X))
