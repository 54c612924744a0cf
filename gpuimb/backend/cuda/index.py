"""The exact search on a GPU.

References are met in stages of growing size, in scrambled order. In each stage a float32 filter
lists the rows that could beat a query's current last entry, and an exact pass merges them in,
which tightens the next stage's filter. A stage therefore lists about (growth - 1) * k rows a
query whatever the data's size, and float64 work stays a small share.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.categories import width_with_indicators, with_indicators
from cpu_fallback.question import Advance, Found, Kind, Question, Tile
from cpu_fallback.space import CLAMP, UNCLAMPED, fit_space
from gpuimb._core.arrays import Array, cast, namespace, to_host
from gpuimb.backend.cuda.launch import Kernel, Tuning

# In pairs x columns: a few tenths of a second. No launch is longer, and the host waits after this
# much, so that Ctrl-C and the progress bar keep up with the device.
CELLS_BETWEEN_WAITS = 2**42
# Indicators for a category. The CPU's single parity bit would let through too many candidates here.
CODE_BUCKETS = 8


class Candidates(NamedTuple):
    positions: Array
    sizes: Array
    wants_direct: Array


def capacity_for(question: Question, tuning: Tuning) -> int:
    """Several times a stage's expected candidates: overflow is then a one-in-millions event."""
    return tuning.growth * (12 + 4 * question.k)


def packed_width(width: int, question: Question) -> int:
    return width_with_indicators(width, question.metric, CODE_BUCKETS)


def _scrambled(xp: Any, n: int) -> Array:
    """A permutation whose every prefix is spread evenly over 0 to n."""
    step = int(n * 0.6180339887) | 1
    while math.gcd(step, n) != 1:
        step += 1
    return xp.arange(n, dtype=np.int64) * step % n


class CudaIndex:
    def __init__(self, references: Tile, question: Question, tuning: Tuning) -> None:
        self.question, self.tuning = question, tuning
        self.xp = xp = namespace(references.values)
        self.n_sms = xp.cuda.Device().attributes["MultiProcessorCount"]
        self.width, self.dtype = references.values.shape[1], references.values.dtype
        self.depth = -(-packed_width(self.width, question) // tuning.depth) * tuning.depth
        self.sign = -1.0 if question.kind == Kind.FARTHEST else 1.0
        self.references = references = self._thinned_and_scrambled(references)
        values, rows = self._as_numbers(references.at(slice(128)))
        self.space = fit_space(to_host(cast(values[rows], np.float64)), question.metric)
        self.packed, norms = self.pack(references, 1.0, tuning.tile_references)
        # A clamped row passes the expanded filter, and is judged by its exact distance alone.
        terms = xp.where(norms < np.inf, norms * ((self.sign - self.space.rounding) / 2), -1e38)
        self.terms = terms.astype(np.float32)
        self._filter_kernel = Kernel("filter", "filter_pairs", np.float32, tuning)
        self._refine_kernel = Kernel("refine", "refine", self.dtype)
        self._queued = 0

    def _thinned_and_scrambled(self, tile: Tile) -> Tile:
        """Later copies of a row go, because all of them would tie and pass the filter."""
        xp, n, copies = self.xp, len(tile.rows), self.question.copies
        digests = xp.empty(n, np.uint64)
        Kernel("prepare", "digest_rows", self.dtype).over(
            n, tile.values, tile.rows, n, self.width, digests
        )
        order = xp.argsort(digests)  # stable, so copies stay in id order
        if n > copies:
            differs = xp.empty(n, bool)
            Kernel("prepare", "mark_changes", self.dtype).over(
                n, tile.values, tile.rows[order], n, self.width, differs
            )
            groups = xp.cumsum(differs)
            keep = xp.ones(n, bool)
            keep[copies:] = groups[copies:] != groups[:-copies]
            order = order[keep]
        order = order[_scrambled(xp, len(order))]
        return tile.at(order)

    def _as_numbers(self, tile: Tile) -> tuple[Array, Array]:
        if not (metric := self.question.metric).n_codes:
            return tile.values, tile.rows
        values = cast(tile.values[tile.rows], np.float64)
        return with_indicators(values, metric, CODE_BUCKETS, self.xp), self.xp.arange(len(values))

    def pack(self, tile: Tile, sign: float, tile_rows: int) -> tuple[Array, Array]:
        n, space = len(tile.rows), self.space
        n_padded = -(-n // tile_rows) * tile_rows
        packed = self.xp.empty((n_padded // tile_rows, self.depth, tile_rows), np.float32)
        norms = self.xp.empty(n_padded, np.float64)
        values, rows = self._as_numbers(tile)
        Kernel("prepare", "pack_rows", values.dtype).over(
            n_padded,
            *(values, rows, n, n_padded, values.shape[1]),
            *(self.xp.asarray(space.centre), space.scale * space.stretch),
            *(CLAMP, UNCLAMPED),
            *(sign, self.depth, tile_rows, packed, norms),
        )
        return packed, norms

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        xp, question, tuning = self.xp, self.question, self.tuning
        n_queries, n = len(queries.rows), len(self.references.rows)
        candidates = Candidates(
            xp.empty((n_queries, capacity_for(question, tuning)), np.int32),
            xp.zeros(n_queries, np.int32),
            xp.zeros(n_queries, bool),
        )
        first = min(n, -(-2 * question.k // 32) * 32)
        self.refine(queries, found, candidates, 0, first, filtered=False)
        advance(n_queries * first / n)
        pending, slots, packed = found, xp.arange(n_queries), None
        while first < n:
            if question.kind == Kind.COUNT:
                unfinished = xp.flatnonzero(pending.counts < question.k)
                if not len(unfinished):
                    break
                if len(unfinished) < len(slots):
                    slots, pending, packed = slots[unfinished], pending.part(unfinished), None
                    queries = queries.at(unfinished)
                    candidates = candidates._replace(wants_direct=candidates[2][unfinished])
            packed = packed or self.pack(queries, -self.sign, tuning.tile_queries)
            most = max(CELLS_BETWEEN_WAITS // (len(slots) * self.depth), tuning.tile_references)
            stop = min(n, first * tuning.growth, first + most)
            self._filter(packed, pending, candidates, first, stop)
            self.refine(queries, pending, candidates, first, stop, filtered=True)
            if pending is not found:
                found.counts[slots] = pending.counts
            self._wait_if_far_ahead(len(slots) * (stop - first) * self.depth)
            advance(n_queries * (stop - first) / n)
            first = stop
        advance(n_queries * (n - first) / n)

    def _wait_if_far_ahead(self, cells: int) -> None:
        self._queued += cells
        if self._queued >= CELLS_BETWEEN_WAITS:
            self.xp.cuda.get_current_stream().synchronize()
            self._queued = 0

    def _filter(
        self, packed: tuple[Array, Array], found: Found, out: Candidates, first: int, stop: int
    ) -> None:
        tuning, space, metric = self.tuning, self.space, self.question.metric
        query_tiles = len(packed[0])
        tiles = -(-stop // tuning.tile_references) - first // tuning.tile_references
        # Short spans when queries are few, so that there are blocks enough to fill the chip.
        span = min(tuning.span, tiles * query_tiles // (16 * self.n_sms))
        span = max(span, -(-tiles // 65535))
        squared_scale = space.scale**2
        surplus = metric.n_codes * metric.penalty * squared_scale * (1 + space.rounding)
        self._filter_kernel.launch(
            (query_tiles, -(-tiles // span)),
            tuning.threads,
            *(*packed, len(found.keys), self.packed, self.terms, first, stop, span, self.depth),
            *(int(self.question.kind), found.keys, found.keys.shape[1]),
            *(squared_scale, space.rounding, space.floor, surplus),
            *(out.wants_direct, out.positions.shape[1], out.sizes, out.positions),
        )

    def refine(
        self,
        queries: Tile,
        found: Found,
        candidates: Candidates,
        first: int,
        stop: int,
        *,
        filtered: bool,
    ) -> None:
        kind, k, _, metric, _ = self.question
        self._refine_kernel.over(
            32 * len(queries.rows),
            *(
                *queries[:2],
                queries.tags,
                len(queries.rows),
                *self.references,
                first,
                stop,
                filtered,
            ),
            *(self.width, metric.n_codes, metric.group, metric.penalty, int(kind), k),
            *(candidates.positions.shape[1], candidates.sizes, candidates.positions),
            *(candidates.wants_direct, *found),
        )
