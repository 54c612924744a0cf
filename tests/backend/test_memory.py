"""Beyond input, output and per-row bookkeeping, memory stays within `working_memory`."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpuimb
from gpuimb import over_sampling as over
from gpuimb.compose import TableSampler
from tests.cases import SAMPLERS, counts_may_miss, sampler_named

pytestmark = counts_may_miss
MIB = 2**20
FITS_A_MODEL = "SVMSMOTE", "KMeansSMOTE", "ClusterCentroids", "InstanceHardnessThreshold"


def peak_of(job):
    with gpuimb.config_context(backend="cpu", working_memory=2, n_threads=2):
        job()  # a first call allocates for its imports too
        tracemalloc.start()
        try:
            job()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """31 MiB on disk, of a dtype that the search has to convert."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("mapped") / "X.npy"
    X = np.lib.format.open_memmap(path, "w+", np.int32, (20_000, 400))
    X[:] = np.tile(rng.integers(100, size=(20_000, 4)), 100)
    return np.load(path, mmap_mode="r"), X[:, 0] + rng.integers(20, size=20_000) > 113


@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "TomekLinks", "NearMiss-2"])
def test_nothing_copies_or_converts_all_of_a_memory_mapped_x(mapped, name):
    X, y = mapped

    def stream():
        for _ in sampler_named(name).plan(X, y).batches(X, 50, shuffle=True):
            pass

    assert peak_of(stream) < X.nbytes / 3


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name not in FITS_A_MODEL])
def test_no_sampler_holds_a_table_of_pairs(name):
    rng, n = np.random.default_rng(0), 12_000
    X = rng.standard_normal((n, 3), np.float32)
    y = X[:, 0] + rng.normal(0, 0.2, n) > 0.5
    assert peak_of(lambda: sampler_named(name).plan(X, y)) < 16 * MIB  # as bytes, pairs take 29


@pytest.mark.parametrize("version", [1, 2])
def test_near_miss_holds_few_long_lists_at_once(version, monkeypatch):
    X, y = np.random.default_rng(0).standard_normal((12_000, 3)), np.arange(12_000) < 400
    sampler = sampler_named(f"NearMiss-{version}").set_params(n_neighbors=300)
    assert peak_of(lambda: sampler.plan(X, y)) < 20 * MIB  # all of them take 53
    in_rounds = sampler.sample_indices_
    monkeypatch.setattr("gpuimb.backend.search.questions._LISTED_IN_A_ROUND", 2**30)
    assert np.array_equal(sampler.plan(X, y).source, in_rounds)


def test_k_means_smote_holds_no_table_of_pairs():
    rng = np.random.default_rng(0)
    X = np.r_[
        rng.normal(0, 1, (9000, 2)), rng.normal(30, 1, (4000, 2)), rng.normal(60, 1, (4000, 2))
    ]
    sampler = over.KMeansSMOTE(kmeans_estimator=3, random_state=0)
    assert peak_of(lambda: sampler.plan(X, np.arange(len(X)) >= 9000)) < 40 * MIB  # not 122


@pytest.mark.parametrize(
    "sampler",
    [over.SMOTENC([1]), over.SMOTEN(), TableSampler(over.SMOTE(), categorical=[1])],
    ids=repr,
)
def test_a_category_costs_the_same_whatever_its_levels(sampler):
    rng, n = np.random.default_rng(0), 20_000
    X, y = np.c_[rng.integers(50, size=n), rng.integers(10_000, size=n)], rng.random(n) < 0.1
    assert peak_of(lambda: sampler.fit_resample(X, y)) < 12 * MIB


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "NearMiss-1", "CondensedNearestNeighbour"])
def test_sparse_input_is_never_made_dense(name):
    X = sparse.random(1000, 50_000, 2e-4, "csr", random_state=np.random.default_rng(0))  # 381 MiB
    assert peak_of(lambda: sampler_named(name).fit_resample(X, np.arange(1000) % 9 == 0)) < 30 * MIB
