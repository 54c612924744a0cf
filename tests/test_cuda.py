"""What only the CUDA back end has: streaming, running out of memory, launches, and cuML."""

import gc
import logging
import pickle
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuimb
from benchmarks.tuning import TUNINGS
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import to_host
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import CudaIndex
from gpuimb.exceptions import BackendError
from gpuimb.neighbors import kneighbors
from tests import simulator
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named, tied
from tests.definitions import neighbours
from tests.optional import Optional
from tests.test_search import DATA

pytestmark = counts_may_miss
cupy = Optional("cupy")


def on_cpu(sampler, X, y):
    with gpuimb.config_context(backend="cpu"):
        return sampler.fit_resample(X, y)[0]


@every_sampler
def test_host_input_is_streamed_in_tiles_and_comes_back_on_the_host(gpu, name):
    X, y = overlapping(200)
    with gpuimb.config_context(working_memory=0.02):
        new = sampler_named(name).fit_resample(X, y)[0]
    assert_array_equal(new, on_cpu(sampler_named(name), X, y), strict=True)


@contextmanager
def memory_limit(n_bytes):
    """Beyond what is held now."""
    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + n_bytes)
    try:
        yield
    finally:
        pool.set_limit(0)


def test_tiles_shrink_when_memory_runs_out_and_the_process_stays_usable(gpu, caplog):
    X = overlapping(600, width=200)[0]
    with gpuimb.config_context(working_memory=16), caplog.at_level(logging.INFO, "gpuimb"):
        with memory_limit(2**15), pytest.raises(MemoryError, match=r"needs .* MiB.*batches"):
            kneighbors(X[:100], 3)
        caplog.clear()
        with memory_limit(2**20):
            assert_array_equal(kneighbors(X, 3, queries=X[:9])[1][:, 1:], neighbours(X, 2)[:9])
    assert "retrying" in caplog.text


def test_an_output_too_large_for_the_device_can_be_streamed(gpu):
    X, y = overlapping(200, width=100)
    given, sampler = gpu(X), sampler_named("SMOTE", sampling_strategy={1: 4000})
    with memory_limit(2**21):
        with pytest.raises(MemoryError, match=r"needs .*MiB.*batches"):
            sampler.fit_resample(given, y)
        batches = [to_host(rows) for rows, _ in sampler.plan(given, y).batches(given, 500)]
    assert_array_equal(np.concatenate(batches), on_cpu(sampler, X, y))


@every_sampler
def test_no_work_is_launched_row_by_row(simulated, name):
    launches = [simulator.counts()["launches"]]
    for n in 150, 600:
        resample(sampler_named(name), *overlapping(n), simulated)
        launches.append(simulator.counts()["launches"])
    assert np.diff(launches)[1] <= 3 * np.diff(launches)[0]


@pytest.mark.parametrize("tuning", TUNINGS[1:], ids=str)
def test_every_tuning_is_exact(gpu, tuning, monkeypatch):
    monkeypatch.setattr(CudaBackend, "tuning", tuning)
    X = overlapping(530, width=19, dtype=np.float32)[0]
    assert_array_equal(to_host(kneighbors(gpu(X), 3)[1]), neighbours(X, 3))


@pytest.mark.parametrize("kind", ["gaussian", "offset", "sorted", "duplicates", "outliers"])
def test_the_filter_leaves_few_pairs_for_float64(gpu, kind, monkeypatch):
    rng, listed, refine = np.random.RandomState(0), [], CudaIndex.refine

    def counting(self, queries, found, candidates, *stage, **options):
        listed.append(float(candidates.sizes.mean()))
        refine(self, queries, found, candidates, *stage, **options)

    monkeypatch.setattr(CudaIndex, "refine", counting)
    X = DATA[kind](rng.randn(8000, 16), rng).astype(np.float32)
    X = X[np.abs(X).max(axis=1).argsort()] if kind == "outliers" else X
    kneighbors(gpu(X[:7780]), 5, queries=gpu(X[:7000:50]))
    assert 0 < sum(listed) < 120


@pytest.mark.parametrize("data", [tied(300), overlapping(300)], ids=["tied", "tie-free"])
@pytest.mark.parametrize("name", ["AllKNN", "TomekLinks"])
def test_counting_in_cells_first_changes_nothing(gpu, name, data, monkeypatch):
    monkeypatch.setattr("gpuimb.backend.cuda.cells.WORTHWHILE_PAIRS", 1)
    monkeypatch.setattr("gpuimb.backend.cuda.cells.N_CELLS", 5)
    sampler = sampler_named(name)
    assert_array_equal(resample(sampler, *data, gpu)[0], on_cpu(sampler, *data))


def test_auto_sends_host_input_to_the_gpu_only_when_it_pays(gpu, monkeypatch, caplog):
    X, y = overlapping()
    with gpuimb.config_context(backend="auto"), caplog.at_level(logging.INFO, "gpuimb"):
        over.SMOTE().fit_resample(X, y)
        over.SMOTE().fit_resample(gpu(X), y)
        monkeypatch.setattr("gpuimb.backend.choice.GPU_WORK", 1000)
        over.SMOTE().fit_resample(X, y)
    assert [message.split()[3] for message in caplog.messages] == ["cpu:", "cuda:0:", "cuda:0:"]
    assert "repays the copy" in caplog.messages[2]


DEFAULT_MODELS = {
    "KMeans": over.KMeansSMOTE(cluster_balance_threshold=0.05, ensure_counts=True, random_state=0),
    "SVC": over.SVMSMOTE(ensure_counts=True, random_state=np.random.RandomState(0)),
    "RandomForestClassifier": under.InstanceHardnessThreshold(cv=2, random_state=0),
    "KMeans ": under.ClusterCentroids(random_state=0),
}


def assert_balanced(sampler, place):
    sizes = np.bincount(resample(sampler, *overlapping(200, (0.55, 0.15)), place)[1])
    assert sizes.max() <= 1.2 * sizes.min()
    assert not any(name in pickle.dumps(sampler) for name in (b"cuml", b"cupy"))


@pytest.mark.parametrize("model", DEFAULT_MODELS)
def test_cuml_supplies_the_models(gpu, cuml, model, caplog):
    with caplog.at_level(logging.INFO, "gpuimb"):
        assert_balanced(DEFAULT_MODELS[model], gpu)
    assert f"Using cuML's {model.strip()}" in caplog.messages


@pytest.mark.parametrize("model", DEFAULT_MODELS)
def test_engine_cupy_never_touches_cuml(gpu, cuml, model, caplog):
    with gpuimb.config_context(engine="cupy"), caplog.at_level(logging.INFO, "gpuimb"):
        assert_balanced(DEFAULT_MODELS[model], gpu)
    assert "Using cuML" not in caplog.text


@pytest.mark.parametrize("kind", ["gaussian", "lattice", "offset", "two modes", "outliers"])
def test_cumls_candidates_are_ranked_exactly(gpu, cuml, kind, caplog):
    rng = np.random.RandomState(0)
    X = DATA[kind](rng.randn(300, 4), rng)
    with gpuimb.config_context(engine="cuml"), caplog.at_level(logging.INFO, "gpuimb"):
        assert_array_equal(to_host(kneighbors(gpu(X), 5)[1]), neighbours(X, 5))
    assert ("NearestNeighbors" in caplog.text) == (kind != "outliers")


def test_a_users_own_cuml_objects(gpu, cuml):
    X, y = overlapping()
    sampler = over.SMOTE(k_neighbors=cuml.NearestNeighbors(n_neighbors=6), random_state=0)
    assert_array_equal(resample(sampler, X, y, gpu)[0], on_cpu(sampler_named("SMOTE"), X, y))
    sampler = under.ClusterCentroids(estimator=cuml.KMeans(random_state=0))
    assert len(set(np.bincount(resample(sampler, X, y, gpu)[1]))) == 1


def test_engine_cuml_without_cuml(simulated):
    with gpuimb.config_context(engine="cuml"), pytest.raises(BackendError, match="not installed"):
        kneighbors(overlapping()[0], 2)
