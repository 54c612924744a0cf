"""What `gpu_check` times, the most important first. Data is on the device unless noted."""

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
from gpuimb.backend.arrays import move, namespace_on, to_host
from gpuimb.backend.cuda.backend import CudaBackend
from gpuimb.neighbors import kneighbors

SAMPLER_ROWS = {
    "SMOTE": 10_000_000,
    "BorderlineSMOTE": 10_000_000,
    "TomekLinks": 10_000_000,
    "SMOTEENN": 1_000_000,
    "ADASYN": 10_000_000,
    "WKSMOTE": 10_000_000,
    "NearMiss-1": 10_000_000,
    "EditedNearestNeighbours": 10_000_000,
}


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
    for tile in queries.split(2**30 // len(X)):
        torch.cdist(tile, X).topk(5, largest=False)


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


def sampler(name, n, n_small):
    """Timed on `n` rows, and compared with the CPU's rows and the peer's time on `n_small`."""
    ours, (X, y) = sampler_named(name), _standard(n_small)
    small = partial(ours.fit_resample, move(X, 0), move(y, 0))
    rows = to_host(small()[0])
    with gpuimb.config_context(backend="cpu"):
        result = {"same_rows": bool(np.array_equal(rows, ours.fit_resample(X, y)[0]))}
    if (peer := plain_peer(ours)) is not None:
        result["small"] = {"rows": n_small, "seconds": _seconds(small)}
        result["small"]["peer_seconds"] = timed(partial(peer.fit_resample, X, y))[0]
    large = partial(ours.fit_resample, *(move(array, 0) for array in _standard(n)))
    return {**result, "rows": n, "seconds": _seconds(large)}


def crossover(sizes):
    """Host input on each back end, against the work that `backend="auto"` goes by."""
    result = {}
    for n in sizes:
        job, work = partial(kneighbors, _standard(n)[0], 5), f"{n * n * 32:.1e}"
        result[work] = {"cuda": _seconds(job)}
        with gpuimb.config_context(backend="cpu"):
            job()
            result[work]["cpu"] = timed(job)[0]
    return result


def first_use(n):
    started = time.perf_counter()
    kneighbors(_standard(n)[0], 5)
    return {"seconds": time.perf_counter() - started}


def steps(scale, tune):
    def rows(n):
        return max(int(n * scale), 100)

    million = rows(1_000_000)
    if tune:
        return [(str(tuning), partial(tuned_search, million, tuning)) for tuning in TUNINGS]
    return [
        ("first use", partial(first_use, rows(1000))),
        ("search", partial(search, million, beside_torch=True)),
        *(
            (name, partial(sampler, name, rows(n), rows(50_000)))
            for name, n in SAMPLER_ROWS.items()
        ),
        ("crossover", partial(crossover, [rows(n) for n in (3000, 10_000, 30_000, 100_000)])),
        *((f"search, {kind}", partial(search, million, kind)) for kind in workloads.AWKWARD),
    ]
