import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpuimb import pipeline
from gpuimb._core.arrays import device_of, to_host
from gpuimb.compose import ResampledClassifier
from gpuimb.over_sampling import SMOTE, RandomOverSampler
from gpuimb.under_sampling import RandomUnderSampler
from tests.cases import overlapping
from tests.model_cases import Recorder, numbered
from tests.optional import Optional

peer_over = Optional("imblearn.over_sampling")

X, y = overlapping()


@pytest.mark.parametrize("sampler", [SMOTE, lambda **seed: peer_over.SMOTE(**seed)])
def test_it_resamples_then_fits_at_the_end_of_a_plain_pipeline(sampler):
    inner = ResampledClassifier(sampler(random_state=0), LogisticRegression())
    model = make_pipeline(StandardScaler(), inner).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    expected = LogisticRegression().fit(*SMOTE(random_state=0).fit_resample(scaled, y))
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(scaled))
    assert not hasattr(inner.estimator, "coef_")


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_other_per_row_values_follow_their_rows(routing):
    weights, inner = np.arange(len(y)) + 1.0, ResampledClassifier(RandomOverSampler(), Recorder())
    inner.fit(numbered(X), y, tags=-weights)
    assert_array_equal(inner.estimator_.tags_, -weights[inner.estimator_.rows_])
    with config_context(enable_metadata_routing=routing):
        key = "sample_weight" if routing else "resampledclassifier__sample_weight"
        inner = inner.set_fit_request(sample_weight=True) if routing else inner
        make_pipeline(inner).fit(numbered(X), y, **{key: weights})
    assert_array_equal(inner.estimator_.weights_, weights[inner.estimator_.rows_])


@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), RandomUnderSampler(random_state=0)])
@pytest.mark.parametrize("shares", [(0.98,), (0.9, 0.07)])
def test_the_corrected_prior_is_near_the_true_one(sampler, shares):
    X, y = overlapping(6000, shares)
    rates = np.bincount(y) / len(y)
    model = ResampledClassifier(sampler, LogisticRegression())
    assert model.fit(X, y).predict_proba(X).mean(axis=0)[-1] > 4 * rates[-1]
    table = model.set_params(correct_prior=True).fit(X, y).predict_proba(X)
    assert_allclose(table.mean(axis=0), rates, rtol=0.25)
    assert_array_equal(model.predict(X), table.argmax(axis=1))
    decisions = model.decision_function(X)
    assert_array_equal(model.predict(X), decisions.argmax(1) if len(rates) > 2 else decisions > 0)


def test_the_corrected_prior_is_the_weighted_one():
    model = ResampledClassifier(RandomOverSampler(), LogisticRegression(), correct_prior=True)
    model.fit(np.zeros((10, 1)), ["a"] * 9 + ["b"], [1] * 9 + [3])
    assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]], atol=1e-3)


def test_calibration_restores_a_forests_rate():
    X, y = overlapping(1200, (0.95,))
    inner = ResampledClassifier(SMOTE(random_state=0), RandomForestClassifier(10, random_state=0))
    model = CalibratedClassifierCV(inner, cv=2).fit(X[:600], y[:600])
    assert model.predict_proba(X[600:])[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_a_pipeline_of_samplers_is_a_sampler_but_one_that_transforms_is_not():
    chain = pipeline.make_pipeline(RandomOverSampler(sampling_strategy=0.5), RandomUnderSampler())
    model = ResampledClassifier(chain, Recorder()).fit(numbered(X), y, np.arange(len(y)))
    assert np.bincount(model.estimator_.y_).tolist() == [(y == 0).sum() // 2] * 2
    assert_array_equal(model.estimator_.weights_, model.estimator_.rows_)
    with pytest.raises(TypeError, match="'standardscaler' is no sampler"):
        model.set_params(sampler=pipeline.make_pipeline(StandardScaler(), SMOTE())).fit(X, y)


def test_a_correction_needs_probabilities():
    assert not hasattr(ResampledClassifier(SMOTE(), SVC()), "predict_proba")
    with pytest.raises(ValueError, match="SVC has no predict_proba"):
        ResampledClassifier(SMOTE(), SVC(), correct_prior=True).fit(X, y)


@pytest.mark.parametrize("correct_prior", [False, True])
@pytest.mark.parametrize("sampler", [SMOTE, lambda **seed: peer_over.RandomOverSampler(**seed)])
def test_device_rows_reach_a_host_estimator(gpu, sampler, correct_prior):
    weights = np.linspace(1, 2, len(y))
    model = ResampledClassifier(
        sampler(random_state=0), LogisticRegression(), correct_prior=correct_prior
    )
    expected = model.fit(X, y, weights).predict_proba(X), model.score(X, y)
    table = model.fit(gpu(X), gpu(y), gpu(weights)).predict_proba(gpu(X))
    assert device_of(table) == device_of(model.predict(gpu(X))) == gpu.device
    assert_allclose(to_host(table), expected[0])
    assert model.score(gpu(X), gpu(y)) == expected[1]


def test_device_rows_stay_there_for_cuml(gpu, cuml):
    forest = cuml.RandomForestClassifier(n_estimators=3)
    model = make_pipeline(ResampledClassifier(SMOTE(), forest, correct_prior=True))
    assert model.fit(gpu(X), gpu(y)).score(gpu(X), gpu(y)) > 0.8
    assert all(shape[1:] != (5,) for shape in gpu.downloads)
