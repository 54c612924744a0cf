"""Search by matrix products: BLAS for dense rows, SciPy for sparse ones.

A product gives |r|² - 2 q·r, less an allowance for its rounding that grows with both norms.
Adding the query's share makes it a lower bound on the key, in the filter's units.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cpu_fallback.jit_options import (
    bound_to_types,
    frozen,
    frozen_tile,
    inlined,
    kernel,
    loose_kernel,
)
from cpu_fallback.jit_prepare import place, thinned
from cpu_fallback.jit_select import Notes, Search, new_notes, note, offer_upper, settle
from cpu_fallback.jit_simd import LANES, lanes_under, pop_lane
from cpu_fallback.question import Advance, Array, Found, Kind, Question, Tile
from cpu_fallback.space import UNCLAMPED, Space
from cpu_fallback.threads import run, single_threaded_blas, spans

_CELLS_PER_JOB = 2**34  # of queries x references x columns: under a second


class _Bounds(NamedTuple):
    """How a product's entries relate to keys. A norm is inf where its row was clamped."""

    reference_norms: Array
    squared_scale: float
    rounding: float
    floor: float
    surplus: float  # the most that category mismatches add to a distance in filter space


@loose_kernel
def _pack(values: Array, rows: Array, space: Space, out: Array, norms: Array) -> None:
    for i in range(len(rows)):
        point = out[i]
        place(values, rows[i], space, point)
        norm = 0.0
        for column in range(values.shape[1]):
            norm += np.float64(point[column]) ** 2
        norms[i] = norm


@inlined
def _limit(
    search: Search, bounds: _Bounds, query: int, norm: float, notes: Notes, lane: int
) -> float:
    """A product entry over this cannot matter to the query."""
    kind = search.question.kind
    if kind == Kind.COUNT and search.found.counts[query] >= search.question.k:
        return -np.inf
    bound = search.found.keys[query, -1] * bounds.squared_scale + bounds.floor
    if kind == Kind.FARTHEST:
        if norm == np.inf:
            return np.inf
        # The floor lets clamped rows pass, however far the last entry is.
        bound = max(bound + bounds.surplus + norm * (1.0 + bounds.rounding), -1e38)
    elif norm < np.inf:
        bound -= norm * (1.0 - bounds.rounding)
    else:
        return np.inf
    return float(min(bound, notes.uppers[lane, -1]))


@kernel
def _select(
    search: Search,
    bounds: _Bounds,
    first_query: int,
    norms: Array,
    notes: Notes,
    first_position: int,
    product: Array,
) -> None:
    metric, n_references = search.question.metric, len(bounds.reference_norms)
    lazy = search.question.kind != Kind.COUNT and metric.n_codes == 0 and metric.group == 1
    spare = notes.lowers.shape[1] // 2 if lazy else 0
    for lane in range(len(product)):
        query, norm, row = first_query + lane, norms[lane], product[lane]
        limit = _limit(search, bounds, query, norm, notes, lane)
        for group in range(len(row) // LANES):
            hits = lanes_under(row, group, limit)
            while hits:
                hit, hits = pop_lane(hits)
                lower, position = row[group * LANES + hit], first_position + group * LANES + hit
                if lower > limit or position >= n_references:
                    continue
                if search.references.ids[position] == search.queries.ids[query]:
                    continue
                error = 2.0 * bounds.rounding * (norm + bounds.reference_norms[position])
                if lazy:
                    offer_upper(notes, lane, lower + error + 2.0 * bounds.floor)
                if note(notes, lane, lower, position) or not lazy:
                    settle(search, query, notes, lane, limit, spare)
                limit = _limit(search, bounds, query, norm, notes, lane)
        if first_position + len(row) >= n_references:
            settle(search, query, notes, lane, limit, np.int64(0))


class _ProductIndex:
    question: Question
    references: Tile
    bounds: _Bounds
    n_threads: int
    queries_per_job: int

    def _products(self, queries: Tile, span: slice) -> Iterator[tuple[Array, int, Array]]:
        """The queries' norms, a first reference position, and the product from there on."""
        raise NotImplementedError

    @property
    def _sign(self) -> float:
        return -1.0 if self.question.kind == Kind.FARTHEST else 1.0

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        search = Search(self.question, frozen_tile(queries), self.references, found)
        counting, k = self.question.kind == Kind.COUNT, self.question.k
        select: list[Callable[..., None]] = []

        def work(span: slice) -> None:
            notes = new_notes(span.stop - span.start, 1 if counting else k)
            for norms, position, product in self._products(queries, span):
                arguments = search, self.bounds, span.start, norms, notes, position, product
                if not select:
                    select.append(bound_to_types(_select, *arguments))
                select[0](*arguments)
                if counting and found.counts[span].min() >= k:
                    break

        n = len(queries.rows)
        n_jobs = -(-n // (self.queries_per_job * self.n_threads)) * self.n_threads
        with single_threaded_blas():
            jobs = spans(n, -(-n // n_jobs))
            run(work, jobs, self.n_threads, lambda span: advance(span.stop - span.start))


class BlasIndex(_ProductIndex):
    def __init__(self, references: Tile, question: Question, space: Space, n_threads: int) -> None:
        self.question, self.space, self.n_threads = question, space, n_threads
        references = thinned(references, question.copies)
        n, width = len(references.rows), references.values.shape[1]
        # In random order limits tighten quickly, however the data was sorted.
        order = np.random.default_rng(0).permutation(n)
        references = Tile(references.values, references.rows[order], references.ids[order])
        self.references = frozen_tile(references)
        self.packed = np.zeros((-(-n // LANES) * LANES, width + 1), np.float32)
        norms = np.empty(n)

        def pack(span: slice) -> None:
            norms[span] = self._pack(references, span, self.packed[span])

        run(pack, spans(n, max(1, 2**19 // width)), n_threads)
        # A clamped row passes every filter, and is judged by its exact distance alone.
        self.packed[:n, width] = np.where(
            norms < np.inf, norms * (self._sign - space.rounding), -3e38
        )
        metric, squared_scale = question.metric, space.scale**2
        surplus = metric.n_codes * metric.penalty * squared_scale * (1 + space.rounding)
        self.bounds = _Bounds(norms, squared_scale, space.rounding, space.floor**2, surplus)
        self.queries_per_job = int(np.clip(_CELLS_PER_JOB // self.packed.size, 64, 512))
        self.references_per_product = 1024

    def _pack(self, tile: Tile, span: slice, out: Array) -> Array:
        norms = np.empty(span.stop - span.start)
        _pack(frozen(tile.values), frozen(tile.rows[span]), self.space, out, norms)
        norms[norms >= UNCLAMPED] = np.inf
        return norms

    def _products(self, queries: Tile, span: slice) -> Iterator[tuple[Array, int, Array]]:
        packed = np.zeros((span.stop - span.start, self.packed.shape[1]), np.float32)
        norms = self._pack(queries, span, packed)
        packed *= -2.0 * self._sign
        packed[:, -1] = 1.0
        memory = np.empty(len(packed) * self.references_per_product, np.float32)
        for part in spans(len(self.packed), self.references_per_product):
            out = memory[: len(packed) * (part.stop - part.start)].reshape(len(packed), -1)
            yield norms, part.start, np.dot(packed, self.packed[part].T, out=out)


class SparseIndex(_ProductIndex):
    """In float64 and uncentred, because centring would fill the rows."""

    def __init__(self, references: Tile, question: Question, n_threads: int) -> None:
        self.question, self.n_threads = question, n_threads
        self.references = frozen_tile(references)
        rows, norms = self._rows(references, slice(None))
        padded = -(-len(norms) // LANES) * LANES
        rows.resize(padded, rows.shape[1])
        self.transposed = rows.T.tocsr()
        rounding = (rows.shape[1] + 16) * 2.0**-51
        self.offsets = np.zeros(padded)
        self.offsets[: len(norms)] = norms * (self._sign - rounding)
        self.bounds = _Bounds(norms, 1.0, rounding, 1e-300, 0.0)
        self.queries_per_job = max(1, 2**18 // padded)

    @staticmethod
    def _rows(tile: Tile, span: slice) -> tuple[Array, Array]:
        rows = tile.values[tile.rows[span]].astype(np.float64)
        return rows, np.asarray(rows.power(2).sum(axis=1)).ravel()

    def _products(self, queries: Tile, span: slice) -> Iterator[tuple[Array, int, Array]]:
        rows, norms = self._rows(queries, span)
        product = ((rows * (-2.0 * self._sign)) @ self.transposed).toarray(order="C")
        product += self.offsets
        yield norms, 0, product
