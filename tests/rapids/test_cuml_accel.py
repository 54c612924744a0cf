"""Under the real cuml.accel, which must be on before scikit-learn's estimators are imported."""
# ruff: noqa: E402

import cuml.accel

cuml.accel.install(disable_uvm=True)  # managed memory needs a real driver

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import gpuimb
from gpuimb import compose, over_sampling, under_sampling
from gpuimb.pipeline import make_pipeline
from tests import simulator
from tests.cases import counts_may_miss, every_sampler, overlapping, sampler_named, tied
from tests.model_cases import ensemble_named

pytestmark = counts_may_miss
X, y = overlapping(200, dtype=np.float32)
SMOTE, LOGISTIC = over_sampling.SMOTE(random_state=0), LogisticRegression()
FOREST = RandomForestClassifier(5, max_depth=4, random_state=0)
MODELS = {
    "plain": LOGISTIC,
    "pipeline": make_pipeline(SMOTE, FOREST),
    "corrected": compose.ResampledClassifier(SMOTE, LOGISTIC, correct_prior=True),
    "corrected forest": compose.ResampledClassifier(SMOTE, FOREST, correct_prior=True),
    "adjusted": compose.PriorAdjustedClassifier(LOGISTIC),
    "pooled": ensemble_named("easy-pooled", estimator=LOGISTIC),
    "bagging": ensemble_named("bagging", estimator=LOGISTIC),
    "forest": ensemble_named("forest"),
    "wksmote": ensemble_named("wksmote"),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_export_has_no_proxy_and_leaves_the_model_as_it_was(name):
    assert cuml.accel.is_proxy(LOGISTIC)
    model = clone(MODELS[name]).fit(X, y)
    expected, plain = model.predict_proba(X), compose.to_sklearn(model)
    assert b"cuml" not in pickle.dumps(plain)
    assert_allclose(plain.predict_proba(X), expected, atol=1e-5)
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def launches_of(estimator):
    before = simulator.counts()
    with gpuimb.config_context(backend="cpu"):
        getattr(estimator, "fit_resample", estimator.fit)(X, y)
    return {name: count - before[name] for name, count in simulator.counts().items()}


@every_sampler
def test_backend_cpu_keeps_default_models_off_the_gpu(name):
    sampler = sampler_named(name)
    sampler.set_params(
        **{n: None for n in ("estimator", "kmeans_estimator") if hasattr(sampler, n)}
    )
    assert not any(launches_of(sampler).values())


def test_a_users_own_proxy_runs_on_the_gpu():
    assert launches_of(under_sampling.InstanceHardnessThreshold(estimator=LOGISTIC))["uploaded"]
    assert not any(launches_of(MODELS["wksmote"]).values())


def test_a_proxy_for_plain_neighbours_still_gets_the_exact_search():
    by_object = clone(SMOTE).set_params(k_neighbors=NearestNeighbors(n_neighbors=6))
    assert_array_equal(by_object.fit_resample(*tied())[0], SMOTE.fit_resample(*tied())[0])
