"""cuML and XGBoost beside device data."""

import logging
import pickle
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

import gpuimb
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import device_of, to_host
from gpuimb._interop.estimators import as_array, library_of, reads_device
from gpuimb.backend.choice import backend_on
from gpuimb.backend.cuda import cuml_adapter
from gpuimb.compose import ResampledClassifier, to_sklearn
from gpuimb.model_selection import InstanceHardnessCV, compare_samplers
from gpuimb.neighbors import kneighbors
from gpuimb.pipeline import make_pipeline
from tests.cases import counts_may_miss, overlapping, resample
from tests.definitions import neighbours
from tests.model_cases import WITH_A_LEARNER, ensemble_named

pytestmark = counts_may_miss

X, y = overlapping(200, dtype=np.float32)

WITH_A_DEFAULT_MODEL = [
    over.KMeansSMOTE(cluster_balance_threshold=0.05, random_state=0),
    over.SVMSMOTE(random_state=0),
    under.ClusterCentroids(random_state=0),
    under.InstanceHardnessThreshold(cv=2, random_state=0),
]
every_default_model = pytest.mark.parametrize(
    "sampler", WITH_A_DEFAULT_MODEL, ids=lambda sampler: type(sampler).__name__
)


def need_forest_weights(cuml):
    if cuml.__version__ < "26.08":
        pytest.skip("before 26.8, cuML's forest takes no weights")


def forest(cuml, **parameters):
    return cuml.RandomForestClassifier(n_estimators=3, max_depth=3, random_state=0, **parameters)


def searching(**grid):
    grid = {"n_estimators": [3]} | {name: [value] for name, value in grid.items()}
    return ensemble_named("wksmote", sampler=over.SMOTE(), param_grid=grid)


@pytest.mark.parametrize("name", [*WITH_A_LEARNER, "wksmote"])
def test_a_cuml_members_class_weight_names_labels(gpu, cuml, name):
    need_forest_weights(cuml)

    def table(first, weights):
        model = searching(class_weight=weights)
        if name != "wksmote":
            model = ensemble_named(name, estimator=forest(cuml, class_weight=weights))
        return to_host(model.fit(gpu(X), gpu(y + first)).predict_proba(gpu(X)))

    assert_allclose(table(1, {1: 3}), table(0, {0: 3}), atol=1e-6)


@pytest.mark.parametrize("user", ["SVMSMOTE", "InstanceHardnessThreshold", "InstanceHardnessCV"])
def test_an_inner_cuml_models_class_weight_names_labels(gpu, cuml, user):
    need_forest_weights(cuml)

    def rows(first, weights):
        model = forest(cuml, class_weight=weights)
        if user == "InstanceHardnessCV":
            return next(InstanceHardnessCV(model).split(gpu(X), gpu(y + first)))[1]
        sampler = under.InstanceHardnessThreshold(estimator=model, random_state=0)
        if user == "SVMSMOTE":
            sampler = over.SVMSMOTE(svm_estimator=cuml.SVC(class_weight=weights), random_state=0)
        return resample(sampler, X, y + first, gpu)[0]

    assert_array_equal(rows(1, {1: 9}), rows(0, {0: 9}))


@pytest.mark.parametrize("name", ["min_samples_leaf", "max_depth"])
def test_a_numpy_integer_in_the_grid_is_a_count(gpu, cuml, name):
    model, expected = (searching(**{name: n}).fit(gpu(X), gpu(y)) for n in (np.int64(4), 4))
    assert library_of(model.best_estimator_) == "cuml"
    assert model.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize(
    "grid", [{"max_samples": 50}, {"max_samples": None}, {"class_weight": "balanced_subsample"}]
)
def test_a_value_that_cuml_reads_otherwise_goes_to_scikit_learn(gpu, cuml, grid):
    assert library_of(searching(**grid).fit(gpu(X), gpu(y)).best_estimator_) == "sklearn"


@pytest.mark.parametrize("output_type", ["numpy", "pandas"])
def test_the_search_ignores_cumls_global_output_type(gpu, cuml, output_type):
    with gpuimb.config_context(engine="cuml"), cuml.using_output_type(output_type):
        assert_array_equal(to_host(kneighbors(gpu(X), 5)[1]), neighbours(X, 5))


@every_default_model
def test_samplers_ignore_cumls_global_output_type(gpu, cuml, sampler):
    expected = resample(clone(sampler), X, y, gpu)[0]
    with cuml.using_output_type("pandas"):
        assert_allclose(resample(clone(sampler), X, y, gpu)[0], expected, rtol=1e-4)


@pytest.mark.parametrize("frame", ["Series", "DataFrame"])
def test_row_numbers_in_a_frame_stay_exact(frame):
    frame = getattr(pytest.importorskip("pandas"), frame)
    rows = np.array([2**24 + 1, 3], np.int32)
    assert_array_equal(as_array(frame(rows)).ravel(), rows, strict=True)


def sparse_on_device():
    return import_module("cupyx.scipy.sparse").csr_matrix(sparse.csr_matrix(X))


@every_default_model
def test_default_models_take_sparse_device_rows(gpu, cuml, sampler, caplog):
    with caplog.at_level(logging.INFO, "gpuimb"):
        rows, labels = clone(sampler).fit_resample(sparse_on_device(), gpu(y))
    assert device_of(rows.data) == gpu.device
    assert to_host(labels).mean() > 1.5 * y.mean()
    assert ("Using cuML" in caplog.text) == isinstance(sampler, over.SVMSMOTE)


def test_a_users_dense_only_cuml_model_refuses_sparse_rows(gpu, cuml):
    with pytest.raises(ValueError, match="KMeans takes no sparse X"):
        under.ClusterCentroids(estimator=cuml.KMeans()).fit_resample(sparse_on_device(), gpu(y))


def test_auto_keeps_cuml_to_the_first_gpu(gpu, cuml):
    def kmeans(device):
        return backend_on(device).model("kmeans", random_state=0)

    assert library_of(kmeans(0)) == "cuml"
    assert library_of(kmeans(1)) == "sklearn"
    with gpuimb.config_context(engine="cuml"):
        assert library_of(kmeans(1)) == "cuml"


def test_an_inner_pipeline_with_a_host_step_gets_host_rows(gpu):
    inner = make_pipeline(under.RandomUnderSampler(), LogisticRegression())
    sampler = under.InstanceHardnessThreshold(estimator=inner, random_state=0)
    assert_array_equal(resample(sampler, X, y, gpu)[0], resample(sampler, X, y)[0])


@pytest.mark.parametrize(
    ("device", "expected"), [(None, False), ("cpu", False), ("cuda", True), ("cuda:1", True)]
)
def test_xgboost_reads_the_device_only_if_it_runs_there(device, expected):
    assert reads_device(pytest.importorskip("xgboost").XGBClassifier(device=device)) == expected


@pytest.mark.parametrize("name", ["bagging", "rusboost"])
def test_a_host_xgboost_gets_host_rows_and_codes(gpu, name):
    learner = pytest.importorskip("xgboost").XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1)
    model = ensemble_named(name, estimator=learner)
    table = clone(model).fit(gpu(X), gpu(y + 3)).predict_proba(gpu(X))
    assert_allclose(to_host(table), model.fit(X, y).predict_proba(X), atol=1e-6)


WORDS = np.array(["legit", "fraud"])[y]


@pytest.mark.parametrize("kind", ["LogisticRegression", "RandomForestClassifier", "SVC"])
def test_a_cuml_learner_takes_text_labels(gpu, cuml, kind):
    learner = forest(cuml) if "Forest" in kind else getattr(cuml, kind)()
    model = ResampledClassifier(over.SMOTE(random_state=0), learner)
    expected = to_host(as_array(clone(model).fit(gpu(X), gpu(1 - y)).predict(gpu(X))))
    assert_array_equal(model.fit(gpu(X), WORDS).predict(gpu(X)) == "legit", expected)


@pytest.mark.parametrize("learner", ["cuML", "ensemble"])
def test_thresholds_are_tuned_for_a_learner_that_reads_the_device(gpu, cuml, learner):
    learner = cuml.LogisticRegression() if learner == "cuML" else ensemble_named("forest")
    result = compare_samplers("auto", learner, gpu(X), WORDS, cv=2)
    assert not result.failures
    assert (result.mean("roc_auc") > 0.6).all()
    assert np.isfinite(result.thresholds).all()


def test_a_forest_that_cuml_fitted_pickles_and_ships_without_it(gpu, cuml):
    model = searching().fit(gpu(X), WORDS)
    stored, table = pickle.dumps(model), to_host(model.predict_proba(gpu(X)))
    assert (b"cuml" in stored, library_of(model.best_estimator_)) == (False, "cuml")
    for twin in pickle.loads(stored), to_sklearn(model):
        assert_allclose(twin.predict_proba(X), table, atol=1e-6)
        assert_array_equal(twin.predict(X), model.classes_[table.argmax(axis=1)])


def test_a_default_model_is_cumls_for_sparse_rows_only_where_that_takes_them(gpu, cuml):
    for job in "kmeans", "minibatch_kmeans", "svm", "forest":
        model = backend_on(0).model(job, random_state=0)
        takes = get_tags(model).input_tags.sparse
        assert cuml_adapter.supplies(job, "auto", 0, sparse=True) == takes
        assert "handle" not in model.get_params()  # or "auto" need not keep cuML to the first GPU
