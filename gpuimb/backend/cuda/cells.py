"""Count among a query's likely neighbours first.

A count stops at its limit, but rows met in scrambled order seldom lie inside a small radius.
Among the rows that share a query's nearest pivot they often do: on the standard workload this
settles 98% of ENN's queries, and cuts the pairs compared to about a third.
"""

from collections.abc import Callable

import numpy as np

from cpu_fallback.question import Found, Kind
from gpuimb._core.arrays import Array, namespace, to_host
from gpuimb.backend.base import Request
from gpuimb.backend.matrix import Rows

N_CELLS = 32
WORTHWHILE_PAIRS = 2**39  # fewer do not repay a set of launches for each cell


def search_by_cells(request: Request, search: Callable[[Request], Found]) -> Found:
    question, queries, references = request[:3]
    if question.kind != Kind.COUNT or len(queries.ids) * len(references.ids) < WORTHWHILE_PAIRS:
        return search(request)
    xp = namespace(queries.ids)
    pivots = references.ids[:: -(-len(references.ids) // N_CELLS)].copy()

    def cells_of(rows: Rows) -> Array:
        nearest = question._replace(kind=Kind.NEAREST, k=1, copies=1)
        nobody = xp.full(len(rows.ids), -1, np.int64)
        return search(Request(nearest, rows, Rows(references.matrix, pivots), nobody)).ids[:, 0]

    of_queries, of_references = cells_of(queries), cells_of(references)
    counts = xp.zeros(len(queries.ids), np.int64)
    for pivot in to_host(pivots).tolist():
        asking = xp.flatnonzero(of_queries == pivot)
        local = Rows(references.matrix, references.ids[of_references == pivot])
        counts[asking] = search(request.for_queries(asking)._replace(references=local)).counts
    unfinished = xp.flatnonzero(counts < question.k)
    counts[unfinished] = search(request.for_queries(unfinished)).counts
    assert request.within is not None
    assert request.before is not None
    return Found(request.within[:, None], request.before[:, None], counts)
