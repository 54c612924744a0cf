"""Measure every pair: for small jobs, and where a filter would let most pairs through anyway.

kernels/table.h has the loops.
"""

from functools import partial
from typing import Any

import numpy as np

from cpu_fallback import native
from cpu_fallback.native import Kernels, aligned
from cpu_fallback.plain import distances
from cpu_fallback.request import Advance, Array, Found, Kind, Metric, Request, Rows
from cpu_fallback.threads import run_spans

_LANES = 16  # as in kernels/table.h
_CELLS_PER_JOB = 2**22


def _by_column(kernels: Kernels, rows: Any) -> Array:
    columns = aligned((-(-rows.n // _LANES), rows.width, _LANES), np.float64)
    columns[-1:] = 0.0
    kernels.fill_columns(rows, columns)
    return columns


class TableIndex:
    name = "table"
    is_reusable = False

    def __init__(self, kernels: Kernels, request: Request, n_threads: int) -> None:
        self.kernels, self.n_threads = kernels, n_threads
        self.references = native.rows_record(request.references)
        self.columns = _by_column(kernels, self.references)

    def scan(self, request: Request, advance: Advance) -> None:
        given = native.request_record(request, self.references)
        search = partial(self.kernels.search_table, given, self.columns)
        size = _CELLS_PER_JOB // (self.columns.size + 64 * request.list_length) + 1
        run_spans(search, len(request.queries.ids), size, self.n_threads, advance)


def squared_distances(first: Rows, second: Rows, metric: Metric, n_threads: int) -> Array:
    """The exact table between two small sets of rows, both dense or both sparse."""
    if (kernels := native.kernels()) is None:
        return distances.squared_distances(first, second, metric)
    out = np.empty((len(first.ids), len(second.ids)))
    unused = Found.blank(len(out), 1, np)
    references = native.rows_record(second)
    given = native.request_record(
        Request(Kind.NEAREST, 1, metric, first, second, unused), references
    )
    if hasattr(first.source, "indptr"):
        fill, size = partial(kernels.sparse_distance_table, given, out), 2**16 // (out.shape[1] + 1)
    else:
        columns = _by_column(kernels, references)
        fill = partial(kernels.distance_table, given, columns, out)
        size = _CELLS_PER_JOB // (columns.size + 1)
    run_spans(fill, len(out), size + 1, n_threads)
    return out
