"""The second promise: the same seed gives imbalanced-learn's rows, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.svm import SVC

from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from tests.cases import (
    SAMPLERS,
    SHARED,
    counts_may_miss,
    overlapping,
    peer_of,
    resample,
    sampler_named,
)

pytest.importorskip("imblearn")
pd = pytest.importorskip("pandas")
pytestmark = [counts_may_miss, pytest.mark.filterwarnings("ignore:::imblearn")]

LAST_BIT_MAY_DIFFER = "BorderlineSMOTE-2", "ClusterCentroids"


def assert_same_rows(sampler, X, y, place=np.asarray, *, exactly=True):
    if isinstance(sampler, under.CondensedNearestNeighbour):
        # The peer mixes up row numbers unless the class that it condenses comes first.
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
        sampler.set_params(sampling_strategy=[0])
    peer = peer_of(sampler)
    (X_ours, y_ours), (X_peer, y_peer) = resample(sampler, X, y, place), peer.fit_resample(X, y)
    if sparse.issparse(X):
        X_ours, X_peer = X_ours.toarray(), X_peer.toarray()
    assert_array_equal(y_ours, y_peer)
    assert_allclose(X_ours, X_peer.astype(X.dtype), rtol=0, atol=0 if exactly else 1e-6)
    assert sampler.sampling_strategy_ == peer.sampling_strategy_
    if hasattr(peer, "sample_indices_"):
        assert_array_equal(X[sampler.sample_indices_].shape, X_ours.shape)
        if not isinstance(sampler, under.RepeatedEditedNearestNeighbours):
            assert_array_equal(sampler.sample_indices_, peer.sample_indices_)
    assert not {name for name in vars(peer) if name.endswith("_")} - set(dir(sampler))
    assert getattr(sampler, "n_iter_", None) == getattr(peer, "n_iter_", None)


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.parametrize(
    ("seed", "dtype", "weights"),
    [(0, np.float32, (0.8,)), (1, np.float64, (0.55, 0.15)), (2, np.float32, (0.4, 0.12, 0.3))],
)
def test_same_rows(backend, name, seed, dtype, weights):
    X, y = overlapping(240, weights, seed, dtype)
    exactly = name not in LAST_BIT_MAY_DIFFER
    assert_same_rows(sampler_named(name, seed), X, y, backend, exactly=exactly)


@pytest.mark.parametrize("name", [name for name in SHARED if "Centroids" not in name])
def test_same_rows_through_the_compiled_paths(name):
    X, y = overlapping(900 if "Condensed" in name else 5000, (0.55, 0.15), 3, width=12)
    assert_same_rows(sampler_named(name), X, y, exactly=name not in LAST_BIT_MAY_DIFFER)


@pytest.mark.parametrize("name", [n for n in SHARED if hasattr(SAMPLERS[n], "random_state")])
def test_one_stream_runs_on_with_a_random_state_object(name):
    sampler = sampler_named(name, np.random.RandomState(5))
    assert_same_rows(
        sampler, *overlapping(240, (0.55, 0.15)), exactly=name not in LAST_BIT_MAY_DIFFER
    )


@pytest.mark.parametrize(
    "sampler",
    [
        over.KMeansSMOTE(random_state=0, cluster_balance_threshold=0.1),
        over.KMeansSMOTE(random_state=0, kmeans_estimator=1, density_exponent=2),
        under.ClusterCentroids(random_state=0),
        under.ClusterCentroids(random_state=0, voting="hard"),
        under.InstanceHardnessThreshold(random_state=0, cv=2),
    ],
    ids=repr,
)
def test_default_models_are_the_peers(sampler):
    assert_same_rows(clone(sampler), *overlapping(240, (0.55, 0.15)), exactly=False)


MANHATTAN = NearestNeighbors(n_neighbors=4, metric="manhattan")


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("SMOTE", {"k_neighbors": MANHATTAN}),
        ("SMOTE", {"k_neighbors": NearestNeighbors(n_neighbors=3)}),
        ("ADASYN", {"n_neighbors": MANHATTAN}),
        ("BorderlineSMOTE-1", {"k_neighbors": 2, "m_neighbors": MANHATTAN}),
        ("SVMSMOTE", {"svm_estimator": SVC(C=3, class_weight={1: 2}), "out_step": 0.2}),
        ("RandomUnderSampler", {"replacement": True}),
        ("RandomOverSampler", {"shrinkage": {1: 0.1, 2: 2}}),
        ("NearMiss-1", {"n_neighbors": MANHATTAN}),
        ("NearMiss-2", {"n_neighbors": MANHATTAN}),
        ("NearMiss-3", {"n_neighbors": 2, "n_neighbors_ver3": MANHATTAN}),
        ("EditedNearestNeighbours", {"n_neighbors": MANHATTAN}),
        ("EditedNearestNeighbours", {"n_neighbors": 4, "kind_sel": "mode"}),
        ("RepeatedEditedNearestNeighbours", {"kind_sel": "mode", "max_iter": 2}),
        ("AllKNN", {"n_neighbors": 5, "allow_minority": True}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "threshold_cleaning": 2.5}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": MANHATTAN}),
        ("OneSidedSelection", {"n_neighbors": 2, "n_seeds_S": 30}),
        ("OneSidedSelection", {"n_neighbors": KNeighborsClassifier(1, p=1), "n_seeds_S": 9}),
        ("CondensedNearestNeighbour", {"n_neighbors": 3, "n_seeds_S": 4}),
        ("CondensedNearestNeighbour", {"n_neighbors": KNeighborsClassifier(1, p=1)}),
    ],
)
def test_other_parameters_and_users_objects(backend, name, parameters):
    assert_same_rows(sampler_named(name, **parameters), *overlapping(200, (0.55, 0.15)), backend)


COMMON = ["all", "not minority", "not majority"]


@pytest.mark.parametrize(
    ("name", "strategy"),
    [("SMOTE", s) for s in [*COMMON, "minority", {1: 90, 2: 70}, lambda y: {2: len(y)}]]
    + [("NearMiss-1", s) for s in [*COMMON, "majority", {0: 50, 1: 9}, lambda y: {0: 3}]]
    + [(name, s) for name in ("AllKNN", "TomekLinks") for s in [*COMMON, "majority", [0, 1]]]
    + [("OneSidedSelection", "all"), ("SMOTEENN", "minority")],
)
def test_every_strategy_form(name, strategy):
    assert_same_rows(
        sampler_named(name, sampling_strategy=strategy), *overlapping(200, (0.55, 0.15))
    )


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler"])
@pytest.mark.parametrize("ratio", [0.3, 0.55, 0.7, 1.0])
def test_ratios_round_alike(name, ratio):
    assert_same_rows(sampler_named(name, sampling_strategy=ratio), *overlapping(201))


# The peer's Borderline-2 crashes on sparse input.
@pytest.mark.parametrize("name", [name for name in SHARED if name != "BorderlineSMOTE-2"])
@pytest.mark.parametrize("width", [6, 200])
def test_sparse_input(name, width):
    X, y = overlapping(200, width=6)
    X = sparse.csr_matrix(np.c_[X * (np.abs(X) > [0, 0, 0, 1, 1, 1]), np.zeros((200, width - 6))])
    sampler = sampler_named(name)
    if name == "ClusterCentroids":  # few, since a cluster of two rows has no nearest row
        sampler.set_params(sampling_strategy={0: 5})
    assert_same_rows(sampler, X, y, lambda value: value, exactly=False)


@pytest.mark.parametrize("seed", [0, 1, "stream"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_smotenc(backend, seed, dtype):
    X, y = overlapping(240, (0.55, 0.15), dtype=dtype)
    X[:, [1, 4]] = np.rint(X[:, [1, 4]])
    seed = np.random.RandomState(0) if seed == "stream" else seed
    assert_same_rows(over.SMOTENC([4, 1], random_state=seed), X, y, backend)


def test_smotenc_with_a_users_neighbours():
    X, y = overlapping(240)
    X[:, 1] = np.rint(X[:, 1])
    ball = NearestNeighbors(n_neighbors=4, metric="cosine")
    assert_same_rows(over.SMOTENC([1], k_neighbors=ball, random_state=0), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_smoten(backend, n_classes):
    rng = np.random.RandomState(0)
    X, y = rng.randint(7, size=(400, 9)), np.minimum(rng.randint(6, size=400), n_classes - 1)
    assert_same_rows(over.SMOTEN(random_state=0), X, y, backend)


@pytest.mark.parametrize("width", [15, 16])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_near_miss_orders_nearly_equal_scores_alike(backend, width, dtype):
    X, y = np.random.RandomState(0).randn(400, width).astype(dtype), np.arange(400) < 20
    X[y, 0] += 1e5  # the scores then differ in their last few float32 bits
    assert_same_rows(under.NearMiss(sampling_strategy={False: 300}), X, y, backend)


@pytest.mark.parametrize("name", [*SHARED, "SMOTENC", "SMOTEN"])
@pytest.mark.parametrize("form", ["array", "series", "frame"])
def test_the_whole_output_is_the_peers(name, form):
    X, y = overlapping(160)
    order = np.argsort(y, kind="stable")  # for CNN, as above
    index = pd.Index(np.random.RandomState(0).permutation(160) * 3, name="key")
    X = pd.DataFrame(X[order], index, list("abcde")).astype({"b": np.float32})
    y = pd.Series(y[order], index, np.int16, "label")
    y = {"array": y.to_numpy(), "series": y, "frame": y.to_frame()}[form]
    if name == "SMOTENC":
        X["e"] = pd.Categorical(np.where(X.e > 0, "up", "down"))
        sampler = over.SMOTENC(["e"], random_state=0)
    elif name == "SMOTEN":
        rows = np.random.RandomState(0).randint(7, size=(160, 9))
        X, sampler = pd.DataFrame(rows, index, list("abcdefghi")), over.SMOTEN(random_state=0)
    else:
        sampler = sampler_named(name)
    (X_ours, y_ours), (X_peer, y_peer) = (s.fit_resample(X, y) for s in (sampler, peer_of(sampler)))
    pd.testing.assert_frame_equal(X_ours, X_peer, atol=1e-6)
    assert type(y_ours) is type(y_peer)
    if form == "array":
        assert_array_equal(y_ours, y_peer, strict=True)
    else:
        pd.testing.assert_frame_equal(pd.DataFrame(y_ours), pd.DataFrame(y_peer))
