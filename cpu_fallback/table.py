"""Search by measuring every pair, for when a filter would let most of them through."""

import numpy as np

from cpu_fallback.exact import squared_distances
from cpu_fallback.lists import in_order, merge_lists, row_starts
from cpu_fallback.question import NO_ROW, Advance, Array, Found, Kind, Question, Tile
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


class TableIndex:
    """For lists, not counts."""

    is_reusable = False

    def __init__(self, references: Tile, question: Question, n_threads: int) -> None:
        self.references, self.question, self.n_threads = references, question, n_threads
        self.values = references.values[references.rows].astype(np.float64)

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        k, metric = self.question.k, self.question.metric

        def work(span: slice) -> None:
            table = squared_distances(queries.values[queries.rows[span]], self.values, metric, 1)
            if self.question.kind == Kind.FARTHEST:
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

        cells = 2**17 if metric.group == 1 else 2**21
        jobs = spans(len(queries.rows), max(16, cells // len(self.values)))
        run(work, jobs, self.n_threads, lambda span: advance(span.stop - span.start))
