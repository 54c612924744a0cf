"""What is run on the GPU. Each step yields its figures as it comes by them."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from unittest import mock

import gpuimb
from benchmarks import workloads
from benchmarks.gpu_check import ROOT, rows
from benchmarks.gpu_check.checks import (
    best_seconds,
    check_blends,
    require_digest,
    require_equal,
    spot_checked,
    timed,
)
from benchmarks.gpu_check.runner import WrongAnswerError
from benchmarks.speed import sampler_named
from cpu_fallback.threads import usable_cores
from gpuimb._core.arrays import move, to_host
from gpuimb.backend import choice
from gpuimb.backend.cuda import self_check
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import Tuning
from gpuimb.backend.cuda.launch import Kernel, Turns
from gpuimb.backend.durations import Job, cpu_seconds, gpu_seconds
from gpuimb.neighbors import kneighbors
from tests.simulator import clock_running

_FIRST_USE = """
import time, numpy as np, gpuimb
from gpuimb.under_sampling import TomekLinks
X, y, started = np.random.rand(300, 32).astype("f4"), np.arange(300) < 50, time.perf_counter()
kept = TomekLinks().fit_resample(X, y)[0]
print(time.perf_counter() - started)
gpuimb.set_config(backend="cpu")
assert np.array_equal(kept, TomekLinks().fit_resample(X, y)[0])
"""


def _tuned(tuning):
    return mock.patch.object(CudaBackend, "tuning", tuning)


def self_checked():
    """A user's call would go on without faulty tensor cores. Here they are a fault like any."""
    for float16 in True, False:
        for request, expected in self_check.searches(CudaBackend(0), float16):
            what = f"the self-check's {'tensor' if float16 else 'float32'} search is not the CPU's"
            for found, right in zip(request.found, expected, strict=True):
                require_equal(what, found, right, rows=request.references.source)
    seconds, fault = timed(partial(choice.self_check, 0))
    if fault := fault or choice.tensor_core_fault(0):
        raise WrongAnswerError(fault, rows=to_host(request.references.source))
    yield {"seconds": seconds}


def _search_of(X):
    queries = X[::5].copy()
    return lambda: kneighbors(X, 5, queries=queries)


def filters_agree(n):
    """Tensor cores, float32 and the CPU, again and again: a race need not show at once."""
    X = rows.portable(n, 0)[0]
    with gpuimb.config_context(backend="cpu"):
        expected = _search_of(to_host(X))()
    job, n_turns, run = _search_of(X), Counter(), Turns.run

    def counted(turns, launch, n_steps, advance):
        return run(turns, lambda: n_turns.update([name]) or launch(), n_steps, advance)

    for float16, is_short in itertools.product((True, False), (False, True)):
        name = ("tensor" if float16 else "float32") + ", short turns" * is_short
        tuning = Tuning(float16=float16, **({"turn_seconds": 2e-5} if is_short else {}))
        times = []
        for _ in range(5):
            n_turns.clear()
            with _tuned(tuning), mock.patch.object(Turns, "run", counted), clock_running():
                seconds, answer = timed(job)
            for found, right in zip(answer, expected, strict=True):
                require_equal(f"the search ({name}) is not the CPU's", found, right, rows=X)
            times.append(seconds)
            yield {name: {"seconds": min(times), "runs": len(times), "turns": n_turns[name]}}


def awkward_rows(n):
    """Ties, copies and far groups make blocks contend, so these are the best tests for a race."""
    X, y = map(to_host, rows.portable(n, 0))
    for kind in workloads.AWKWARD:
        job = _search_of(move(workloads.awkward(kind, X, y)[0], 0))
        with _tuned(Tuning(float16=False)), spot_checked():
            right = rows.digest(*job())
        with _tuned(Tuning(float16=True)):
            yield {kind: best_seconds(job, right)}


def _checked_and_timed(name, X, y, on_cpu=None):
    sampler = sampler_named(name)
    with spot_checked() as n_checked:
        plan = sampler.plan(X, y)
    check_blends(plan, X, new := plan.apply(X))
    right = rows.digest(new, plan.labels)
    yield {"sampler": name, "rows": len(X), "queries_checked": sum(n_checked)}
    if on_cpu is not None:
        # Sums that round differently can move a row to another of WKSMOTE's clusters.
        if name != "WKSMOTE":
            require_digest(f"{name}'s rows are not the CPU's", (new, plan.labels), on_cpu)
        yield {"same_as_cpu": right == on_cpu}
    del plan, new
    yield {"seconds": best_seconds(partial(sampler.fit_resample, X, y), right)}


def beside_the_cpu(name, n):
    return _checked_and_timed(name, *rows.portable(n, 0), rows.expected(name, n))


def alone(name, n):
    return _checked_and_timed(name, *rows.portable(n, 0))


def from_file(name, path):
    X, y = workloads.from_csv(path)
    return _checked_and_timed(name, move(X, 0), move(y, 0), rows.on_the_cpu(name, X, y))


def profile(name, n):
    """The host waits for each of our kernels, so this run is a little slower than a user's."""
    job = partial(sampler_named(name).fit_resample, *rows.portable(n, 0))
    with spot_checked():
        right = rows.digest(*job())
    kernels, backends = Counter(), set()
    launch, finish = Kernel.launch, CudaBackend.finish

    def clocked(kernel, *arguments):
        kernels[f"{kernel.file}.{kernel.name}"] += timed(partial(launch, kernel, *arguments))[0]

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(Kernel, "launch", clocked))
        patches.enter_context(
            mock.patch.object(CudaBackend, "finish", lambda b: backends.add(b) or finish(b))
        )
        seconds = best_seconds(job, right, runs=1)
    pairs = sum(backend.work.get() for backend in backends).tolist()
    yield {
        "profiled_seconds": seconds,
        "kernel_seconds": dict(kernels.most_common()),
        "pairs": dict(zip(("tensor", "float32", "float64"), pairs, strict=True)),
        "filter": "tensor" if pairs[0] > pairs[1] else "float32",
    }


def _torch_search(torch, X):
    X = torch.as_tensor(X, device="cuda")
    norms = X.square().sum(dim=1)
    for tile in X[::5].split(2**30 // len(X)):
        torch.addmm(norms, tile, X.T, alpha=-2).topk(5, largest=False)


def search(n, tuning):
    job = _search_of(X := rows.portable(n, 0)[0])
    with _tuned(tuning):
        with spot_checked():
            right = rows.digest(*job())
        seconds = best_seconds(job, right)
    yield {"seconds": seconds, "pairs_per_second": n * len(X[::5]) / seconds}


def beside_torch(n):
    """PyTorch's product and top-k, which are not exact, on the rows of `search`."""
    if find_spec("torch") and (torch := __import__("torch")).cuda.is_available():
        job = partial(_torch_search, torch, rows.portable(n, 0)[0])
        yield {"seconds": min(timed(job)[0] for _ in range(2))}


def crossover(sizes):
    """Host input on each back end, beside what the cost model of `backend="auto"` expects."""
    for n, width in itertools.product(sizes, (4, 32)):
        run, job = partial(kneighbors, workloads.standard(n, width)[0], 5), Job(n, width, n * n)
        with gpuimb.config_context(backend="cpu"):
            on_cpu, answer = timed(run)
        times = {"cpu": on_cpu, "cuda": best_seconds(run, rows.digest(*answer))}
        models = cpu_seconds(job, usable_cores()), gpu_seconds(job, is_warm=True)
        yield {f"{n} x {width}": times | {"cpu_model": models[0], "cuda_model": models[1]}}


def first_use():
    """In fresh processes: with nothing compiled, and then from CuPy's cache."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "CUPY_CACHE_DIR": empty, "GPUIMB_BACKEND": "cuda"}
        for name in "cold_seconds", "cached_seconds":
            said = subprocess.check_output([sys.executable, "-c", _FIRST_USE], env=environment)
            yield {name: float(said)}


def pytest_command(*arguments):
    return [sys.executable, "-m", "pytest", "--tb=short", "-m", "cuda", *arguments]


def tests(file, keywords):
    tallies, lines = Counter(), []
    command = pytest_command("-v", file, "-k", keywords)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as running:
        for line in running.stdout:
            lines.append(line)
            if outcome := re.search(r"::.* (PASSED|SKIPPED|FAILED)", line):
                tallies[outcome[1].lower()] += 1
                yield dict(tallies)
    if running.returncode not in (0, 5):  # 5: no test was selected
        raise RuntimeError("".join(lines)[-3000:])
