"""Split each question among the workers, and merge their answers.

One side of a search is gathered, a bounded round at a time, and sent to every worker. The other
is read where it lies, a wave of partitions at a time.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.question import NO_ROW, Found, Kind, Metric, Question
from gpuimb._core.arrays import Array, spans, stable_argsort
from gpuimb.backend.base import STAGES, Backend, ClusterStep, Request
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.dask import worker
from gpuimb.backend.dask.matrix import MATRIX_TOOLS, partitions_of
from gpuimb.backend.dask.partitions import shortest
from gpuimb.backend.dask.scheduling import Task, compute, constant, persist, task, workers
from gpuimb.backend.matrix import Matrix
from gpuimb.backend.memory import check_fits

_FEWEST_IN_A_WAVE = 2**15
_ROUTING_BYTES = 16  # a query's place in the order, its limit and its place in a partition


def _at(classes: Array | None, ids: Array) -> Array | None:
    return None if classes is None else classes[ids]


def _gathered(matrix: Matrix, ids: Array, classes: Array | None = None) -> Task:
    rows = partitions_of(matrix).joined(ids, MATRIX_TOOLS)
    return persist([task(worker.gathered, ids, _at(classes, ids))(rows)])[0]


def _streamed(matrix: Matrix, ids: Array, classes: Array | None = None) -> list[tuple[Task, slice]]:
    return [
        (task(worker.in_partition, at, shortest(ids[span]), _at(classes, ids[span]))(part), span)
        for part, at, span in partitions_of(matrix).split(ids)
    ]


def _waves(matrix: Matrix, ids: Array, slots: Array, n_partitions: int) -> Iterator[Array]:
    """The slots of so many partitions at a time, or of more where those have few."""
    ends = np.searchsorted(ids, partitions_of(matrix).starts[n_partitions::n_partitions])
    first = 0
    for stop in np.searchsorted(slots, ends.astype(slots.dtype)).tolist():
        if stop - first >= _FEWEST_IN_A_WAVE and stop < len(slots):
            yield slots[first : (first := stop)]
    yield slots[first:]


def _limits(request: Request, found: Found, slots: Array) -> worker.Limits:
    if request.question.kind != Kind.COUNT:
        return worker.Limits(request.own_tags[slots], found.keys[slots, -1], None, None)
    return worker.Limits(
        request.own_tags[slots], found.keys[slots, 0], found.ids[slots, 0], found.counts[slots]
    )


def _enter(question: Question, found: Found, slots: Array, answer: Found) -> None:
    """A few rows at a time, because merging makes several copies of them."""
    for span in spans(len(slots), 2**15 // question.k + 1):
        both = worker.merged(question, found.part(slots[span]), answer.part(span))
        if question.kind == Kind.COUNT:
            found.counts[slots[span]] = both.counts
        else:
            found.keys[slots[span]], found.ids[slots[span]] = both[:2]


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

    def search(self, request: Request) -> Found:
        question, queries, references = request[:3]
        if not (queries.matrix.is_distributed or references.matrix.is_distributed):
            return self._client_side.search(request)
        answer_bytes = 16 * (1 if question.kind == Kind.COUNT else question.k) + 8
        fix = "Run the client on a machine with more memory"
        needed = len(queries.ids) * (answer_bytes + _ROUTING_BYTES)
        check_fits("The search's answer", needed, None, fix)
        if (queries.ids[1:] < queries.ids[:-1]).any():
            order = stable_argsort(queries.ids)
            return self.search(request.for_queries(order)).part(np.argsort(order))
        found, left = self._start_of(request), references.ids
        slots = np.arange(len(queries.ids), dtype=np.min_scalar_type(len(queries.ids)))
        row_bytes = references.matrix.shape[1] * references.matrix.dtype.itemsize + 16
        self.progress.start(STAGES[question.kind])
        while len(slots) and len(left):
            share = len(left) / len(references.ids)
            # Held queries get an answer from every partition, so that pays only if they are few.
            if 4 * len(slots) <= len(left):
                most = max(1, self._round_bytes // (row_bytes + 2 * answer_bytes))
                for span in spans(len(slots), most):
                    part = share * (span.stop - span.start) / len(slots)
                    self._hold_queries(request, found, slots[span], left, part)
                break
            most = max(1, self._round_bytes // row_bytes)
            part = share * min(most / len(left), 1)
            self._hold_references(request, found, slots, left[:most], part)
            left = left[most:]
            if question.kind == Kind.COUNT:
                slots = slots[found.counts[slots] < question.k]
        return found

    def _start_of(self, request: Request) -> Found:
        """With nothing that stays as it is: a count's radii are shared, and lists have no count."""
        n, k = len(request.queries.ids), request.question.k
        if request.question.kind != Kind.COUNT:
            return self.nothing_found(request)._replace(counts=np.broadcast_to(np.int64(0), n))
        assert request.within is not None
        assert request.before is not None
        counts = np.zeros(n, np.int32 if k < 2**30 else np.int64)
        return Found(request.within[:, None], request.before[:, None], counts)

    def _hold_queries(
        self, request: Request, found: Found, slots: Array, references: Array, share: float
    ) -> None:
        """Each wave starts from the lists so far, and so returns less than the one before."""
        question = request.question
        search, merge = (
            task(worker.search, self._settings, question),
            task(worker.merged, question),
        )
        queries, last = request.queries, self._last
        if last and last.matrix is queries.matrix and np.isin(queries.ids[slots], last.ids).all():
            held = persist([task(worker.picked_from, queries.ids[slots])(*last.pieces)])[0]
        else:
            held = _gathered(queries.matrix, queries.ids[slots])
        keeps = question.kind == Kind.NEAREST and question.k == 1 and len(slots) == len(found.ids)
        keeps, kept = keeps and len(references) == len(request.references.ids), []
        pieces = _streamed(request.references.matrix, references, request.classes)
        # A short first wave gives the limits. Longer ones then keep the workers from waiting.
        n_threads = self._workers.n_threads
        cuts = [0, *range(n_threads, len(pieces), 4 * n_threads), len(pieces)]
        for first, stop in pairwise(cuts):
            limits = constant(_limits(request, found, slots))
            answers = [search(limits, held, piece) for piece, _ in pieces[first:stop]]
            pairs = zip(answers, pieces[first:stop], strict=True) if keeps else ()
            rows = [task(worker.rows_found)(answer, piece) for answer, (piece, _) in pairs]
            while len(answers) > 1:
                answers = [*answers[2:], merge(*answers[:2])]
            answer, *rows = persist([*answers, *rows])
            kept += rows
            _enter(question, found, slots, *compute([answer]))
            self.progress.advance(share * (stop - first) / len(pieces))
            if question.kind == Kind.COUNT and found.counts[slots].min() == question.k:
                return
        if keeps:
            ids = found.ids[found.ids != NO_ROW]
            self._last = _LastFound(request.references.matrix, ids, kept)

    def _hold_references(
        self, request: Request, found: Found, slots: Array, references: Array, share: float
    ) -> None:
        question, held = (
            request.question,
            _gathered(request.references.matrix, references, request.classes),
        )
        matrix, ids = request.queries
        for wave in _waves(matrix, ids, slots, 2 * self._workers.n_threads):
            pieces = _streamed(matrix, ids[wave])
            asking = [wave[span] for _, span in pieces]
            answers = compute(
                task(worker.search, self._settings, question, _limits(request, found, own))(
                    piece, held
                )
                for own, (piece, _) in zip(asking, pieces, strict=True)
            )
            for own, answer in zip(asking, answers, strict=True):
                _enter(question, found, own, answer)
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

    def squared_distances(self, first: Array, second: Array, metric: Metric) -> Array:
        return self._client_side.squared_distances(first, second, metric)

    def running_sum(self, values: Array, total: Array) -> Array:
        return self._client_side.running_sum(values, total)

    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        return self._client_side.model(job, sparse=sparse, **parameters)
