"""What the CPU and CUDA back ends share: they meet the data one bounded tile at a time."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cpu_fallback.request import Found, Index, Kind, Request, Rows
from cpu_fallback.threads import even_spans
from gpuimb._core.arrays import Array, cast, joined, spans, tally, with_values
from gpuimb.backend.base import STAGES, Backend, ClusterStep, logger, stays_sparse
from gpuimb.backend.matrix import Matrix, Sparse, working_dtype
from gpuimb.backend.search import far_groups


class _Kept(NamedTuple):
    """An earlier search's index, in case a later one is among the same rows."""

    request: Request  # without its answer
    dtype: DTypeLike
    index: Index  # type: ignore[assignment]
    n_bytes: int

    def serves(self, new: Request, dtype: DTypeLike) -> bool:
        old = self.request
        return (
            all(a is b for a, b in zip(old.references, new.references, strict=True))
            and (self.dtype, old.metric, old.kind == Kind.FARTHEST)
            == (dtype, new.metric, new.kind == Kind.FARTHEST)
            and not (old.by_class or new.by_class)
            and new.n_copies <= old.n_copies
            and len(new.queries.ids) <= 4 * len(old.queries.ids)
        )


class LocalBackend(Backend):
    """A back end in this process."""

    def __init__(self) -> None:
        super().__init__()
        self._folds: dict[tuple[Matrix, Matrix], far_groups.Folded | None] = {}
        self._kept: list[_Kept] = []  # the latest last

    @abstractmethod
    def take(self, values: Array, rows: Array | slice, out: Array) -> None: ...

    @abstractmethod
    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        """Write blends of rows into `out`.

        `values` is C-ordered, and both are float32 or float64.
        """

    @abstractmethod
    def memory_available(self) -> int: ...

    @abstractmethod
    def _index(self, request: Request) -> Index: ...

    @abstractmethod
    def _scratch_per_query(self, request: Request) -> int: ...

    @abstractmethod
    def _cluster_tile(
        self, values: Array, centres: Array, weights: Array | None, labels: Array
    ) -> Array: ...

    def _in_place(self, matrix: Matrix, dtype: DTypeLike) -> bool:
        return matrix.direct is not None and (matrix.device, matrix.dtype) == (self.device, dtype)

    def _bytes_per_row(self, matrix: Matrix, request: Request, dtype: DTypeLike) -> int:
        if stays_sparse(request) and isinstance(matrix, Sparse):
            return int(64 * (matrix.csr.nnz // len(matrix) + 1))
        # A tile that is not read in place is held twice while the next one is gathered.
        copies = 0 if self._in_place(matrix, dtype) else 2 * np.dtype(dtype).itemsize
        return int(matrix.shape[1] * (4 + copies))

    def _tiles(
        self, rows: Rows, parts: list[slice], request: Request, dtype: DTypeLike
    ) -> Iterator[Rows]:
        """Each part of `rows`, in an array or a CSR matrix that an index can read."""
        return (self._tile(rows.at(part), stays_sparse(request), dtype) for part in parts)

    def _tile(self, rows: Rows, is_sparse: bool, dtype: DTypeLike) -> Rows:
        if is_sparse:
            csr = self.fetch_sparse(rows.source, rows.positions)
            values = with_values(csr, cast(csr.data, dtype))
        elif self._in_place(rows.source, dtype):
            return rows._replace(source=rows.source.direct)
        else:
            values = cast(self.fetch(rows.source, rows.positions), dtype)
        return rows._replace(source=values, positions=self.xp.arange(len(rows.ids), dtype=np.int64))

    def finish(self) -> None:
        super().finish()
        self._kept, self._folds = [], {}

    def search(self, request: Request) -> None:
        if (fold := self._fold_for(request)) is None:
            self._search(request)
        else:
            far_groups.search_in_groups(self, request, fold, self._search)

    def _fold_for(self, request: Request) -> far_groups.Folded | None:
        kind, _, metric, queries, references, *_ = request
        pair = references.source, queries.source
        if len(queries.ids) * len(references.ids) < far_groups.WORTHWHILE_PAIRS:
            return None
        if kind == Kind.FARTHEST or metric.group > 1 or references.source.stays_sparse:
            return None
        if pair in self._folds:
            return self._folds[pair]
        if pair[0] is pair[1] and 4 * (len(queries.ids) + len(references.ids)) < len(pair[0]):
            few = self.xp.unique(joined([queries.positions, references.positions]))
            return far_groups.folded(self, [Rows.of(pair[0], few)], metric.n_codes)
        whole = [Rows.of(matrix, self.xp.arange(len(matrix))) for matrix in dict.fromkeys(pair)]
        self._folds = {pair: far_groups.folded(self, whole, metric.n_codes)}
        return self._folds[pair]

    def _search(self, request: Request) -> None:
        self._search_within(request, self.working_memory)

    def _search_within(self, request: Request, budget: int) -> None:
        queries, references = request.queries, request.references
        if not len(queries.ids) or not len(references.ids):
            return
        dtype = working_dtype(queries.source.dtype, references.source.dtype)
        per_reference = self._bytes_per_row(references.source, request, dtype) + 100
        parts = _even_spans(len(references.ids), budget * 0.6 / per_reference)
        self.progress.start(STAGES[request.kind])
        if index := next((kept.index for kept in self._kept if kept.serves(request, dtype)), None):
            self._scan(request, index, dtype, budget, 1)
            return
        # A search among few rows often comes between two among the same many.
        n_bytes = len(references.ids) * per_reference
        self._kept = [k for k in self._kept[-1:] if n_bytes < k.n_bytes <= budget * 0.6 - n_bytes]
        for tile in self._tiles(references, parts, request, dtype):
            # A count that is full meets no further tile.
            is_later = request.kind == Kind.COUNT and len(parts) > 1
            which = self.xp.flatnonzero(request.found.counts < request.k) if is_later else None
            pending = request if which is None else request.for_queries(which)
            if not len(pending.queries.ids):
                break
            index = self._index(pending._replace(references=tile))
            self._scan(pending, index, dtype, budget, len(parts))
            if which is not None:
                request.put(which, pending.found)
            if len(parts) == 1 and index.is_reusable and not self.checks_rows:
                asked = request._replace(found=Found.blank(0, 1, np))
                self._kept.append(_Kept(asked, dtype, index, n_bytes))
            del index

    def _scan(
        self, request: Request, index: Index, dtype: DTypeLike, budget: int, n_tiles: int
    ) -> None:
        queries, n = request.queries, len(request.queries.ids)
        logger.debug("%s queries meet the %s index", n, index.name)

        def advance(n_queries: float) -> None:
            self.progress.advance(n_queries / n / n_tiles)

        per_query = self._bytes_per_row(queries.source, request, dtype)
        parts = _even_spans(n, budget * 0.3 / (per_query + self._scratch_per_query(request)))
        for part, tile in zip(parts, self._tiles(queries, parts, request, dtype), strict=True):
            index.scan(request._replace(queries=tile, found=request.found.part(part)), advance)

    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        xp = self.xp
        labels = xp.empty(len(matrix), np.int32) if labels is None else labels.astype(np.int32)
        sums = xp.zeros((2, *centres.shape))
        for span, values in self._cluster_tiles(matrix):
            sums += self._cluster_tile(values, centres, weights, labels[span])
        return ClusterStep(labels, tally(labels, len(centres)), sums[0], sums[1])

    def _cluster_tiles(self, matrix: Matrix) -> Iterator[tuple[slice, Any]]:
        """The tiles of a k-means pass.

        They ignore the memory budget, and so its rounding does too.
        """
        cells = 2**22 if self.device is None else 2**25
        parts = spans(len(matrix), max(1, cells // matrix.shape[1]))
        return ((span, self.fetch(matrix, span)) for span in parts)


def _even_spans(n: int, most: float) -> list[slice]:
    return even_spans(n, min(max(most, 64), 2**30))
