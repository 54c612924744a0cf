"""Hold a GPU's answers to brute force and to one another, and time only what has been checked."""

import time
from contextlib import contextmanager
from unittest import mock

import numpy as np

from benchmarks.gpu_check.rows import digest
from benchmarks.gpu_check.runner import WrongAnswerError
from cpu_fallback.request import NO_ROW, Kind
from gpuimb._core.arrays import cast, joined, namespace_on, ordered_row_sums, spans, to_host
from gpuimb.backend.cuda.backend import CudaBackend

SPOTS = 8  # queries of each search


def require_equal(what, found, expected, **context):
    found, expected = to_host(found), to_host(expected)
    if not np.array_equal(found, expected):
        context = {name: to_host(array) for name, array in context.items()}
        raise WrongAnswerError(what, found=found, expected=expected, **context)


def _squared_distances(backend, query, references):
    def of(span):
        rows = cast(backend.fetch(references.source, references.positions[span]), np.float64)
        return ordered_row_sums(backend.xp.square(rows - cast(query, np.float64)))

    return joined([of(span) for span in spans(len(references.ids), 2**20)])


def _check_query(backend, request, slot):
    kind, k, _, queries, references, found, *_ = request
    query = backend.fetch(queries.source, queries.positions[slot : slot + 1])
    keys = _squared_distances(backend, query, references) * (-1 if kind == Kind.FARTHEST else 1)
    is_near = (keys <= found.keys[slot, -1]) & (references.tags != queries.tags[slot])
    keys, ids, listed = to_host(keys[is_near]), to_host(references.ids[is_near]), found.ids[slot]
    if kind == Kind.COUNT:
        is_inside = (keys < float(found.keys[slot, 0])) | (ids < int(listed[0]))
        answer, right = found.counts[slot], min(k, is_inside.sum())
    else:
        answer, right = listed[listed != NO_ROW], ids[np.lexsort((ids, keys))[:k]]
    what = f"a {kind.name} search among {len(references.ids):,} rows differs from brute force"
    require_equal(what, answer, right, query=query, row=queries.ids[slot], ids=ids, keys=keys)


@contextmanager
def spot_checked():
    """Some queries of every search in the block. It yields a list of how many."""
    search, n_checked = CudaBackend.search, []

    def checked(backend, request):
        search(backend, request)
        n = len(request.queries.ids)
        if request.kind != Kind.NEARBY and len(request.references.ids):
            slots = np.random.default_rng(len(n_checked)).choice(n, min(n, SPOTS), replace=False)
            for slot in slots.tolist():
                _check_query(backend, request, slot)
            n_checked.append(len(slots))

    with mock.patch.object(CudaBackend, "search", checked):
        yield n_checked


def check_blends(plan, X, rows):
    """Some of the output's rows, against the Plan's own arithmetic on the host."""
    spots = namespace_on(0).asarray(np.linspace(0, len(plan) - 1, 1000).astype(np.int64))
    start, end = (to_host(X[parents[spots]]) for parents in (plan.source, plan.partner))
    gap = to_host(plan.gap[spots])[:, None]
    right = np.where(gap == 0, start, (start + gap * (end - start)).astype(X.dtype))
    require_equal("new rows differ from their blends", rows[spots], right, start=start, end=end)


def timed(job):
    device = namespace_on(0).cuda.Device()
    device.synchronize()
    started, answer = time.perf_counter(), job()
    device.synchronize()
    return time.perf_counter() - started, answer


def require_digest(what, answer, right):
    if digest(*answer) != right:
        arrays = {f"found_{i}": to_host(array[-(2**20) :]) for i, array in enumerate(answer)}
        raise WrongAnswerError(what, expected_digest=right, **arrays)


def best_seconds(job, right, runs=3):
    """Of a job that gives some arrays, whose digest must be `right` each time."""
    times = []
    while len(times) < runs and sum(times) < 3:
        seconds, answer = timed(job)
        require_digest("a timed answer differs from the one that was checked", answer, right)
        times.append(seconds)
        del answer
    return min(times)
