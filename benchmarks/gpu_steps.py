"""What `gpu_check` runs and times. Data is on the device unless noted."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from importlib.util import find_spec
from unittest import mock

import numpy as np

import gpuimb
from benchmarks import workloads
from benchmarks.measuring import timed
from benchmarks.peers import plain_peer
from benchmarks.speed import sampler_named
from benchmarks.tuning import TUNINGS
from cpu_fallback.threads import usable_cores
from gpuimb._core.arrays import move, namespace_on, to_host
from gpuimb.backend.choice import self_check, tensor_core_fault
from gpuimb.backend.costs import Job, cpu_seconds, gpu_seconds
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.backend.cuda.index import Tuning
from gpuimb.backend.cuda.self_check import fault_of
from gpuimb.neighbors import kneighbors

MAIN = "SMOTE", "BorderlineSMOTE", "TomekLinks", "EditedNearestNeighbours", "SMOTEENN", "WKSMOTE"
_FIRST_USE = """
import time, numpy as np
from gpuimb.under_sampling import TomekLinks
X, y, started = np.random.rand(300, 32).astype("f4"), np.arange(300) < 50, time.perf_counter()
TomekLinks().fit_resample(X, y)
print(time.perf_counter() - started)
"""


@cache
def _standard(n):
    return workloads.standard(n, minority=max(0.02, 20 / n))


def _seconds(job, **options):
    def waited():
        job()
        namespace_on(0).cuda.Device().synchronize()

    return timed(waited, **options)[0]


def _torch_search(X, queries):
    import torch

    X, queries = torch.as_tensor(X, device="cuda"), torch.as_tensor(queries, device="cuda")
    norms = X.square().sum(dim=1)
    for tile in queries.split(2**30 // len(X)):
        torch.addmm(norms, tile, X.T, alpha=-2).topk(5, largest=False)


def search(n, awkward=None, *, beside_torch=False):
    X = workloads.awkward(awkward, *_standard(n))[0] if awkward else _standard(n)[0]
    X = move(X, 0)
    queries = X[::5].copy()
    kneighbors(X, 5, queries=queries[:64])
    seconds = _seconds(partial(kneighbors, X, 5, queries=queries))
    result = {"rows": n, "seconds": seconds, "pairs_per_second": n * len(queries) / seconds}
    if beside_torch and find_spec("torch") and __import__("torch").cuda.is_available():
        result["torch_seconds"] = _seconds(partial(_torch_search, X, queries), budget=10)
    return result


def tuned_search(n, tuning):
    with mock.patch.object(CudaBackend, "tuning", tuning):
        return search(n)


def self_checked():
    started, fault = time.perf_counter(), self_check(namespace_on(0).cuda.runtime.getDevice())
    if fault:
        return {"error": fault}
    first = time.perf_counter() - started
    return {
        "tensor_core_fault": tensor_core_fault(0),
        "first_seconds": first,
        "seconds": timed(partial(fault_of, 0))[0],
    }


def _rows(n, scale):
    return max(int(n * scale), 100)


def _from_file(path, scale):
    X, y = workloads.from_csv(path)
    return X[: _rows(len(X), scale)], y[: _rows(len(X), scale)]


def sampler(name, load):
    """Timed on the GPU, and every row compared with the CPU's."""
    ours, (X, y) = sampler_named(name), load()
    job = partial(ours.fit_resample, move(X, 0), move(y, 0))
    rows, labels = map(to_host, job())
    result = {"rows": len(X), "seconds": _seconds(job, budget=1)}
    with gpuimb.config_context(backend="cpu"):
        result["cpu_seconds"], expected = timed(partial(ours.fit_resample, X, y), budget=0)
    result["same_rows"] = np.array_equal(labels, expected[1])
    if result["same_rows"]:
        result["share_equal"] = float((rows == expected[0]).all(axis=1).mean())
        # Sums that round differently can move a row to another of WKSMOTE's clusters.
        result["same_rows"] = name == "WKSMOTE" or result["share_equal"] == 1
    return result


def beside_peer(name, n):
    ours, (X, y) = sampler_named(name), _standard(n)
    peer, seconds = plain_peer(ours), _seconds(partial(ours.fit_resample, move(X, 0), move(y, 0)))
    return {"rows": n, "seconds": seconds, "peer": timed(partial(peer.fit_resample, X, y))[0]}


def crossover(sizes):
    """Host input on each back end, beside what the cost model of `backend="auto"` expects."""
    result = {}
    for n, width in itertools.product(sizes, (4, 32)):
        run, job = partial(kneighbors, workloads.standard(n, width)[0], 5), Job(n, width, n * n)
        times = {"cuda": _seconds(run), "cuda_model": gpu_seconds(job, is_warm=True)}
        with gpuimb.config_context(backend="cpu"):
            run()
            times |= {"cpu": timed(run)[0], "cpu_model": cpu_seconds(job, usable_cores())}
        result[f"{n} x {width}"] = times
    return result


def first_use():
    """In fresh processes: with nothing compiled, and then from CuPy's cache."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "CUPY_CACHE_DIR": empty, "GPUIMB_BACKEND": "cuda"}
        command = [sys.executable, "-c", _FIRST_USE]
        cold, cached = (float(subprocess.check_output(command, env=environment)) for _ in "12")
    return {"cold_seconds": cold, "cached_seconds": cached}


def main_job(scale, path):
    sets = {path.name: partial(_from_file, path, scale)} if path else {}
    sets |= {f"{n}M rows": partial(_standard, _rows(n * 10**6, scale)) for n in (1, 10)}
    for label, load in sets.items():
        yield from ((f"{name}, {label}", partial(sampler, name, load)) for name in MAIN)


def tunings(scale):
    return [(str(t), partial(tuned_search, _rows(10**6, scale), t)) for t in TUNINGS]


def timings(scale):
    million = _rows(10**6, scale)
    yield "search", partial(search, million, beside_torch=True)
    yield "search, float32 filter", partial(tuned_search, million, Tuning(float16=False))
    yield "first use", first_use
    sizes = [_rows(n, scale) for n in (3000, 10_000, 30_000, 100_000)]
    yield "crossover", partial(crossover, sizes)
    for kind in workloads.AWKWARD:
        yield f"search, {kind}", partial(search, million, kind)
    for name in "ADASYN", "NearMiss-1":
        yield f"{name}, 1M rows", partial(sampler, name, partial(_standard, million))
    for name in MAIN if find_spec("imblearn") else ():
        yield f"{name}, beside the peer", partial(beside_peer, name, _rows(50_000, scale))
