"""Search by measuring every pair, for when a filter would let most of them through."""

import numpy as np

from cpu_fallback.plain.distances import squared_distances
from cpu_fallback.plain.lists import in_order, merge_lists, row_starts
from cpu_fallback.request import NO_ROW, Advance, Array, Kind, Request
from cpu_fallback.threads import run, spans


def _best(table: Array, k: int) -> Array:
    """Each row's k least entries' flat positions. The earlier of two equals wins."""
    if k >= table.shape[1]:
        return np.arange(table.size).reshape(table.shape)
    edges = np.partition(table, k - 1, axis=1)[:, k - 1, None]
    chosen = table <= edges
    if np.count_nonzero(chosen) > k * len(table):
        tied = np.flatnonzero(np.count_nonzero(chosen, axis=1) > k)
        rows, edge = table[tied], edges[tied]
        nearer, on_edge = rows < edge, rows == edge
        room = k - np.count_nonzero(nearer, axis=1, keepdims=True)
        chosen[tied] = nearer | (on_edge & (on_edge.cumsum(axis=1, dtype=np.int32) <= room))
    return np.flatnonzero(chosen).reshape(-1, k)


class PlainTableIndex:
    """Measures every pair in NumPy. It answers searches for lists, and not counts."""

    name = "plain table"
    is_reusable = False

    def __init__(self, request: Request, n_threads: int) -> None:
        self.references, self.n_threads = request.references, n_threads

    def scan(self, request: Request, advance: Advance) -> None:
        kind, k, metric, queries, _, found, *_ = request

        def work(span: slice) -> None:
            table = squared_distances(queries.at(span), self.references, metric)
            if kind == Kind.FARTHEST:
                np.negative(table, out=table)
            table[queries.tags[span, None] == self.references.tags] = np.inf
            best = _best(table, k)
            keys = table.take(best)
            ids = np.where(keys < np.inf, self.references.ids[best - row_starts(table)], NO_ROW)
            lists = in_order(keys, ids)
            if short := k - best.shape[1]:
                widen = ((0, 0), (0, short))
                lists = np.pad(lists[0], widen, constant_values=np.inf), np.pad(lists[1], widen)
                lists[1][:, -short:] = NO_ROW
            merge_lists(found.part(span), *lists)

        jobs = spans(len(queries.ids), max(16, 2**21 // len(self.references.ids)))
        run(work, jobs, self.n_threads, lambda span: advance(span.stop - span.start))
