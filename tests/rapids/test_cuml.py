"""What gpuimb and the stand-in assume of cuML, checked against cuML. No model is fitted."""

import inspect
import pickle
import runpy
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import cuml
import numpy as np
import pytest
from cuml.common.classification import process_class_weight
from cuml.ensemble.randomforest_common import compute_max_features
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuimb import ensemble
from gpuimb._core.rules import check_parameters
from gpuimb._interop import estimators
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.in_codes import in_codes
from gpuimb.backend.cuda import cuml_adapter
from gpuimb.ensemble._wksmote_forest import _GRID
from gpuimb.over_sampling import SMOTE, SVMSMOTE, KMeansSMOTE
from gpuimb.under_sampling import ClusterCentroids, InstanceHardnessThreshold

# By path, since nothing else of the simulator belongs beside the real stack.
STAND_IN = runpy.run_path(str(Path(__file__).parents[1] / "simulator" / "cuml.py"))
every_stand_in = pytest.mark.parametrize("fake", STAND_IN["MODELS"], ids=lambda c: c.__name__)
since_26_8 = pytest.mark.skipif(
    cuml.__version__ < "26.08", reason="the stand-in is of a later cuML"
)

JOBS = {
    "kmeans": ("KMeans", {}),
    "minibatch_kmeans": ("KMeans", {"n_clusters": 3}),
    "svm": ("SVC", {"gamma": "scale"}),
    "forest": ("RandomForestClassifier", {"n_estimators": 100}),
}


@pytest.fixture(autouse=True)
def no_stream(monkeypatch):
    """cuML enters a stream even for calls that launch nothing, and a stream needs a driver."""
    monkeypatch.setattr("cuml.internals.outputs.Stream", SimpleNamespace(ptds=nullcontext()))


def default(job):
    return cuml_adapter.model(job, random_state=np.random.RandomState(0), **JOBS[job][1])


def defaults_of(function):
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


@pytest.mark.parametrize("job", JOBS)
def test_a_default_model_and_its_twin(job):
    model = default(job)
    assert type(model) is getattr(cuml, JOBS[job][0])
    assert estimators.reads_device(model)
    assert estimators.needs_codes(model)
    twin = estimators.without_device_state(model, ())
    assert (estimators.library_of(twin), twin.random_state) == ("sklearn", model.random_state)
    assert b"cuml" not in pickle.dumps(twin)


@pytest.mark.parametrize("job", JOBS)
def test_cuml_is_chosen_for_sparse_rows_only_where_it_takes_them(job):
    assert cuml_adapter.supplies(job, "auto", 0, sparse=False)
    takes = get_tags(default(job)).input_tags.sparse
    assert cuml_adapter.supplies(job, "auto", 0, sparse=True) == takes


@since_26_8
@every_stand_in
def test_the_stand_in_has_the_real_parameters_and_tags(fake):
    real = getattr(cuml, fake.__name__)
    assert fake().get_params().items() <= real().get_params().items()
    ours, theirs = get_tags(fake()), get_tags(real())
    assert ours.estimator_type == theirs.estimator_type
    assert ours.input_tags.sparse == theirs.input_tags.sparse
    assert ours.input_tags.allow_nan == theirs.input_tags.allow_nan


@since_26_8
@every_stand_in
def test_the_stand_in_has_the_real_methods(fake):
    real = getattr(cuml, fake.__name__)
    for name in ("fit", "fit_predict", "predict", "predict_proba", "kneighbors"):
        assert hasattr(fake, name) == hasattr(real, name), name
        if hasattr(fake, name):
            ours, theirs = (list(defaults_of(getattr(kind, name))) for kind in (fake, real))
            assert ours == theirs[: len(ours)], name
    for name in ("cluster_centers_", "labels_", "support_"):
        assert hasattr(fake, name) == hasattr(real, name), name


@pytest.mark.parametrize("output_type", ["numpy", pytest.param("pandas", marks=since_26_8)])
def test_the_global_output_type_overrides_a_models_own(output_type):
    rows = np.array([2**24 + 1, 3], np.int32)
    real, fake = default("kmeans"), STAND_IN["KMeans"](output_type="cupy")
    real.labels_, fake._fitted = rows, SimpleNamespace(labels_=rows)
    with cuml.using_output_type(output_type), STAND_IN["using_output_type"](output_type):
        assert type(real.labels_) is type(fake.labels_)
        twin = estimators.without_device_state(real, ("labels_",))
        with cuml.using_output_type("cupy"):
            assert real._get_output_type() == "cupy"
    assert_array_equal(twin.labels_, rows, strict=True)


def test_the_search_can_ask_for_brute_force():
    assert cuml.NearestNeighbors(n_neighbors=3, algorithm="brute").metric == "euclidean"
    assert "euclidean" in cuml.neighbors.VALID_METRICS["brute"]


def test_the_forest_needs_python_numbers():
    grid = {"max_features": np.int64(2)}
    with pytest.raises(ValueError, match="to be an int"):
        compute_max_features(grid["max_features"], 4)
    assert compute_max_features(cuml_adapter.plain_numbers(grid)["max_features"], 4) == 0.5


def test_which_grids_the_forest_takes():
    forest = default("forest")
    assert cuml_adapter.forest_takes(forest, dict.fromkeys(_GRID, 1))
    assert not cuml_adapter.forest_takes(forest, {"ccp_alpha": 0.1})
    assert forest.max_depth is None
    with pytest.raises((ValueError, TypeError), match=r"class_weight must be|in <string>"):
        process_class_weight(np.arange(2), None, "balanced_subsample")


@pytest.mark.parametrize(
    "kind",
    [
        cuml.SVC,
        pytest.param(cuml.RandomForestClassifier, marks=since_26_8),
        cuml.LogisticRegression,
    ],
)
def test_a_member_is_cloned_recoded_and_weighted(kind):
    member = in_codes(kind(class_weight={1: 9}), np.array([1, 2]))
    assert member.class_weight == {0: 9}
    assert weight_keyword(member) == "sample_weight"


def test_a_member_is_seeded_with_a_python_int():
    seeded = estimators.seed_estimator(cuml.RandomForestClassifier(), np.random.RandomState(0))
    assert type(seeded.random_state) is int


@pytest.mark.parametrize(
    "owner",
    [
        SMOTE(k_neighbors=cuml.NearestNeighbors()),
        SVMSMOTE(svm_estimator=cuml.SVC()),
        KMeansSMOTE(kmeans_estimator=cuml.KMeans()),
        ClusterCentroids(estimator=cuml.KMeans()),
        InstanceHardnessThreshold(estimator=cuml.RandomForestClassifier()),
        ensemble.BalancedBaggingClassifier(cuml.RandomForestClassifier()),
        ensemble.EasyEnsembleClassifier(estimator=cuml.SVC()),
    ],
    ids=lambda owner: type(owner).__name__,
)
def test_cuml_objects_pass_as_parameters(owner):
    check_parameters(clone(owner))
    assert not get_tags(owner).input_tags.allow_nan


def test_no_model_takes_a_handle():
    """Once one does, "auto" need not keep cuML to the first GPU."""
    assert not any("handle" in default(job).get_params() for job in JOBS)
