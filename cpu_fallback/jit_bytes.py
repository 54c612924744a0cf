"""Search by products of rows rounded to bytes, which bound the distance all the same.

Write a row's kept columns as x = x' + δ, where x' is whole multiples of the row's own step. Then
q·r - q'·r' = δq·r' + q·δr, and 2|a·b| ≤ λ|a|² + |b|²/λ for any λ, so each row has a share of the
error that does not depend on the other. Columns too narrow to matter are left out: they add at
least nothing to a squared distance, and at most twice their squares in both rows.
"""

from typing import NamedTuple

import numpy as np

from cpu_fallback import jit_byte_dots as dots
from cpu_fallback.jit_bounds import (
    ALWAYS_PASSES,
    Bounds,
    limit_of,
    meeting_order,
    settle,
    take_hits,
)
from cpu_fallback.jit_byte_dots import QUERIES_AT_ONCE
from cpu_fallback.jit_options import bound_to_types, frozen, frozen_tile, kernel, loose_kernel
from cpu_fallback.jit_prepare import place
from cpu_fallback.jit_select import Job, new_notes, sort_long_lists
from cpu_fallback.jit_simd import LANES, prefetch
from cpu_fallback.jit_tree import aligned
from cpu_fallback.question import Advance, Array, Found, Kind, Question, Tile
from cpu_fallback.space import UNCLAMPED, Space
from cpu_fallback.threads import even_spans, run, spans

LARGEST, BIAS = dots.CHOSEN.largest, dots.CHOSEN.bias
MOST_COLUMNS = 2**31 // BIAS**2  # a sum of more products could overflow
_LAMBDA = 1 / (1.125 * BIAS)  # the usual |δ| / |x|, at which the bound is tightest
entries_under = dots.entries_under_by(dots.CHOSEN)
_ROWS_AHEAD = 2  # rows are read in random order
_CELLS_PER_JOB = 2**35  # of queries x references x columns: under a second


class _Rounded(NamedTuple):
    values: Array  # int8
    steps: Array
    lows: Array  # the kept columns' squared norm, less the row's share of the error
    errors: Array


@loose_kernel
def _round(
    values: Array, rows: Array, space: Space, columns: Array, scratch: Array, out: _Rounded
) -> None:
    whole, kept = scratch[0], scratch[1, : len(columns)]
    for i in range(len(rows)):
        prefetch(values[rows[min(i + _ROWS_AHEAD, len(rows) - 1)]])
        place(values, rows[i], space, whole)
        norm = own = moved = 0.0
        for column in range(len(whole)):
            norm += whole[column] * whole[column]
        for j in range(len(kept)):
            kept[j] = whole[np.uint64(columns[j])]
        top = 0
        for bits in kept.view(np.int64):  # as integers, which the compiler can vectorise
            top = max(top, bits & 0x7FFFFFFFFFFFFFFF)
        step = np.float64(np.float32(max(np.int64(top).view(np.float64), 1e-15) / LARGEST))
        inverse, rounded = 1 / step, out.values[i]
        for j in range(len(kept)):
            level = np.rint(kept[j] * inverse)
            rounded[j] = np.int32(level)
            own += kept[j] * kept[j]
            moved += (kept[j] - level * step) ** 2
        most = (np.sqrt(own) + np.sqrt(moved)) ** 2
        share = (_LAMBDA + 2.0**-19) * most + moved / _LAMBDA + 1e-12 * norm + space.floor**2
        out.steps[i], out.lows[i], out.errors[i] = step, own - share, 2 * (share + norm - own)
        if norm >= UNCLAMPED:
            out.steps[i], out.lows[i], out.errors[i] = 0.0, -np.inf, np.inf


def _rounded(values: Array, rows: Array, space: Space, columns: Array, height: int = 0) -> _Rounded:
    width = -(-len(columns) // dots.COLUMNS_AT_ONCE) * dots.COLUMNS_AT_ONCE
    n = max(len(rows), height)
    out = _Rounded(np.zeros((n, width), np.int8), *np.zeros((3, n)))
    _round(frozen(values), frozen(rows), space, columns, np.empty((2, values.shape[1])), out)
    return out


def columns_if_sharp(sample: Array, space: Space, rank: int) -> Array | None:
    """The columns to keep, or None if bytes would let too many rows through.

    A query's list is expected to end at about its `rank`-th nearest row of the sample.
    """
    if not dots.IS_SUPPORTED or len(sample) < 4 * rank + 64:
        return None
    placed = np.clip((sample - space.centre) * space.scale, -1e6, 1e6).astype(np.float32)
    squares, probes = np.square(placed), slice(None, None, len(placed) // 32)
    norms = squares.sum(axis=1)
    table = norms + norms[probes, None] - 2 * placed[probes] @ placed.T
    reach = np.partition(table, rank, axis=1)[:, rank]
    energies = squares.mean(axis=0)
    order = energies.argsort()
    n_dropped = np.searchsorted(np.cumsum(energies[order]), np.median(reach) / 64)
    n_kept = -(-max(len(order) - n_dropped, 1) // dots.COLUMNS_AT_ONCE) * dots.COLUMNS_AT_ONCE
    columns = np.sort(order[-min(n_kept, MOST_COLUMNS) :])
    errors = _rounded(sample, np.arange(len(sample)), space, columns).errors / 2
    n_passing = (table - errors <= (reach + errors[probes])[:, None]).sum(axis=1).mean()
    return columns if n_passing - rank < len(sample) / 64 else None


class _Queries(NamedTuple):
    words: Array
    own: Array
    limits: Array
    lanes: Array  # those still searching, and spare places after them
    entries: Array


@kernel
def _scan(job: Job, bounds: Bounds, panels: Array, scales: Array, queries: _Queries) -> None:
    words, own, limits, lanes, entries = queries
    n_lanes, n_steps = len(limits), panels.shape[1] // 2
    for lane in range(n_lanes):
        lanes[lane], limits[lane] = lane, limit_of(job, bounds, lane)
    for panel in range(len(panels)):
        lanes[n_lanes : n_lanes + QUERIES_AT_ONCE] = lanes[0]
        any_hit = False
        for first in range(0, n_lanes, QUERIES_AT_ONCE):
            four = lanes[first:]
            masks = entries_under(
                panels[panel], scales[panel], words, own, limits, four, n_steps, entries
            )
            if masks[0] | masks[1] | masks[2] | masks[3]:
                for i in range(min(QUERIES_AT_ONCE, n_lanes - first)):
                    if masks[i]:
                        limit = take_hits(job, bounds, four[i], entries[i], masks[i], panel * LANES)
                        limits[four[i]], any_hit = limit, True
        if any_hit and job.question.kind == Kind.COUNT:
            n_before, n_lanes = n_lanes, 0
            for i in range(n_before):
                lanes[n_lanes] = lanes[i]
                n_lanes += limits[lanes[i]] > -np.inf
            if not n_lanes:
                break
    for i in range(n_lanes):
        settle(job, bounds, lanes[i], np.int64(0))


class ByteIndex:
    """For Euclidean nearest lists and counts."""

    is_reusable = True

    def __init__(
        self, references: Tile, question: Question, space: Space, columns: Array, n_threads: int
    ) -> None:
        self.question, self.space, self.n_threads = question, space, n_threads
        references = references.at(meeting_order(references, question, space))
        self.references, self.columns = frozen_tile(references), columns
        n, n_words = len(references.rows), -(-len(columns) // dots.COLUMNS_AT_ONCE) * 2
        n_panels = -(-n // LANES)
        self.panels = aligned((n_panels, n_words, LANES)).view(np.int32)
        self.scales, errors = aligned((n_panels, 2, LANES)), np.empty((n_panels, LANES))

        def pack(span: slice) -> None:
            rows = references.rows[span.start * LANES : span.stop * LANES]
            height = (span.stop - span.start) * LANES
            values, steps, lows, own = _rounded(references.values, rows, space, columns, height)
            values.view(np.uint8)[:] += BIAS
            self.panels[span] = values.view(np.int32).reshape(-1, LANES, n_words).swapaxes(1, 2)
            self.scales[span, 0] = steps.reshape(-1, LANES)
            self.scales[span, 1] = np.maximum(lows, ALWAYS_PASSES).reshape(-1, LANES)
            errors[span] = own.reshape(-1, LANES)

        run(pack, spans(n_panels, max(1, 2**15 // len(space.centre))), n_threads)
        self.errors = errors.ravel()[:n]

    def _arguments(self, job: Job, span: slice) -> tuple[object, ...]:
        rows, space = job.queries.rows[span], self.space
        values, steps, lows, errors = _rounded(job.queries.values, rows, space, self.columns)
        own = np.empty((len(rows), 2), np.int32)
        own[:, 0] = -BIAS * values.sum(axis=1, dtype=np.int32)
        own.view(np.float32)[:, 1] = -2 * steps
        queries = _Queries(
            values.view(np.int32),
            own,
            np.empty(len(rows), np.float32),
            np.empty(len(rows) + QUERIES_AT_ONCE, np.int64),
            aligned((QUERIES_AT_ONCE, LANES)),
        )
        k = 1 if self.question.kind == Kind.COUNT else self.question.k
        notes = new_notes(len(rows), k, spare=48 + len(self.columns) // 2)
        bounds = Bounds(span.start, lows, errors, self.errors, space.scale**2, notes)
        return job, bounds, self.panels, self.scales, queries

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        job = Job(self.question, frozen_tile(queries), self.references, found)
        scan = bound_to_types(_scan, *self._arguments(job, slice(0, 1)))
        most = int(np.clip(_CELLS_PER_JOB // self.panels.nbytes, 16, 512))
        run(
            lambda span: scan(*self._arguments(job, span)),
            even_spans(len(queries.rows), most, self.n_threads),
            self.n_threads,
            lambda span: advance(span.stop - span.start),
        )
        sort_long_lists(found, self.n_threads)
