import pickle
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from gpuimb._core.arrays import device_of, to_host
from gpuimb.over_sampling import SMOTE
from tests.cases import overlapping
from tests.model_cases import WITH_A_LEARNER, ensemble_named, every_ensemble, rusboost_may_stop

pytestmark = rusboost_may_stop

X, y = overlapping(400, (0.9,), dtype=np.float32, width=6)


def rows_downloaded(gpu):
    return [shape[0] for shape in gpu.downloads if shape[1:] == X.shape[1:]]


@every_ensemble
def test_the_device_gives_the_hosts_answers_on_the_device(gpu, name):
    weights = np.linspace(1, 2, len(y))
    # WKMeans may round differently on another back end.
    parameters = {"sampler": SMOTE()} if name == "wksmote" else {}
    expected = ensemble_named(name, **parameters).fit(X, y + 3, weights)
    model = ensemble_named(name, **parameters).fit(gpu(X), gpu(y + 3), gpu(weights))
    table, labels = model.predict_proba(gpu(X)), model.predict(gpu(X))
    assert device_of(table) == device_of(labels) == gpu.device
    assert_allclose(to_host(table), expected.predict_proba(X), atol=1e-12)
    assert model.score(gpu(X), gpu(y + 3)) == expected.score(X, y + 3)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), to_host(labels))


@pytest.mark.parametrize("name", ["bagging", "forest", "rusboost", "self-paced"])
def test_only_drawn_rows_go_to_the_host(gpu, name):
    model = ensemble_named(name).fit(gpu(X), gpu(y))
    sizes = rows_downloaded(gpu)
    assert len(model.estimators_) <= len(sizes) <= model.n_estimators
    assert max(sizes) < 3 * y.sum()
    model.predict(gpu(X))
    assert rows_downloaded(gpu) == sizes


@pytest.mark.parametrize("name", ["easy", "cascade"])
def test_rows_stay_on_the_device_for_boosted_stumps(gpu, name):
    X, y = overlapping(1000, (0.7,), dtype=np.float32, width=6)  # enough rows for no cuts to tie
    ensemble_named(name).fit(gpu(X), gpu(y)).predict(gpu(X))
    assert not rows_downloaded(gpu)


@pytest.mark.parametrize("name", WITH_A_LEARNER)
def test_other_host_learners_work_on_device_rows(gpu, name):
    on_host, on_gpu = (
        ensemble_named(name, estimator=LogisticRegression()).fit(rows, y).predict_proba(rows)
        for rows in (X, gpu(X))
    )
    assert device_of(on_gpu) == gpu.device
    assert_allclose(to_host(on_gpu), on_host, atol=1e-6)


@pytest.mark.parametrize("name", [*WITH_A_LEARNER, "wksmote"])
def test_rows_stay_on_the_device_for_cuml(gpu, cuml, name):
    learner = cuml.LogisticRegression()
    parameters = {"sampler": SMOTE()} if name == "wksmote" else {"estimator": learner}
    words = np.array(["no", "yes"])[y]
    model = ensemble_named(name, **parameters).fit(gpu(X), words)
    assert (model.predict(gpu(X)) == words).mean() > 0.6
    assert not rows_downloaded(gpu)


def test_a_grid_that_cuml_lacks_goes_to_scikit_learn(gpu, cuml):
    grid = {"n_estimators": [2], "ccp_alpha": [0.01]}
    model = ensemble_named("wksmote", sampler=SMOTE(), param_grid=grid).fit(gpu(X), gpu(y))
    assert type(model.best_estimator_).__module__.startswith("sklearn")


def test_weights_go_to_scikit_learn_if_cuml_takes_none(gpu, cuml):
    model, weights = ensemble_named("wksmote", sampler=SMOTE()), np.ones(len(y))
    expected = "sklearn" if cuml.__version__ < "26.08" else "cuml"
    assert type(model.fit(gpu(X), y, weights).best_estimator_).__module__.startswith(expected)


def test_trees_send_gaps_the_same_way_on_the_device(gpu):
    gappy = np.where(np.random.RandomState(0).rand(*X.shape) < 0.2, np.nan, X.astype(float))
    model = ensemble_named("forest").fit(gpu(gappy), y)
    assert_allclose(to_host(model.predict_proba(gpu(gappy))), model.predict_proba(gappy))
    with pytest.raises(ValueError, match="missing values"):
        ensemble_named("easy").fit(gpu(gappy), y)


@pytest.mark.filterwarnings("ignore:.*out-of-bag")
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("bagging", {"max_features": 4, "sampler": SMOTE(), "n_jobs": 2}), ("forest", {})],
)
def test_out_of_bag_scores_on_the_device(gpu, name, parameters):
    on_host, on_gpu = (
        ensemble_named(name, oob_score=True, bootstrap=True, **parameters).fit(rows, y)
        for rows in (X, gpu(X))
    )
    assert_allclose(on_gpu.oob_decision_function_, on_host.oob_decision_function_)


@pytest.mark.parametrize("name", ["easy", "cascade", "bagging", "forest", "rusboost", "self-paced"])
def test_sparse_device_rows(gpu, name):
    host = sparse.csr_matrix(X)
    rows = import_module("cupyx.scipy.sparse").csr_matrix(host)
    table = ensemble_named(name).fit(rows, y).predict_proba(rows)
    assert device_of(table) == gpu.device
    assert_allclose(to_host(table), ensemble_named(name).fit(host, y).predict_proba(host))


def test_other_columns_are_refused(gpu):
    with pytest.raises(ValueError, match="has 2 columns"):
        ensemble_named("forest").fit(gpu(X), y).predict(gpu(X[:, :2]))
