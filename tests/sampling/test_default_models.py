"""Our own k-means and the SVM's working set give what scikit-learn's full fits give."""

import pickle
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.svm import SVC

import gpuimb
from gpuimb._sampling import default_models
from gpuimb.over_sampling import SVMSMOTE, KMeansSMOTE
from gpuimb.under_sampling import ClusterCentroids
from tests.backend.test_memory import peak_of
from tests.cases import counts_may_miss, overlapping, peer_of, resample, tied
from tests.optional import Optional

pytestmark = counts_may_miss
da, pl = Optional("dask.array"), Optional("polars")
CLUSTERING = [
    ClusterCentroids(random_state=0),
    KMeansSMOTE(random_state=0, cluster_balance_threshold=0.01),
]
both = pytest.mark.parametrize("sampler", CLUSTERING, ids=lambda s: type(s).__name__)


@pytest.fixture(autouse=True)
def no_job_is_small(monkeypatch):
    monkeypatch.setattr(default_models, "FULL_FIT_ROWS", 0)


def centres_of(X, k, seed=0, place=np.asarray):
    sampler = ClusterCentroids(sampling_strategy={0: k}, random_state=seed)
    resample(sampler, np.r_[X, X[:1]], np.arange(len(X) + 1) // len(X), place)
    return sampler.estimator_


def test_k_means_is_scikit_learns(backend):
    X = overlapping(500)[0]
    ours, theirs = centres_of(X, 12, 0, backend), KMeans(12, random_state=0).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(X), theirs.labels_)
    assert_array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize(("width", "k"), [(5, 1), (5, 300), (9, 70), (40, 100), (200, 20)])
def test_for_any_shape_on_one_running_stream(width, k):
    X, streams = overlapping(6000, width=width)[0], [np.random.RandomState(k) for _ in range(2)]
    theirs = KMeans(k, random_state=streams[0]).fit(X)
    assert_allclose(
        centres_of(X, k, streams[1]).cluster_centers_, theirs.cluster_centers_, atol=1e-9
    )
    assert streams[0].rand() == streams[1].rand()


def test_in_float32_the_inertia_is_as_good():
    X = overlapping(6000, dtype=np.float32, width=12)[0]
    ours = centres_of(X, 150)
    assert ours.cluster_centers_.dtype == np.float32
    assert ours.inertia_ == pytest.approx(KMeans(150, random_state=0).fit(X).inertia_, rel=0.01)


def _awkward():
    X = overlapping(3000, dtype=np.float32, width=12)[0]
    yield "a lattice", tied(3000, levels=9)[0], 60
    yield "fewer distinct rows than centres", tied(3000, levels=2)[0], 20
    yield "outliers", X * np.where(np.arange(3000) % 500, 1, 1e18).astype(np.float32)[:, None], 40
    yield "an offset", X + np.float32(1e5), 40
    yield "tiny", X.astype(np.float64) * 1e-120, 40
    yield "more centres than are placed at once", X, 2500


@pytest.mark.parametrize(("X", "k"), [pytest.param(*c[1:], id=c[0]) for c in _awkward()])
@pytest.mark.filterwarnings("ignore:gpuimb's compiled kernels")
def test_the_kernels_give_what_the_plain_form_gives(X, k, monkeypatch):
    ours = centres_of(X, k)
    squared = ((X[:, None].astype(np.float64) - ours.cluster_centers_[None, :200]) ** 2).sum(axis=2)
    own = ((X.astype(np.float64) - ours.cluster_centers_[ours.labels_]) ** 2).sum(axis=1)
    assert (own <= squared.min(axis=1) * (1 + 1e-12)).all()
    monkeypatch.setattr("cpu_fallback.indexes.row_tree.WIDEST", 0)
    assert_array_equal(centres_of(X, k).cluster_centers_, ours.cluster_centers_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "k"), [(300, 8), (8000, 8), (8000, 400)])
def test_mini_batch_k_means_is_scikit_learns(dtype, n, k):
    X, y = overlapping(n, dtype=dtype)
    sampler = clone(CLUSTERING[1]).set_params(kmeans_estimator=k)
    sampler.plan(X, y)
    ours, theirs = sampler.kmeans_estimator_, MiniBatchKMeans(k, random_state=0).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.labels_)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_, 1e-4))


def test_quotas_round_as_the_peers_do_in_float32():
    pytest.importorskip("imblearn")
    X, y = overlapping(6000, (0.5,), dtype=np.float32, width=16)
    sampler = KMeansSMOTE(sampling_strategy={1: 2_000_000}, kmeans_estimator=3, random_state=0)
    sampler.set_params(cluster_balance_threshold=0.01)
    plan, rows = sampler.plan(X, y), peer_of(sampler).fit_resample(X, y)[0]
    assert np.array_equal(plan.apply(X), rows)


@both
def test_a_gpu_gives_the_cpus_rows(gpu, sampler):
    X, y = overlapping(400, (0.95,))
    ours = resample(clone(sampler), X, y, gpu)[0]
    with gpuimb.config_context(backend="cpu"):
        assert_allclose(ours, clone(sampler).fit_resample(X, y)[0], atol=1e-12)


@both
@pytest.mark.parametrize("kind", ["dask", "lazy"])
@pytest.mark.parametrize("full_fit_rows", [0, 20_000])
def test_streamed_rows_give_the_same(sampler, kind, full_fit_rows, monkeypatch):
    monkeypatch.setattr(default_models, "FULL_FIT_ROWS", full_fit_rows)
    X, y = overlapping(4000, (0.97,))
    streamed = da.from_array(X, (900, -1)) if kind == "dask" else pl.DataFrame(X).lazy()
    with gpuimb.config_context(working_memory=0.25):
        new = clone(sampler).fit_resample(streamed, y)[0]
    new = new.compute() if kind == "dask" else new.collect().to_numpy()
    assert_allclose(new, clone(sampler).fit_resample(X, y)[0], atol=1e-12)


@both
def test_a_memory_map_is_not_held_and_a_bar_shows_the_work(sampler, tmp_path, capsys):
    X, y = overlapping(30_000, (0.995,), width=200)
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    with gpuimb.config_context(progress=True):
        assert peak_of(lambda: clone(sampler).plan(X, y)) < X.nbytes / 2
    assert "clustering" in capsys.readouterr().err


def test_an_unknown_scikit_learn_is_followed_only_if_its_draws_are_ours(monkeypatch):
    follows, by_weight = default_models.follows_scikit_learn.__wrapped__, default_models._RELEASE
    monkeypatch.setattr(default_models, "_RELEASE", (9, 0))
    assert follows() == (by_weight >= (1, 9))
    monkeypatch.setattr("gpuimb.backend.kmeans.fits._PATIENCE", 2)
    assert not follows()


@pytest.mark.parametrize("weights", [(0.95,), (0.05,), (0.5, 0.04, 0.42), (0.55,)], ids=str)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_working_set_finds_the_full_fits_vectors(weights, form, monkeypatch):
    X, y = overlapping(3000, weights)
    X, labels = X + 2 * np.eye(5)[y], np.array(["b", "d", "a", "c"])[y]
    full, sizes, fit = SVC().fit(X, labels), [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: sizes.append(len(y)) or fit(self, X, y))
    (sampler := SVMSMOTE(random_state=0)).plan(form(X), labels)
    ours = sampler.svm_estimator_
    assert max(sizes) <= 1500
    assert ours.get_params() == SVC(random_state=0).get_params()
    assert_allclose(ours.decision_function(form(X)), full.decision_function(X), atol=0.02)
    assert_array_equal(sparse.csr_array(ours.support_vectors_).toarray(), X[ours.support_])
    in_doubt = full.support_[np.abs(full.dual_coef_).max(axis=0) < 0.1]
    assert not set(full.support_) - set(ours.support_) - set(in_doubt)
    assert len(ours.support_) <= 1.03 * len(full.support_)


@pytest.mark.parametrize("seed", [0, "stream"])
def test_svm_smote_gives_the_peers_rows(backend, seed):
    pytest.importorskip("imblearn")
    X, y = overlapping(2000, (0.96,))
    sampler = SVMSMOTE(random_state=np.random.RandomState(0) if seed == "stream" else seed)
    expected = peer_of(sampler).fit_resample(X, y)[0]
    assert_array_equal(resample(sampler, X, y, backend)[0], expected)


def test_the_default_forest_and_svm_are_intelexs_once_it_is_patched_in():
    if not find_spec("sklearnex"):
        pytest.skip("could not import 'sklearnex'")
    program = """
import numpy as np, sklearnex, warnings
from gpuimb import over_sampling, under_sampling
from gpuimb._sampling import default_models
from tests.cases import overlapping
warnings.simplefilter("ignore")
X, y = overlapping(2000, (0.96,))
default_models.FULL_FIT_ROWS = 0
(plain := over_sampling.SVMSMOTE()).plan(X, y)
sklearnex.patch_sklearn(verbose=False)
(svm := over_sampling.SVMSMOTE()).plan(X, y)
(forest := under_sampling.InstanceHardnessThreshold(cv=2)).plan(X, y)
rare = [{row for row in s.svm_estimator_.support_ if y[row]} for s in (plain, svm)]
print(*(type(m).__module__.split(".")[0] for m in (svm.svm_estimator_, forest.estimator_)))
print(rare[0] == rare[1])
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert said.stdout.split() == ["sklearnex", "sklearnex", "True"], said.stderr
