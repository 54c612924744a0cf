"""Beyond input, output and per-row bookkeeping, memory stays within `working_memory`."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpuimb
from cpu_fallback.indexes.copies import without_later_copies
from cpu_fallback.request import Kind, Request, Rows
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import spans
from gpuimb.backend.search import Search
from gpuimb.compose import TableSampler
from tests.cases import SAMPLERS, counts_may_miss, overlapping, sampler_named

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


@pytest.mark.parametrize(
    "sampler",
    [over.SafeLevelSMOTE(1500), over.GeometricSMOTE(1500), under.NearMiss(n_neighbors=1500)],
    ids=repr,
)
def test_thousands_of_neighbours_are_not_all_held_at_once(sampler):
    X, y = np.random.default_rng(0).standard_normal((9000, 3)), np.arange(9000) < 3000
    assert peak_of(lambda: sampler.plan(X, y)) < 36 * MIB  # the lists alone take 69


@pytest.mark.parametrize("name", ["SafeLevelSMOTE", "GeometricSMOTE"])
def test_rounds_change_no_row(name, monkeypatch):
    X, y = overlapping(600, (0.85,))
    X[:, 0] = np.rint(X[:, 0])
    sampler = TableSampler(sampler_named(name), categorical=[0])
    whole = sampler.fit_resample(X, y)[0]
    monkeypatch.setattr(Search, "in_rounds", lambda self, rows, *_: spans(len(rows), 7))
    assert np.array_equal(sampler.fit_resample(X, y)[0], whole)


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "TomekLinks", "NearMiss-2"])
def test_empty_sparse_columns_cost_nothing_and_change_nothing(name):
    narrow = sparse.random(400, 3000, 0.004, "csr", random_state=np.random.default_rng(0))
    wide = sparse.csr_matrix((narrow.data, narrow.indices * 5000, narrow.indptr), (400, 2**24))
    y = np.arange(400) % 9 == 0
    assert peak_of(lambda: sampler_named(name).fit_resample(wide, y)) < 4 * MIB
    new, expected = (sampler_named(name).fit_resample(X, y)[0] for X in (wide, narrow))
    assert np.array_equal(new.data, expected.data)
    assert np.array_equal(new.indices, expected.indices * 5000)


def test_zeros_of_either_sign_are_copies_of_one_row():
    X = np.random.default_rng(0).standard_normal((5000, 16)) * (np.arange(5000) < 1000)[:, None]
    rows = Rows.of(X, np.arange(5000))
    assert len(without_later_copies(Request(Kind.NEAREST, 3, None, rows, rows, None)).ids) == 1004
