"""Search by float32 matrix products. An entry is |r|² - 2 q·r, less an allowance for rounding."""

from collections.abc import Callable

import numpy as np

from cpu_fallback.jit_bounds import (
    ALWAYS_PASSES,
    Bounds,
    limit_of,
    meeting_order,
    settle,
    take_hits,
)
from cpu_fallback.jit_options import bound_to_types, frozen, frozen_tile, kernel, loose_kernel
from cpu_fallback.jit_prepare import place
from cpu_fallback.jit_select import Job, new_notes, sort_long_lists
from cpu_fallback.jit_simd import LANES, lanes_under
from cpu_fallback.question import Advance, Array, Found, Kind, Question, Tile
from cpu_fallback.space import UNCLAMPED, Space, as_numbers
from cpu_fallback.threads import even_spans, run, single_threaded_blas, spans

_CELLS_PER_JOB = 2**34  # of queries x references x columns: under a second
_REFERENCES_PER_PRODUCT = 1024


@loose_kernel
def _pack(values: Array, rows: Array, space: Space, out: Array, norms: Array) -> None:
    for i in range(len(rows)):
        point = out[i]
        place(values, rows[i], space, point)
        norm = 0.0
        for column in range(values.shape[1]):
            norm += np.float64(point[column]) ** 2
        norms[i] = norm if norm < UNCLAMPED else np.inf


@kernel
def _select(job: Job, bounds: Bounds, lanes: Array, first_position: int, product: Array) -> None:
    for i in range(len(lanes)):
        row, limit = product[i], limit_of(job, bounds, lanes[i])
        for first in range(0, len(row), LANES):
            hits = lanes_under(row, first // LANES, limit)
            if hits:
                limit = take_hits(job, bounds, lanes[i], row[first:], hits, first_position + first)
        if first_position + len(row) >= len(bounds.reference_errors):
            settle(job, bounds, lanes[i], np.int64(0))


class ProductIndex:
    is_reusable = True

    def __init__(self, references: Tile, question: Question, space: Space, n_threads: int) -> None:
        self.question, self.space, self.n_threads = question, space, n_threads
        self.sign = -1.0 if question.kind == Kind.FARTHEST else 1.0
        references = references.at(meeting_order(references, question, space))
        self.references = frozen_tile(references)
        n, width = len(references.rows), len(space.centre)
        self.packed = np.zeros((-(-n // LANES) * LANES, width + 1), np.float32)
        norms = np.empty(n)

        def pack(span: slice) -> None:
            norms[span] = self._pack(references.at(span), self.packed[span])

        run(pack, spans(n, max(1, 2**19 // width)), n_threads)
        self.packed[:n, width] = np.where(
            norms < np.inf, norms * (self.sign - space.rounding), ALWAYS_PASSES
        )
        # Under another metric, the product bounds a key from one side only.
        self.errors = 2 * space.rounding * norms + (0 if question.metric.is_euclidean else np.inf)

    def _pack(self, tile: Tile, out: Array) -> Array:
        norms = np.empty(len(tile.rows))
        numbers, rows = map(frozen, as_numbers(tile.values, tile.rows, self.space.metric))
        _pack(numbers, rows, self.space, out, norms)
        return norms

    def _bounds(self, span: slice, norms: Array) -> Bounds:
        space, (kind, k, _, metric, _) = self.space, self.question
        offsets = np.where(norms < np.inf, norms * (self.sign - space.rounding), -np.inf)
        offsets -= space.floor**2
        if kind == Kind.FARTHEST:  # categories that share a bucket are further apart than they seem
            offsets -= metric.n_codes * metric.penalty * space.scale**2 * (1 + space.rounding)
        errors = 2 * (space.rounding * norms + space.floor**2)
        notes = new_notes(len(norms), 1 if kind == Kind.COUNT else k)
        return Bounds(span.start, offsets, errors, self.errors, space.scale**2, notes)

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        job = Job(self.question, frozen_tile(queries), self.references, found)
        select: list[Callable[..., None]] = []

        def work(span: slice) -> None:
            lanes = np.arange(span.stop - span.start)
            packed = np.zeros((len(lanes), self.packed.shape[1]), np.float32)
            bounds = self._bounds(span, self._pack(queries.at(span), packed))
            packed *= -2.0 * self.sign
            packed[:, -1] = 1.0
            memory = np.empty(len(lanes) * _REFERENCES_PER_PRODUCT, np.float32)
            for part in spans(len(self.packed), _REFERENCES_PER_PRODUCT):
                out = memory[: len(lanes) * (part.stop - part.start)].reshape(len(lanes), -1)
                arguments = job, bounds, lanes, part.start, np.dot(packed, self.packed[part].T, out)
                if not select:
                    select.append(bound_to_types(_select, *arguments))
                select[0](*arguments)
                if not (unfinished := found.counts[span][lanes] < self.question.k).all():
                    lanes, packed = lanes[unfinished], packed[unfinished]
                    if not len(lanes):
                        return

        most = int(np.clip(_CELLS_PER_JOB // self.packed.size, 64, 512))
        with single_threaded_blas():
            jobs = even_spans(len(queries.rows), most, self.n_threads)
            run(work, jobs, self.n_threads, lambda span: advance(span.stop - span.start))
        sort_long_lists(found, self.n_threads)
