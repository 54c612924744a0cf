"""Split each question among the workers, and merge their answers.

One side of a search is gathered, a bounded round at a time, and sent to every worker. The other
is read where it lies, a wave of partitions at a time.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.request import NO_ROW, Found, Kind, Metric, Request, Rows
from gpuimb._core.arrays import Array, spans, stable_argsort
from gpuimb.backend.base import STAGES, Backend, ClusterStep
from gpuimb.backend.building.room import check_fits
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.dask import worker
from gpuimb.backend.dask.matrix import MATRIX_TOOLS, partitions_of
from gpuimb.backend.dask.partitions import shortest
from gpuimb.backend.dask.scheduling import Task, compute, constant, persist, task, workers
from gpuimb.backend.matrix import Matrix

_FEWEST_IN_A_WAVE = 2**15
_ROUTING_BYTES = 16  # a query's place in the order, its limit and its place in a partition


def _numbers(positions: Array | slice, rows: Rows) -> tuple[Any, Any, Any]:
    """Some rows' positions, ids and tags, in the short form that `worker.in_partition` reads."""
    return positions, shortest(rows.ids), None if rows.tags is rows.ids else shortest(rows.tags)


def _gathered(rows: Rows) -> Task:
    values = partitions_of(rows.source).joined(rows.ids, MATRIX_TOOLS)
    return persist([task(worker.in_partition, _numbers(slice(0, len(rows.ids)), rows))(values)])[0]


def _streamed(rows: Rows) -> list[tuple[Task, slice]]:
    return [
        (task(worker.in_partition, _numbers(at, rows.at(span)))(part), span)
        for part, at, span in partitions_of(rows.source).split(rows.ids)
    ]


def _waves(matrix: Matrix, ids: Array, slots: Array, n_partitions: int) -> Iterator[Array]:
    """The slots of so many partitions at a time, or of more where those have few."""
    ends = np.searchsorted(ids, partitions_of(matrix).starts[n_partitions::n_partitions])
    first = 0
    for stop in np.searchsorted(slots, ends.astype(slots.dtype)).tolist():
        if stop - first >= _FEWEST_IN_A_WAVE and stop < len(slots):
            yield slots[first : (first := stop)]
    yield slots[first:]


def _to_send(request: Request, slots: Array) -> Request:
    """The request as it goes to a worker: with no rows, and only the last entry of each list."""
    keys, ids, counts = request.found
    wanted: Any = slots if request.kind == Kind.COUNT else slice(0)
    nobody = Rows.of(None, slots[:0].copy())
    found = Found(keys[slots, -1:], ids[wanted, -1:], counts[wanted])
    return request._replace(queries=nobody, references=nobody, found=found)


def _enter(request: Request, slots: Array, answer: Found) -> None:
    """Merge a worker's answer into the request's, a few rows at a time, since that makes copies."""
    for span in spans(len(slots), 2**15 // request.list_length + 1):
        so_far = request.found.part(slots[span])
        request.put(slots[span], worker.merged(request.kind, request.k, so_far, answer.part(span)))


class _LastFound(NamedTuple):
    """Each query's one nearest row is kept on the workers, since the next search often asks it."""

    matrix: Matrix
    ids: Array
    pieces: list[Task]


class DaskBackend(Backend):
    name = "dask"

    def __init__(self) -> None:
        super().__init__()
        self._client_side, self._workers = CpuBackend(), workers()
        self._round_bytes = self._client_side.working_memory
        if self.config["working_memory"] is None:
            self._round_bytes = int(min(self._round_bytes, self._workers.memory_per_thread / 8))
        self._last: _LastFound | None = None
        self._settings = worker.Settings({**self.config, "progress": False}, self._round_bytes)

    def search(self, request: Request) -> None:
        queries, references = request.queries, request.references
        if not (queries.source.is_distributed or references.source.is_distributed):
            self._client_side.search(request)
            return
        if (queries.ids[1:] < queries.ids[:-1]).any():
            self.search(in_order := request.for_queries(order := stable_argsort(queries.ids)))
            request.put(order, in_order.found)
            return
        slots = np.arange(len(queries.ids), dtype=np.min_scalar_type(len(queries.ids)))
        row_bytes = references.source.shape[1] * references.source.dtype.itemsize + 16
        left = references
        self.progress.start(STAGES[request.kind])
        while len(slots) and len(left.ids):
            share = len(left.ids) / len(references.ids)
            # Every partition answers these queries, which is cheap only if they are few.
            if 4 * len(slots) <= len(left.ids):
                most = max(1, self._round_bytes // (row_bytes + 32 * request.list_length + 8))
                for span in spans(len(slots), most):
                    part = share * (span.stop - span.start) / len(slots)
                    self._hold_queries(request, slots[span], left, part)
                break
            most = max(1, self._round_bytes // row_bytes)
            part = share * min(most / len(left.ids), 1)
            self._hold_references(request, slots, left.at(slice(most)), part)
            left = left.at(slice(most, None))
            if request.kind == Kind.COUNT:
                slots = slots[request.found.counts[slots] < request.k]

    def check_answer_fits(self, n_queries: int, list_length: int) -> None:
        needed = n_queries * (16 * list_length + _ROUTING_BYTES)
        check_fits(
            "The search's answer", needed, None, "Run the client on a machine with more memory"
        )

    def _hold_queries(self, request: Request, slots: Array, references: Rows, share: float) -> None:
        """Send the queries to the references, in waves. Each starts from the lists so far."""
        kind, k, _, queries, _, found, *_ = request
        search, merge = task(worker.search, self._settings), task(worker.merged, kind, k)
        queries, last = queries.at(slots), self._last
        if last and last.matrix is queries.source and np.isin(queries.ids, last.ids).all():
            held = persist([task(worker.picked_from, queries.ids, queries.tags)(*last.pieces)])[0]
        else:
            held = _gathered(queries)
        keeps = kind == Kind.NEAREST and k == 1 and len(slots) == len(found.ids)
        keeps, kept = keeps and len(references.ids) == len(request.references.ids), []
        pieces = _streamed(references)
        # A short first wave gives the limits. Longer ones then keep the workers from waiting.
        n_threads = self._workers.n_threads
        cuts = [0, *range(n_threads, len(pieces), 4 * n_threads), len(pieces)]
        for first, stop in pairwise(cuts):
            sent = constant(_to_send(request, slots))
            answers = [search(sent, held, piece) for piece, _ in pieces[first:stop]]
            pairs = zip(answers, pieces[first:stop], strict=True) if keeps else ()
            rows = [task(worker.rows_found)(answer, piece) for answer, (piece, _) in pairs]
            while len(answers) > 1:
                answers = [*answers[2:], merge(*answers[:2])]
            answer, *rows = persist([*answers, *rows])
            kept += rows
            _enter(request, slots, *compute([answer]))
            self.progress.advance(share * (stop - first) / len(pieces))
            if kind == Kind.COUNT and found.counts[slots].min() == k:
                return
        if keeps:
            self._last = _LastFound(references.source, found.ids[found.ids != NO_ROW], kept)

    def _hold_references(
        self, request: Request, slots: Array, references: Rows, share: float
    ) -> None:
        held, queries = _gathered(references), request.queries
        for wave in _waves(queries.source, queries.ids, slots, 2 * self._workers.n_threads):
            pieces = [(piece, wave[span]) for piece, span in _streamed(queries.at(wave))]
            answers = compute(
                task(worker.search, self._settings, _to_send(request, own))(piece, held)
                for piece, own in pieces
            )
            for (_, own), answer in zip(pieces, answers, strict=True):
                _enter(request, own, answer)
            self.progress.advance(share * len(wave) / len(slots))

    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        parts = partitions_of(matrix)
        given = (
            [None] * len(parts.sizes) if labels is None else np.split(labels, parts.starts[1:-1])
        )
        steps = compute(
            task(worker.cluster_step, self._settings, centres, weights, own)(part)
            for own, part in zip(given, parts.tasks, strict=True)
        )
        assigned, *totals = zip(*steps, strict=True)
        return ClusterStep(np.concatenate(assigned), *(np.sum(total, axis=0) for total in totals))

    def squared_distances(
        self, matrix: Matrix, first: Array, second: Array, metric: Metric
    ) -> Array:
        return self._client_side.squared_distances(matrix, first, second, metric)

    def at_hand(self, matrix: Matrix) -> tuple[Backend, Matrix]:
        self._client_side.progress = self.progress
        return self._client_side.at_hand(matrix)

    def running_sum(self, values: Array, total: Array) -> Array:
        return self._client_side.running_sum(values, total)

    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        return self._client_side.model(job, sparse=sparse, **parameters)
