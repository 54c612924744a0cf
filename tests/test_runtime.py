"""Living in a user's process: imports, settings, threads, forks, progress and Ctrl-C."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info
from tqdm import tqdm

import gpuimb
from cpu_fallback import threads
from gpuimb import under_sampling as under
from gpuimb.neighbors import kneighbors
from tests.cases import counts_may_miss, every_sampler, overlapping, resample, sampler_named

ROOT = Path(__file__).parents[1]


def output_of(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_importing_and_a_small_job_load_nothing_heavy():
    loaded = output_of(
        "import sys, numpy as np, gpuimb\n"
        "for name in set(gpuimb._MODULES) - {'plot'}: getattr(gpuimb, name)\n"
        "X, y = np.random.rand(500, 32), np.arange(500) < 50\n"
        "gpuimb.combine.SMOTETomek().fit_resample(X, y)\n"
        "print(*sys.modules)"
    )
    heavy = {"cupy", "cuml", "cudf", "numba", "dask", "matplotlib", "torch", "imblearn"}
    assert not heavy & set(loaded.split())


def test_importing_the_package_loads_none_of_scikit_learns_models():
    loaded = output_of("import sys, gpuimb; print(*sys.modules)")
    assert not {"sklearn.ensemble", "sklearn.tree", "sklearn.linear_model"} & set(loaded.split())


@counts_may_miss
@every_sampler
def test_threads_and_memory_budget_change_nothing(name):
    X, y = overlapping(400 if "Centroids" in name else 2500, (0.55, 0.15), dtype=np.float32)
    usual = resample(sampler_named(name), X, y)[0]
    with gpuimb.config_context(n_threads=1, working_memory=0.1):
        assert_array_equal(resample(sampler_named(name), X, y)[0], usual)


def big_job(seed):
    X, y = overlapping(9000, seed=seed % 2, dtype=np.float32)
    return under.NearMiss(version=1 + seed % 2).fit_resample(X, y)[0]


def test_concurrent_calls_agree_share_one_pool_and_restore_blas():
    expected, before = [big_job(0), big_job(1)], threadpool_info()
    with ThreadPoolExecutor(6) as callers:
        for seed, rows in enumerate(callers.map(big_job, range(6))):
            assert_array_equal(rows, expected[seed % 2])
    assert sum(thread.name.startswith("gpuimb") for thread in threading.enumerate()) <= cpu_count()
    assert threadpool_info() == before


def test_joblib_workers_share_the_cores():
    shares = Parallel(2)(delayed(threads.usable_cores)() for _ in range(2))
    assert shares == [max(cpu_count() // 2, 1)] * 2


def test_the_share_meant_for_later_workers_does_not_limit_their_parent(monkeypatch):
    before = threads.usable_cores()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as starting a LocalCluster does
    assert threads.usable_cores() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_gets_a_working_pool():
    code = (
        "import multiprocessing\n"
        "from tests.test_runtime import big_job\n"
        "rows = big_job(0)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print((pool.apply_async(big_job, [0]).get(60) == rows).all())"
    )
    assert output_of(code) == "True\n"


def test_a_thread_that_outlives_the_main_one_finishes():
    code = (
        "import threading, numpy as np\n"
        "from gpuimb.neighbors import kneighbors\n"
        "def late():\n"
        "    threading.main_thread().join()\n"
        "    print(kneighbors(np.random.rand(3000, 30), 2)[1].shape)\n"
        "threading.Thread(target=late).start()"
    )
    assert output_of(code) == "(3000, 2)\n"


def test_a_context_is_private_to_its_thread():
    with gpuimb.config_context(n_threads=7), ThreadPoolExecutor(1) as other:
        assert other.submit(gpuimb.get_config).result()["n_threads"] is None
        assert gpuimb.get_config()["n_threads"] == 7
    assert gpuimb.get_config()["n_threads"] is None


def test_n_jobs_overrides_n_threads():
    seen = []

    class Watching(under.TomekLinks):
        def choose(self, data, targets):
            seen.append(data.search.backend.n_threads)
            return super().choose(data, targets)

    with gpuimb.config_context(n_threads=3, backend="cpu"):
        for n_jobs in None, 1:
            Watching(n_jobs=n_jobs).fit_resample(*overlapping())
    assert seen == [3, 1]


@pytest.mark.parametrize(("setting", "shown"), [(True, True), ("auto", False), (False, False)])
def test_progress_is_silent_off_a_terminal_unless_asked_for(backend, capsys, setting, shown):
    with gpuimb.config_context(progress=setting):
        kneighbors(overlapping()[0], 2)
    assert ("nearest rows" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("quiet_seconds", [0, 60])
def test_progress_on_a_terminal_waits_for_a_long_job(capsys, monkeypatch, quiet_seconds):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("gpuimb._core.progress._QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr("gpuimb._core.progress.tqdm", partial(tqdm, mininterval=0))
    kneighbors(overlapping()[0], 2)
    assert ("kneighbors, step 1: nearest rows" in capsys.readouterr().err) == (quiet_seconds == 0)


def test_the_log_and_show_versions_name_the_back_end(backend, caplog, capsys):
    with caplog.at_level(logging.INFO, "gpuimb"):
        sampler_named("SMOTE").fit_resample(*overlapping())
    name = "cpu" if backend.name == "cpu" else "cuda"
    assert caplog.messages[0].startswith(f"SMOTE runs on {name}")
    assert f"backend='{name}' is set" in caplog.messages[0]
    gpuimb.show_versions()
    assert f"back end {name}" in " ".join(capsys.readouterr().out.split())


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_long_search(interruptible):
    X = np.random.default_rng(0).standard_normal((400_000, 64), np.float32)  # minutes of work
    with gpuimb.config_context(backend="cpu"):
        kneighbors(X[:3000], 5)
        timer = threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT])
        started = time.monotonic()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            kneighbors(X, 5)
    assert time.monotonic() - started < 20
