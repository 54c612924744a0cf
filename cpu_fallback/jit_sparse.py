"""Search sparse rows through lists of the rows that hold each column.

A query meets the rows that it shares a column with through those lists. Any other row is at
|q|² + |r|², so those are taken in order of norm until none can matter.
"""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.jit_options import bound_to_types, frozen_tile, inlined, kernel
from cpu_fallback.jit_select import Job, measure, offer_upper, record, sort_long_lists
from cpu_fallback.question import Advance, Array, Found, Kind, Question, Tile
from cpu_fallback.threads import run, spans

_PRODUCTS_PER_JOB = 2**26


class _Rows(NamedTuple):
    norms: Array
    sizes: Array  # the magnitude that all of a row's stored values have, or NaN


class _Lists(NamedTuple):
    starts: Array
    positions: Array
    values: Array
    run_ends: Array  # a run of references has one norm and one size, and ascending ids
    rounding: float  # 0 where the arithmetic is exact


class _Scratch(NamedTuple):
    dots: Array
    met_by: Array
    met: Array
    uppers: Array


@inlined
def _meet(job: Job, lists: _Lists, scratch: _Scratch, query: int) -> int:
    """Fill `met` and `dots`. Where most rows will be met, it is cheaper to take them all."""
    data, columns, starts = job.queries.values
    row, (dots, met_by, met, _) = job.queries.rows[query], scratch
    n_products = n_met = 0
    for at in range(starts[row], starts[row + 1]):
        n_products += lists.starts[columns[at] + 1] - lists.starts[columns[at]]
    everyone = 2 * n_products > len(dots)
    if everyone:
        n_met = len(dots)
        for position in range(n_met):
            dots[position], met[position] = 0.0, position
    for at in range(starts[row], starts[row + 1]):
        value = np.float64(data[at])
        for item in range(lists.starts[columns[at]], lists.starts[columns[at] + 1]):
            position = lists.positions[np.uint64(item)]
            if not everyone and met_by[position] != query:
                dots[position], met_by[position], met[n_met] = 0.0, query, position
                n_met += 1
            dots[position] += value * lists.values[np.uint64(item)]
    return n_met


@inlined
def _is_done(job: Job, query: int) -> bool:
    return bool(job.found.counts[query] >= job.question.k)


@kernel
def _search(
    job: Job, lists: _Lists, own: _Rows, other: _Rows, scratch: _Scratch, first: int, stop: int
) -> None:
    dots, met_by, met, uppers = scratch
    sign = -1.0 if job.question.kind == Kind.FARTHEST else 1.0
    rounding, tags, keys = lists.rounding, job.references.tags, job.found.keys
    for query in range(first, stop):
        n_met, norm, tag = (
            _meet(job, lists, scratch, query),
            own.norms[query],
            job.queries.tags[query],
        )
        uppers[:] = keys[query, -1]
        for slot in range(n_met):
            at = np.uint64(met[slot])
            both = norm + other.norms[at]
            key, error = sign * (both - 2.0 * dots[at]), rounding * (both + 1e-280)
            dots[at] = key - error
            if key + error < uppers[-1] and tags[at] != tag and len(uppers) == job.question.k:
                offer_upper(uppers, key + error)
        for slot in range(n_met):
            position = met[slot]
            if dots[position] <= uppers[-1] and tags[position] != tag and not _is_done(job, query):
                if rounding:
                    measure(job, query, position)
                else:
                    record(job, query, position, dots[position] + 0.0)
        position, n_tied = 0, 0
        while n_met < len(dots) and position < len(dots) and not _is_done(job, query):
            both = norm + other.norms[position]
            if sign * both - rounding * (both + 1e-280) > keys[query, -1]:
                break
            if met_by[position] != query and tags[position] != tag:
                measure(job, query, position)
                # The same terms in the same order give the same key, so the rest of the run ties.
                n_tied += not rounding or norm == 0 or own.sizes[query] == other.sizes[position]
            if n_tied == job.question.k or position + 1 == lists.run_ends[position]:
                position, n_tied = lists.run_ends[position], 0
            else:
                position += 1


def _is_whole(values: Array, norms: Array) -> bool:
    """Sums of such values' products are exact, in any order."""
    return bool((np.rint(values) == values).all() and norms.max(initial=0) < 2.0**50)


def _described(rows: Any) -> _Rows:
    least, most = (np.zeros(rows.shape[0]) for _ in range(2))
    filled, sizes = np.diff(rows.indptr) > 0, np.abs(rows.data)
    least[filled] = np.minimum.reduceat(sizes, rows.indptr[:-1][filled])
    most[filled] = np.maximum.reduceat(sizes, rows.indptr[:-1][filled])
    return _Rows(rows.power(2) @ np.ones(rows.shape[1]), np.where(least == most, most, np.nan))


class SparseIndex:
    is_reusable = True

    def __init__(self, references: Tile, question: Question, n_threads: int) -> None:
        self.question, self.n_threads = question, n_threads
        rows = references.values[references.rows].astype(np.float64, copy=False)
        norms, sizes = _described(rows)
        sign = -1.0 if question.kind == Kind.FARTHEST else 1.0
        order = np.lexsort((np.nan_to_num(sizes, nan=-1.0), sign * norms))
        self.references, self.rows = (
            frozen_tile(references.at(order)),
            _Rows(norms[order], sizes[order]),
        )
        self.is_whole, self.by_column = _is_whole(rows.data, norms), rows[order].tocsc()
        changes = (np.diff(self.rows.norms) != 0) | (
            np.diff(np.nan_to_num(self.rows.sizes, nan=-1.0)) != 0
        )
        ends = np.append(np.flatnonzero(changes) + 1, len(order))
        self.run_ends = np.repeat(ends, np.diff(ends, prepend=0))

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        rows, columns = queries.values[queries.rows].astype(np.float64, copy=False), self.by_column
        own, (n, width) = _described(rows), columns.shape
        is_exact = self.is_whole and _is_whole(rows.data, own.norms)
        lists = _Lists(
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.uint32),
            columns.data,
            self.run_ends,
            0.0 if is_exact else (width + 16) * 2.0**-51,
        )
        job = Job(self.question, frozen_tile(queries), self.references, found)
        # A count keeps no list of upper bounds, which a length other than k says.
        n_uppers = self.question.k + (self.question.kind == Kind.COUNT)

        def arguments(span: slice) -> tuple[object, ...]:
            scratch = _Scratch(
                np.empty(n), np.full(n, -1), np.empty(n, np.int64), np.empty(n_uppers)
            )
            return job, lists, own, self.rows, scratch, span.start, span.stop

        search = bound_to_types(_search, *arguments(slice(0, 0)))
        per_query = 1 + np.diff(lists.starts)[rows.indices].sum() // len(own.norms)
        size = min(_PRODUCTS_PER_JOB // per_query, len(own.norms) // (4 * self.n_threads))
        jobs = spans(len(own.norms), max(size, 16))
        run(
            lambda span: search(*arguments(span)),
            jobs,
            self.n_threads,
            lambda span: advance(span.stop - span.start),
        )
        sort_long_lists(found, self.n_threads)
