"""What only the CUDA back end has: streaming, running out of memory, launches, and cuML."""

import gc
import json
import logging
import pickle
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuimb
from benchmarks import gpu_host, gpu_work
from benchmarks.tuning import TUNINGS
from gpuimb import over_sampling as over
from gpuimb import under_sampling as under
from gpuimb._core.arrays import move_sparse, to_host
from gpuimb.backend.cuda import self_check
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import CudaIndex, Tuning
from gpuimb.backend.cuda.launch import Kernel, Turns
from gpuimb.backend.cuda.layout import Placed
from gpuimb.backend.durations import Job, cpu_seconds, gpu_seconds
from gpuimb.backend.matrix import Dense
from gpuimb.backend.search import Search
from gpuimb.exceptions import BackendError
from gpuimb.multilabel import MLSMOTE
from gpuimb.neighbors import kneighbors
from tests import simulator
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named
from tests.definitions import neighbours
from tests.hard_rows import DATA
from tests.optional import Optional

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


def test_tiles_shrink_when_the_host_cannot_pin_them(gpu, monkeypatch, caplog):
    X, pin = overlapping(600, width=200)[0], cupy.cuda.alloc_pinned_memory

    def scarce(size):
        if size > 2**18:
            raise cupy.cuda.runtime.CUDARuntimeError(2)
        return pin(size)

    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", scarce)
    monkeypatch.setattr(CudaBackend, "resident", lambda backend, matrix: matrix)
    with gpuimb.config_context(working_memory=16), caplog.at_level(logging.INFO, "gpuimb"):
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


def work_of(gpu, X, queries, k=5, **tuning):
    """The pairs filtered on tensor cores, filtered in float32 and measured, for each query."""
    backend, rows = CudaBackend(0), gpu(np.arange(len(X)))
    backend.tuning = Tuning(**tuning)
    Search(backend, Dense(gpu(X.astype(np.float32)))).nearest(gpu(queries), rows, k)
    return backend.work.get() / len(queries)


@pytest.mark.parametrize(
    "kind", ["gaussian", "offset", "sorted", "duplicates", "outliers", "flags"]
)
def test_tensor_cores_leave_few_pairs_for_float64(gpu, kind):
    rng = np.random.RandomState(0)
    X = (rng.rand(8000, 32) < 0.5) if kind == "flags" else DATA[kind](rng.randn(8000, 16), rng)
    X = X[np.abs(X).max(axis=1).argsort()][:7780] if kind == "outliers" else X
    in_float16, in_float32, measured = work_of(gpu, X, np.arange(0, 7000, 50), ordered_from=0)
    assert (in_float16 > 250, in_float32, measured < 250) == (True, 0, True)


def test_boxes_skip_most_of_narrow_data(gpu):
    X = np.random.RandomState(0).randn(20_000, 3)
    in_float16, in_float32, _ = work_of(gpu, X, np.arange(0, 20_000, 3))
    assert in_float16 == 0
    assert in_float32 < 0.2 * len(X)


def test_a_far_query_is_given_up_and_spread_over_many_blocks(gpu, monkeypatch):
    X, walks, launch = np.random.RandomState(0).randn(9000, 12), [], Kernel.launch
    X[0] *= 1e25
    monkeypatch.setattr(
        Kernel, "launch", lambda *given: walks.append((given[0].file, given[1])) or launch(*given)
    )
    _, in_float32, _ = work_of(gpu, X, np.arange(100), region_bits=1)
    assert 9000 <= in_float32 * 100 < 10_000
    assert [grid for file, grid in walks if file == "float_filter"][-1] == (36, 1)


SLOW_JOBS = {
    "narrow": lambda rng: rng.randn(1500, 12),
    "wide": lambda rng: rng.randn(700, 70),
    "every pair ties": lambda rng: np.eye(400),
    "sparse": lambda rng: sparse.random(300, 200, 0.1, "csr", random_state=rng),
}


@pytest.mark.parametrize("name", SLOW_JOBS)
def test_on_a_slow_card_no_launch_outlasts_a_watchdog(simulated, name, monkeypatch):
    """The clock is set so that the job's longest launch would take four seconds."""
    X = SLOW_JOBS[name](np.random.RandomState(0))
    given = move_sparse(X, 0) if name == "sparse" else simulated(X)
    expected = neighbours(X.toarray() if name == "sparse" else X, 2)
    pace, longest = simulator.variable("pace"), simulator.variable("longest_launch")

    def longest_launch(nanoseconds_a_step):
        pace.value, longest.value = nanoseconds_a_step, 0
        try:
            assert_array_equal(to_host(kneighbors(given, 2)[1]), expected)
        finally:
            pace.value = 0
        return longest.value

    monkeypatch.setattr(CudaBackend, "tuning", Tuning(region_bits=0, patience=0, stage_bits=9))
    assert longest_launch(4 * 10**9 // longest_launch(1)) < 2e9


@pytest.mark.parametrize("kind_sel", ["all", "mode"])
@pytest.mark.parametrize("tied", [False, True])
def test_enn_looks_for_other_classes_only_within_reach_of_its_own(gpu, kind_sel, tied, monkeypatch):
    X, y = overlapping(2600, (0.5,))
    X, sampler = np.rint(4 * X) if tied else X, under.EditedNearestNeighbours(kind_sel=kind_sel)
    sampler.set_params(sampling_strategy="all")
    monkeypatch.setattr("gpuimb.backend.cuda.backend.NEARBY_ROWS", 128)
    monkeypatch.setattr("gpuimb.backend.cuda.index.NEARBY_ROWS", 128)
    monkeypatch.setattr(CudaBackend, "tuning", Tuning(ordered_from=0, region_bits=0))
    with mock.patch.object(
        CudaBackend, "search", autospec=True, side_effect=CudaBackend.search
    ) as asked:
        assert_array_equal(resample(sampler, X, y, gpu)[0], on_cpu(sampler, X, y))
    nearby, others, counted = (call.args[1] for call in asked.call_args_list[:3])
    assert (nearby.kind.name, bool((others.found.keys == np.inf).any())) == ("NEARBY", False)
    assert len(counted.queries.ids) < 0.8 * len(others.queries.ids)


def test_queries_meet_only_the_regions_that_they_reach(gpu):
    """A whole group of 64 must not go wherever any one of them has to."""
    X = np.random.RandomState(0).randn(20_000, 4)
    assert work_of(gpu, X, np.arange(0, 20_000, 50))[1] < 0.06 * len(X)


ON_WIDE_SPARSE_ROWS = {
    "SMOTE": over.SMOTE(random_state=0),
    "cosine": over.BorderlineSMOTE(random_state=0, metric="cosine"),
    "WKSMOTE": over.WKSMOTE(random_state=0, n_clusters=2),
    "ENN": under.EditedNearestNeighbours(),
    "TomekLinks": under.TomekLinks(),
    "NearMiss-2": under.NearMiss(version=2),
    "CNN": under.CondensedNearestNeighbour(random_state=0),
}


@pytest.mark.parametrize("whole", [False, True], ids=["floats", "ones"])
@pytest.mark.parametrize("name", ON_WIDE_SPARSE_ROWS)
def test_wide_sparse_rows_stay_on_the_device(gpu, name, whole, monkeypatch):
    X = sparse.random(160, 1100, 0.01, "lil", np.float32, random_state=0)
    X[7] = 0
    X, y, sampler = X.tocsr(), np.arange(160) % 4 == 0, ON_WIDE_SPARSE_ROWS[name]
    X.data = np.ceil(X.data) if whole else X.data
    given = move_sparse(X, 0)

    def unless_ours(matrix, get=given.__class__.get):
        assert not sys._getframe(1).f_globals["__name__"].startswith("gpuimb")
        return get(matrix)

    with monkeypatch.context() as patch:
        patch.setattr("gpuimb.backend.cuda.backend.CpuBackend", None)
        patch.setattr("cupyx.scipy.sparse.csr_matrix.get", unless_ours)
        new = sampler.plan(given, gpu(y)).apply(given)
    assert "search_sparse" in gpu.launches or name == "CNN"
    assert all(shape[1:] != (1100,) or shape[0] <= 2 for shape in gpu.downloads)
    assert_array_equal(new.get().toarray(), on_cpu(sampler, X, y).toarray())


def test_labels_are_voted_on_the_device(gpu):
    X = overlapping(400)[0]
    y = (np.random.RandomState(0).rand(400, 5) < [0.6, 0.5, 0.4, 0.15, 0.1]).astype(np.int8)
    new = MLSMOTE(random_state=0).fit_resample(gpu(X), gpu(y))[1]
    assert max(map(np.prod, gpu.downloads)) <= 5
    with gpuimb.config_context(backend="cpu"):
        assert_array_equal(to_host(new), MLSMOTE(random_state=0).fit_resample(X, y)[1])


@pytest.mark.parametrize(
    ("float32_seconds", "n_timings", "chosen"),
    [
        ([0.9], 2, "narrow_filter"),
        ([0.1, 0.9], 4, "narrow_filter"),
        ([0.1] * 4, 8, "float_filter"),
    ],
    ids=["a little faster", "faster once", "always faster"],
)
def test_float32_must_win_clearly_and_in_each_search(
    gpu, float32_seconds, n_timings, chosen, monkeypatch
):
    monkeypatch.setattr("gpuimb.backend.cuda.index.float16_has_won", set())
    timed, seconds, rigged_times = [], CudaIndex._seconds, iter(float32_seconds)

    def rigged(index, request, placed, slots, float16):
        seconds(index, request, placed, slots, float16)
        timed.append(len(slots))
        return 1.0 if float16 else next(rigged_times)

    monkeypatch.setattr(CudaIndex, "_seconds", rigged)
    monkeypatch.setattr(CudaBackend, "tuning", Tuning(timed_from=1000, timed_queries=10))
    X = overlapping(200, width=12)[0]
    kneighbors(gpu(X[:150]), 3)  # too few queries for a fair timing
    for _ in range(2):
        assert_array_equal(to_host(kneighbors(gpu(X), 3)[1]), neighbours(X, 3))
    assert timed == [10] * n_timings
    assert [name for name in gpu.launches if "filter" in name][-1] == chosen


@pytest.mark.parametrize("name", SLOW_JOBS)
def test_launches_that_stop_and_resume_lose_nothing(gpu, name, monkeypatch):
    X = SLOW_JOBS[name](np.random.RandomState(0))
    given, turns, run = move_sparse(X, 0) if name == "sparse" else gpu(X), [], Turns.run

    def counted(self, launch, n_steps, advance):
        turns.append([])
        return run(self, launch, n_steps, turns[-1].append)

    monkeypatch.setattr(Turns, "run", counted)
    monkeypatch.setattr(CudaBackend, "tuning", Tuning(region_bits=0, turn_seconds=1e-6))
    with simulator.clock_running():
        found = to_host(kneighbors(given, 2)[1])
    assert_array_equal(found, neighbours(X.toarray() if name == "sparse" else X, 2))
    assert max(map(len, turns)) > 1


def test_enn_sorts_its_majority_once(gpu, monkeypatch):
    X, y = overlapping(2600, (0.5,))
    sizes, ordered = [], Placed.ordered

    def counted(placed, by_nearness):
        sizes.append(placed.n)
        return ordered(placed, by_nearness)

    y[:900] = 0
    monkeypatch.setattr(Placed, "ordered", counted)
    monkeypatch.setattr("gpuimb.backend.cuda.backend.NEARBY_ROWS", 64)
    monkeypatch.setattr(CudaBackend, "tuning", Tuning(ordered_from=0))
    sampler = under.EditedNearestNeighbours()
    assert_array_equal(resample(sampler, X, y, gpu)[0], on_cpu(sampler, X, y))
    assert sizes.count((y == 0).sum()) == 1


def test_the_self_check_slices_its_queries_and_fills_the_ring(gpu, monkeypatch):
    sweeps, launch, backend = {}, Kernel.launch, CudaBackend(0)

    def watched(kernel, grid, *arguments):
        sweeps[kernel.file, kernel.name] = grid
        launch(kernel, grid, *arguments)

    monkeypatch.setattr(Kernel, "launch", watched)
    assert self_check._search_fault(backend, float16=True) is None
    grids = [sweeps[file, "sweep"] for file in ("narrow_filter", "wide_filter")]
    assert all(n_slices > 1 for _, n_slices in grids)
    n_warps = np.prod(grids, axis=1) @ [4, 8]
    assert backend.work.get()[2] > 2 * 64 * n_warps  # a warp's ring has 64 places


@pytest.mark.parametrize("high", [5, 10**6])
def test_draws_go_up_narrow_and_in_pieces(simulated, high, monkeypatch):
    monkeypatch.setattr("gpuimb.backend.cuda.streaming._DRAWS_AT_ONCE", 2**14)
    rng, before = np.random.RandomState(0), simulator.counts()["uploaded"]
    with cupy.cuda.Stream(non_blocking=True):
        picks, gaps = map(to_host, CudaBackend(0).draws(np.random.RandomState(0), high, 40_000)())
    assert simulator.counts()["uploaded"] - before == 40_000 * (9 if high == 5 else 12)
    assert_array_equal(picks, rng.randint(0, high, 40_000))
    assert_array_equal(gaps, rng.random_sample(40_000))


def test_host_input_goes_up_once_and_an_index_serves_two_searches(simulated):
    X, y = overlapping(1500, (0.9,), width=40)
    for name in "AllKNN", "BorderlineSMOTE-1", "TomekLinks":
        before = simulator.counts()["uploaded"]
        simulated.launches.clear()
        sampler_named(name).fit_resample(X, y)
        assert simulator.counts()["uploaded"] - before < 1.15 * X.nbytes
    assert simulated.launches.count("fill_boxes") == 2  # of one index: its tiles and its regions


@pytest.mark.parametrize("name", ["SMOTE", "WKSMOTE"])
def test_the_host_draws_and_starts_the_output_while_the_device_searches(gpu, name):
    drawn, seeds = threading.Event(), np.random.RandomState

    class Watched(seeds):
        def random_sample(self, n):
            drawn.set()
            return super().random_sample(n)

    def once_drawn(method):
        return lambda *given: method(*given) if drawn.wait(20) else 1 / 0

    sampler = sampler_named(name)
    with (
        mock.patch.object(CudaBackend, "search", once_drawn(CudaBackend.search)),
        mock.patch.object(CudaBackend, "cluster_step", once_drawn(CudaBackend.cluster_step)),
        mock.patch.object(
            CudaBackend, "meanwhile", autospec=True, side_effect=CudaBackend.meanwhile
        ) as begun,
    ):
        rows = sampler.set_params(random_state=Watched(0)).fit_resample(*overlapping())[0]
    assert begun.call_args_list[0].args[1].__name__ == "begun"
    assert_array_equal(rows, on_cpu(sampler.set_params(random_state=seeds(0)), *overlapping()))


def test_auto_sends_host_input_to_the_gpu_only_when_that_is_faster(gpu, monkeypatch, caplog):
    X, y = overlapping()
    with gpuimb.config_context(backend="auto"), caplog.at_level(logging.INFO, "gpuimb"):
        over.SMOTE().fit_resample(X, y)
        over.SMOTE().fit_resample(gpu(X), y)
        monkeypatch.setattr("gpuimb.backend.choice.gpu_seconds", lambda job, is_warm: 0)
        over.SMOTE().fit_resample(X, y)
    assert [message.split()[3] for message in caplog.messages] == ["cpu:", "cuda:0:", "cuda:0:"]
    assert "repays the copy" in caplog.messages[2]


def test_the_cost_model_knows_that_narrow_rows_suit_the_cpu():
    narrow, wide = (Job(300_000, width, 2e9) for width in (4, 128))
    assert cpu_seconds(narrow, 16) < gpu_seconds(narrow, is_warm=True)
    assert cpu_seconds(wide, 16) > gpu_seconds(wide, is_warm=True)


def test_work_is_counted(simulated, tmp_path):
    assert gpu_work.main(["--scale", "0", "--out", str(tmp_path / "work.json")]) == 0
    jobs = json.loads((tmp_path / "work.json").read_text())["jobs"]
    assert [job["tensor_core_share"] for job in jobs.values()] == [1, 1, 1, 0, 1, 1, 1]
    assert all(job["loaded_bytes_per_pair"] > 0 for job in jobs.values())


def test_the_hosts_time_is_measured(simulated):
    seconds, uploaded, _ = gpu_host.host_work(over.SMOTE(), *overlapping(400), runs=1)
    assert (seconds > 0, uploaded > 0) == (True, True)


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
