"""Wide sparse rows on a GPU: their search, their lengths and their k-means pass."""

from functools import cached_property

import numpy as np

from cpu_fallback.request import Advance, Request, Rows
from gpuimb._core.arrays import Array, cast, namespace, owners, stable_argsort, tally
from gpuimb._core.types import SparseMatrix
from gpuimb.backend.cuda.launch import Kernel, Turns

_RUN = 2048  # as in kernels/sparse.cu


def _kernel(name: str) -> Kernel:
    return Kernel("sparse", name, np.float64)


class SparseRows:
    """A canonical CSR matrix of CuPy's, in the forms that the kernels read."""

    def __init__(self, csr: SparseMatrix) -> None:
        self.xp = xp = namespace(csr.data)
        self.n, self.width = csr.shape
        self.values = xp.ascontiguousarray(cast(csr.data, np.float64))
        places, starts = (xp.ascontiguousarray(a, np.int32) for a in (csr.indices, csr.indptr))
        self.by_row = self.values, places, starts

    @cached_property
    def by_column(self) -> tuple[Array, Array, Array]:
        xp, (values, places, starts) = self.xp, self.by_row
        order, column_starts = stable_argsort(places), xp.zeros(self.width + 1, np.int32)
        column_starts[1:] = xp.cumsum(tally(places, self.width))
        return values[order], owners(xp.diff(starts))[order].astype(np.int32), column_starts

    def squared_lengths(self) -> Array:
        norms: Array = self.xp.empty(self.n)
        _kernel("squared_lengths").over(self.n, self.values, self.by_row[2], self.n, norms)
        return norms

    def divide_by_largest(self) -> None:
        """Divide each row by its largest magnitude, in place."""
        _kernel("divide_by_largest").over(self.n, self.values, self.by_row[2], self.n)

    def assign(self, centres: Array, weights: Array, labels: Array) -> None:
        slopes, offsets = -2 * centres * weights, (centres * centres * weights).sum(axis=1)
        _kernel("assign_sparse").over(
            self.n, *self.by_row, self.n, self.width, slopes, offsets, len(offsets), labels
        )

    def cluster_sums(self, labels: Array, n_clusters: int) -> Array:
        sums: Array = self.xp.empty((2, n_clusters, self.width))
        _kernel("sum_sparse").over(
            16 * sums.size, *self.by_column, self.width, labels, n_clusters, sums
        )
        return sums


def _is_whole(rows: SparseRows, norms: Array) -> bool:
    """Whether sums of its products are exact, so that rows which tie need not be measured."""
    return bool((rows.values == rows.xp.rint(rows.values)).all() & (norms.max() < 2.0**50))


class CudaSparseIndex:
    name = "CUDA sparse"
    is_reusable = True

    def __init__(self, references: Rows, turn_seconds: float) -> None:
        self.references, self.turn_seconds = references, turn_seconds
        self.rows = SparseRows(references.source)
        self.norms = self.rows.squared_lengths()
        self.is_whole = _is_whole(self.rows, self.norms)

    def scan(self, request: Request, advance: Advance) -> None:
        kind, k, _, queries, _, found, *_ = request
        ours, theirs, turns = SparseRows(queries.source), self.rows, Turns(self.turn_seconds)
        norms, cursors = ours.squared_lengths(), ours.xp.zeros(ours.n, np.int32)
        is_exact = self.is_whole and _is_whole(ours, norms)
        arguments = (
            *(*ours.by_row, norms, queries.tags, *theirs.by_row, self.norms, *theirs.by_column),
            *(self.references.ids, self.references.tags, theirs.n, int(kind)),
            *(k, 0.0 if is_exact else (ours.width + 16) * 2.0**-51, *found),
            *(cursors, turns.state, turns.nanoseconds),
        )
        turns.run(
            lambda: _kernel("search_sparse").launch((ours.n,), 32, *arguments),
            ours.n * -(-theirs.n // _RUN),
            lambda share: advance(share * ours.n),
        )
