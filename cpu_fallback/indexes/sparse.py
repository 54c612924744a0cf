"""Lists of the rows that hold each column, so that a query costs only its stored values.

kernels/sparse.h has the loops.
"""

from functools import partial

import numpy as np

from cpu_fallback import native
from cpu_fallback.native import Kernels
from cpu_fallback.request import Advance, Array, Kind, Request, Rows
from cpu_fallback.threads import run_spans

_PRODUCTS_PER_JOB = 2**22
_ALWAYS_NARROW = 2**16


class SparseIndex:
    name = "sparse"
    is_reusable = True

    def __init__(self, kernels: Kernels, request: Request, n_threads: int) -> None:
        self.kernels, self.n_threads, references = kernels, n_threads, request.references
        self.used: Array | None = None
        if references.source.shape[1] > max(references.source.nnz, _ALWAYS_NARROW):
            self.used = np.unique(references.source.indices)
        references = self._narrowed(references)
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

    def _narrowed(self, rows: Rows) -> Rows:
        """Each run of columns that no reference holds becomes one column, so that it costs nothing.

        A query may then have several values in one column, which a distance adds in their order.
        """
        if self.used is None:
            return rows
        csr = rows.source[rows.positions]
        columns = self.used.searchsorted(csr.indices) + self.used.searchsorted(csr.indices, "right")
        narrow = type(csr)((csr.data, columns, csr.indptr), (csr.shape[0], 2 * len(self.used) + 1))
        return rows._replace(source=narrow, positions=np.arange(csr.shape[0]))

    def scan(self, request: Request, advance: Advance) -> None:
        request = request._replace(queries=self._narrowed(request.queries))
        given = native.request_record(request, self.references)
        search = partial(self.kernels.search_sparse, given, self.lists)
        size = max(_PRODUCTS_PER_JOB // self.n_products, 16)
        run_spans(search, len(request.queries.ids), size, self.n_threads, advance)
