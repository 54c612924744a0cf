"""Our samplers under imbalanced-learn's own checks, and inside its estimators."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from tests.cases import SAMPLERS, SHARED, counts_may_miss, overlapping, peer_of, sampler_named

checks = pytest.importorskip("imblearn.utils.estimator_checks")
pytestmark = counts_may_miss

# Without this the checks would not know what to expect, and a sampler that did nothing would pass.
checks.BaseOverSampler.register(over.base.BaseOverSampler)
checks.BaseUnderSampler.register(under.base.BaseUnderSampler)
checks.BaseCleaningSampler.register(under.base.BaseCleaningSampler)


def checked(name):
    sampler = sampler_named(name)
    if name == "ClusterCentroids":  # the checks want the same rows from sparse input
        sampler.set_params(voting="soft")
    if name == "KMeansSMOTE":
        sampler.set_params(ensure_counts=True)
    if name == "InstanceHardnessThreshold":
        sampler.set_params(cv=2)
    return sampler


# NearMiss-3's shortlist can fall short of the counts that the checks want, as the peer's does.
@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "NearMiss-3"])
def test_estimator_checks(name):
    for sampler, check in checks.estimator_checks_generator(checked(name)):
        if check.func.__name__ == "check_samplers_one_label":  # it reads the wording
            with pytest.raises(ValueError, match="only one class"):
                sampler.fit_resample(np.zeros((9, 2)), np.ones(9))
            continue
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            check(sampler)


@pytest.mark.parametrize(
    "sampler", [*map(SAMPLERS.get, SHARED), over.SMOTEN(), over.SMOTENC([0])], ids=repr
)
def test_parameters_and_defaults_are_the_peers(sampler):
    ours = inspect.signature(type(sampler)).parameters
    for name, theirs in inspect.signature(type(peer_of(sampler))).parameters.items():
        assert (ours[name].kind, ours[name].default) == (theirs.kind, theirs.default)


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler", "TomekLinks", "SMOTEENN"])
def test_inside_the_peers_pipeline_and_bagging(name):
    from imblearn.ensemble import BalancedBaggingClassifier
    from imblearn.pipeline import make_pipeline

    X, y = overlapping()
    for build in [
        lambda sampler: make_pipeline(sampler, LogisticRegression()),
        lambda sampler: BalancedBaggingClassifier(sampler=sampler, bootstrap=False, random_state=0),
    ]:
        ours, theirs = (
            clone(build(s)).fit(X, y) for s in (sampler_named(name), peer_of(sampler_named(name)))
        )
        assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


def test_a_users_subclass_gets_the_strategy_and_its_containers_back(backend):
    class Head(under.base.BaseUnderSampler):
        def _fit_resample(self, X, y):
            keep = (y == 1) | ((y == 0).cumsum() <= self.sampling_strategy_[0])
            return X[keep], y[keep]

    X, y = overlapping()
    X_new, y_new = Head(sampling_strategy=0.5).fit_resample(backend(X), y.tolist())
    assert type(X_new) is type(backend(X))
    assert y_new.count(0) == 2 * y_new.count(1) == 2 * y.sum()


def test_a_subclass_can_wrap_a_built_in_sampler():
    class Doubled(over.SMOTE):
        def _fit_resample(self, X, y):
            X_new, y_new = super()._fit_resample(X, y)
            return 2 * X_new, y_new

    X, y = overlapping()
    expected = 2 * sampler_named("SMOTE").fit_resample(X, y)[0]
    assert_array_equal(Doubled(random_state=0).fit_resample(X, y)[0], expected)
