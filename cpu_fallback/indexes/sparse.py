"""Lists of the rows that hold each column, so that a query costs only its stored values.

kernels/sparse.h has the loops.
"""

from functools import partial

import numpy as np

from cpu_fallback import native
from cpu_fallback.native import Kernels
from cpu_fallback.request import Advance, Kind, Request
from cpu_fallback.threads import run_spans

_PRODUCTS_PER_JOB = 2**22


class SparseIndex:
    name = "sparse"
    is_reusable = True

    def __init__(self, kernels: Kernels, request: Request, n_threads: int) -> None:
        self.kernels, self.n_threads, references = kernels, n_threads, request.references
        described = np.empty((4, len(references.ids)))
        kernels.describe_sparse(native.rows_record(references), described)
        norms, sizes, are_whole, lengths = described
        order = np.lexsort((sizes, -norms if request.kind == Kind.FARTHEST else norms))
        self.references, n_stored = native.rows_record(references.at(order)), int(lengths.sum())
        starts = np.zeros(references.source.shape[1] + 2, np.int64)
        self.lists = native.Lists(
            starts=starts,
            norms=norms[order],
            sizes=sizes[order],
            positions=np.empty(n_stored, np.int32),
            values=np.empty(n_stored),
            run_ends=np.empty(len(order), np.int32),
            are_whole=bool(are_whole.all()),
        )
        kernels.fill_lists(self.references, self.lists)
        # For a query that is like the references.
        self.n_products = 64 + int(np.square(np.diff(starts)).sum()) // len(order)

    def scan(self, request: Request, advance: Advance) -> None:
        given = native.request_record(request, self.references)
        search = partial(self.kernels.search_sparse, given, self.lists)
        size = max(_PRODUCTS_PER_JOB // self.n_products, 16)
        run_spans(search, len(request.queries.ids), size, self.n_threads, advance)
