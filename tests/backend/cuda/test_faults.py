"""Where a GPU differs from NumPy: several devices, streams, denormals, and a card that is wrong."""

import itertools
import os
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuimb
from gpuimb import over_sampling as over
from gpuimb._core import cuda_memory
from gpuimb._core.arrays import device_of, move, owners, to_host
from gpuimb.backend import choice
from gpuimb.backend.cuda import launch
from gpuimb.backend.cuda.backend import without_tensor_cores
from gpuimb.backend.durations import Job
from gpuimb.compose import TableSampler
from gpuimb.exceptions import BackendError, ResamplingWarning
from gpuimb.metrics import geometric_mean_score
from gpuimb.multilabel import MLSMOTE
from gpuimb.neighbors import kneighbors
from gpuimb.regression import SMOTER
from tests import barriers
from tests.backend.cuda.test_backend import memory_limit, on_cpu
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named
from tests.definitions import neighbours
from tests.model_cases import ensemble_named, every_ensemble
from tests.optional import Optional

cupy, cupy_sparse = Optional("cupy"), Optional("cupyx.scipy.sparse")
X, y = overlapping(120, dtype=np.float32)


@pytest.fixture
def second_gpu(gpu):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one GPU")
    return lambda array: move(array, 1)


@counts_may_miss
@every_sampler
def test_input_on_another_device_than_the_current_one(second_gpu, name):
    sampler, given = sampler_named(name), (second_gpu(X), second_gpu(y))
    plan = sampler.plan(*given)
    outputs = plan.apply(given[0]), plan.labels, plan.gap, *next(plan.batches(given[0], 7))
    assert {device_of(output) for output in outputs} == {1}
    assert_array_equal(to_host(outputs[0]), on_cpu(sampler, X, y))
    assert cupy.cuda.runtime.getDevice() == 0


@counts_may_miss
@every_ensemble
def test_an_ensemble_on_another_device(second_gpu, name):
    model = ensemble_named(name).fit(second_gpu(X), second_gpu(y))
    assert device_of(model.predict_proba(second_gpu(X))) == 1


SPLIT_JOBS = {
    "classes": (sampler_named("SMOTE"), y),
    "label sets": (MLSMOTE(random_state=0), np.c_[y == 0, y != 0, X[:, 0] > 0].astype(np.int8)),
    "a quantity": (SMOTER(random_state=0), np.exp(X[:, 0])),
}


@counts_may_miss
@pytest.mark.parametrize("devices", [(0, 1), (1, 0)], ids=str)
@pytest.mark.parametrize("name", SPLIT_JOBS)
def test_X_and_y_on_different_devices(second_gpu, name, devices):
    sampler, target = SPLIT_JOBS[name]
    new = sampler.fit_resample(*map(move, (X, target), devices))
    assert tuple(map(device_of, new)) == devices
    with gpuimb.config_context(backend="cpu"):
        for found, expected in zip(new, sampler.fit_resample(X, target), strict=True):
            assert_array_equal(to_host(found), expected)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("device", [None, 0])
def test_a_move_waits_for_the_work_that_makes_its_source(second_gpu, device, step):
    with cupy.cuda.Stream(non_blocking=True):
        with cupy.cuda.Device(1):
            pending = (second_gpu(y) + 7)[::step]
        assert_array_equal(to_host(move(pending, device)), y[::step] + 7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("width", [None, 20, 200], ids=["dense", "sparse", "wide sparse"])
def test_queries_on_another_device_than_X(second_gpu, gpu, width, metric):
    rows = X if width is None else sparse.random(120, width, 0.5, "csr", random_state=0)
    put = cupy.asarray if width is None else cupy_sparse.csr_matrix
    with cupy.cuda.Device(1):
        queries = put(rows[40:])
    nearest = kneighbors(put(rows), 1, queries=queries, metric=metric)[1]
    assert_array_equal(to_host(nearest)[:, 0], np.arange(40, 120))


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "RandomOverSampler-shrinkage"])
@counts_may_miss
def test_a_plan_builds_on_another_device_than_it_was_made_on(second_gpu, gpu, name):
    sampler = sampler_named(name)
    for made, built in (gpu, second_gpu), (second_gpu, gpu):
        plan = sampler.plan(made(X), made(y))
        assert_array_equal(to_host(plan.apply(built(X))), on_cpu(sampler, X, y))
        assert_array_equal(to_host(plan.carry(built(y))), to_host(plan.labels))
        batches = [to_host(rows) for rows, _ in plan.batches(built(X), 70)]
        assert_array_equal(np.concatenate(batches), on_cpu(sampler, X, y))


def test_any_cuda_array_is_resampled_on_its_own_device(second_gpu):
    held = second_gpu(np.repeat(X, 2, axis=1))[:, ::2]
    foreign = SimpleNamespace(__cuda_array_interface__=held.__cuda_array_interface__)
    new = sampler_named("SMOTE").fit_resample(foreign, y)[0]
    assert device_of(new) == 1
    assert_array_equal(to_host(new), on_cpu(sampler_named("SMOTE"), X, y))


def test_weights_and_predictions_cross_devices(second_gpu, gpu):
    weights, model = 1.0 + y, ensemble_named("forest")
    expected = model.fit(X, y, sample_weight=weights).predict_proba(X)
    model.fit(second_gpu(X), gpu(y), sample_weight=gpu(weights))
    assert_array_equal(to_host(model.predict_proba(gpu(X))), expected)
    guessed = np.roll(y, 1)
    assert geometric_mean_score(gpu(y), second_gpu(guessed)) == geometric_mean_score(y, guessed)


@pytest.mark.parametrize("on_device", [True, False])
def test_work_follows_the_callers_stream(gpu, on_device):
    sampler = sampler_named("SMOTEENN")
    with cupy.cuda.Stream(non_blocking=True), gpuimb.config_context(working_memory=0.02):
        new = to_host(sampler.fit_resample(gpu(X) + 0 if on_device else X, y)[0])
        model = ensemble_named("bagging", n_jobs=2, sampler=over.SMOTE(k_neighbors=2))
        table = to_host(model.fit(gpu(X) + 0, y).predict_proba(gpu(X) + 0))
    assert_array_equal(new, on_cpu(sampler, X, y))
    assert_array_equal(table, model.fit(X, y).predict_proba(X))


TINY = {
    "shrinkage": sampler_named("RandomOverSampler-shrinkage"),
    "SMOTEENN": sampler_named("SMOTEENN"),
    "scaled table": TableSampler(sampler_named("SMOTETomek"), scale=True, missing="ignore"),
}


@counts_may_miss
@pytest.mark.parametrize("scale", [1e-20, 1e-41], ids=["squares", "values"])
@pytest.mark.parametrize("name", TINY)
def test_denormal_numbers_are_not_flushed(gpu, name, scale):
    tiny = (X * scale).astype(np.float32)
    assert_array_equal(resample(TINY[name], tiny, y, gpu)[0], on_cpu(TINY[name], tiny, y))


def test_denormal_numbers_in_sparse_rows_and_beside_float64(gpu):
    tiny, sampler = (X * 1e-41).astype(np.float32), sampler_named("SMOTE")
    new = sampler.fit_resample(cupy_sparse.csr_matrix(sparse.csr_matrix(tiny)), y)[0]
    assert_array_equal(new.get().toarray(), on_cpu(sampler, tiny, y))
    nearest = kneighbors(gpu(tiny), 1, queries=gpu(tiny.astype(np.float64)))[1]
    assert_array_equal(to_host(nearest)[:, 0], np.arange(len(X)))


def test_repeat_is_not_given_device_counts(gpu, monkeypatch):
    monkeypatch.delattr("cupy.repeat")  # which refuses them in CuPy 14.0
    assert to_host(owners(gpu([2, 0, 0, 1, 3, 0]))).tolist() == [0, 0, 3, 4, 4, 4]


@pytest.mark.parametrize("sampler", [over.SMOTEN(), TableSampler(over.SMOTE(), categorical=[0])])
def test_no_long_reduction_is_left_to_a_few_blocks(gpu, sampler, monkeypatch):
    n, lonely = 40_000, []

    def watched(name):
        reduce = getattr(cupy.ndarray, name)

        def method(array, axis=None, *arguments, **keywords):
            result = reduce(array, axis, *arguments, **keywords)
            by_cub = array.flags.c_contiguous and axis in (None, array.ndim - 1)
            if not by_cub and array.size // result.size >= n:
                lonely.append((name, array.shape))
            return result

        return method

    for name in "sum", "min", "max":
        monkeypatch.setattr(cupy.ndarray, name, watched(name))
    table = np.random.RandomState(0).randint(9, size=(n, 6))
    labels = np.arange(n) < 20
    sampler.set_params(**{n: 0.001 for n in sampler.get_params() if "sampling_strategy" in n})
    for given in gpu(table), gpu(table.astype(np.float32)):
        sampler.plan(given[:, ::2], gpu(labels))
    assert not lonely


def test_backend_cpu_launches_none_of_our_kernels(gpu):
    new = on_cpu(sampler_named("SMOTEENN"), gpu(X), gpu(y))
    assert (device_of(new), gpu.launches) == (0, [])
    assert_array_equal(to_host(new), on_cpu(sampler_named("SMOTEENN"), X, y))


def _edited(old, new):
    def source_of(file, real=launch.source_of):
        return real(file).replace(old, new)

    assert any(old in launch.source_of(file) for file in ("narrow_filter", "float_filter", "rows"))
    return source_of


FAULTS = {
    "no header": (("typedef REAL real;", "#include <absent.h>"), "cannot be built"),
    "an empty sweep": (("mask && position < n", "mask && position < 0"), "search differs"),
    "ties the other way": (("id < other_id", "id > other_id"), "search differs"),
    "flushed denormals": (("sub.rn.f32", "sub.rn.ftz.f32"), "interpolation differs"),
}


@pytest.fixture
def unchecked(gpu):
    """As in a new process."""
    caches = launch.module_of, choice._warn_once
    with mock.patch.dict(choice._faults, clear=True), mock.patch.dict(without_tensor_cores):
        for cache in caches:
            cache.cache_clear()
        yield gpu
    caches[0].cache_clear()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_gpu_never_gives_rows(unchecked, fault, monkeypatch, capsys):
    (edit, cause), sampler = FAULTS[fault], sampler_named("SMOTE")
    monkeypatch.setattr(launch, "source_of", _edited(*edit))
    with pytest.raises(BackendError, match=cause):
        sampler.fit_resample(X, y)
    unchecked.launches.clear()
    with gpuimb.config_context(backend="auto"), pytest.warns(ResamplingWarning, match=cause):
        new = sampler.fit_resample(unchecked(X), y)[0]
    assert not unchecked.launches
    assert_array_equal(new.get(), on_cpu(sampler, X, y))
    gpuimb.show_versions()
    assert "self-check FAILED" in capsys.readouterr().out


LOSE_EIGHT_BITS = "for (float& x : d.x) x = __uint_as_float(__float_as_uint(x) >> 8 << 8);"
TENSOR_FAULTS = {
    "nothing passes": ("most >= terms[j]", "most == 12345"),
    "a coarse accumulator": ("return d;", f"{LOSE_EIGHT_BITS} return d;"),
}


@pytest.mark.parametrize("fault", TENSOR_FAULTS)
def test_faulty_tensor_cores_leave_the_float32_filter(unchecked, fault, monkeypatch, capsys):
    monkeypatch.setattr(launch, "source_of", _edited(*TENSOR_FAULTS[fault]))
    wide = overlapping(120, width=12)[0]
    gpuimb.show_versions()
    unchecked.launches.clear()
    assert_array_equal(kneighbors(wide, 2)[1], neighbours(wide, 2))
    assert "passed without tensor cores" in capsys.readouterr().out
    assert "narrow_filter" not in unchecked.launches


@pytest.mark.parametrize("spared", [0, 3, 30], ids="after {} allocations".format)
def test_a_passing_shortage_of_memory_is_not_kept_as_a_fault(unchecked, spared):
    allocate, calls = cupy.cuda.get_allocator(), itertools.count()

    def short_once(size):
        if next(calls) == spared:
            raise cupy.cuda.memory.OutOfMemoryError(size, 0)
        return allocate(size)

    wide = overlapping(120, width=12)[0]
    with cupy.cuda.using_allocator(short_once), pytest.raises(BackendError, match="memory is full"):
        kneighbors(wide, 2)
    unchecked.launches.clear()
    assert_array_equal(kneighbors(wide, 2)[1], neighbours(wide, 2))
    assert [name for name in unchecked.launches if "filter" in name][-1] == "narrow_filter"


@pytest.mark.parametrize("name", ["sort", "argsort", "unique"])
def test_an_old_cupys_sort_raises_where_it_would_be_wrong(gpu, name, monkeypatch):
    def as_in_14_0(*arguments):
        with suppress(MemoryError):
            cupy.cuda.alloc(2**21)

    monkeypatch.setattr("cupy.__version__", "14.0.1")
    for sort in "sort", "argsort", "lexsort":
        monkeypatch.setattr(cupy.cuda.thrust, sort, as_in_14_0)
    xp, given = cuda_memory.mended_cupy.__wrapped__(), gpu(y)
    with memory_limit(2**20), pytest.raises(MemoryError, match="no room to sort"):
        getattr(xp, name)(given)


@pytest.mark.parametrize(
    "wait", ["finish_copies(); __syncthreads(); if", "__syncthreads(); if (has"]
)
def test_the_simulator_notices_a_missing_wait_or_barrier(simulated, wait):
    waits = barriers.waits_in("narrow_filter")
    (span,) = (span for text, span in waits.items() if text.startswith(wait))
    assert "a race" in barriers.outcome_without("narrow_filter", span)


def test_the_self_check_runs_once_and_before_the_users_rows(unchecked):
    kneighbors(unchecked(X), 2)
    with_check = list(unchecked.launches)
    unchecked.launches.clear()
    kneighbors(unchecked(X), 2)
    assert "blend_rows" in with_check[: -len(unchecked.launches)]
    assert with_check[-len(unchecked.launches) :] == unchecked.launches


def test_a_cold_gpu_needs_a_larger_job_than_a_warm_one(unchecked):
    job = Job(100_000, 128, 1e9)
    with gpuimb.config_context(backend="auto", n_threads=2):
        assert choice.choose_device(None, job)[0] is None
        kneighbors(unchecked(X), 2)
        assert choice.choose_device(None, job)[0] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_asks_about_the_gpu_again(monkeypatch):
    choice.why_no_gpu()
    monkeypatch.setitem(choice._faults, 7, None)
    if not (child := os.fork()):
        os._exit(choice.why_no_gpu.cache_info().currsize + len(choice._faults))
    assert os.waitpid(child, 0)[1] == 0


def test_the_bug_report_has_the_self_check(gpu):
    report = subprocess.check_output([sys.executable, "-m", "gpuimb"], text=True)
    assert gpuimb.__version__ in report
    assert "self-check passed" in report
