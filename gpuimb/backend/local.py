"""What the CPU and CUDA back ends share: they meet the data one bounded tile at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.question import Found, Index, Kind, Question, Tile
from cpu_fallback.threads import even_spans
from gpuimb._core.arrays import Array, cast, joined, spans, tally, with_values
from gpuimb.backend import far_groups
from gpuimb.backend.base import STAGES, Backend, ClusterStep, Request
from gpuimb.backend.matrix import Matrix, Rows, Sparse, working_dtype


class _Kept(NamedTuple):
    """The last search's index, in case the next is among the same rows."""

    request: Request
    dtype: Any
    index: Index  # type: ignore[assignment]

    def serves(self, request: Request, dtype: Any) -> bool:
        old, new = self.request.question, request.question
        return (
            all(a is b for a, b in zip(self.request.references, request.references, strict=True))
            and (self.dtype, old.metric, old.kind == Kind.FARTHEST)
            == (dtype, new.metric, new.kind == Kind.FARTHEST)
            and not (old.by_class or new.by_class)
            and new.copies <= old.copies
            and len(request.queries.ids) <= 4 * len(self.request.queries.ids)
        )


class LocalBackend(Backend):
    """A back end in this process."""

    def __init__(self) -> None:
        super().__init__()
        self._folds: dict[tuple[Matrix, Matrix], far_groups.Folded | None] = {}
        self._kept: _Kept | None = None

    @abstractmethod
    def take(self, values: Array, rows: Array | slice, out: Array) -> None: ...

    @abstractmethod
    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        """`values` is C-ordered float32 or float64, and `out` has its dtype."""

    @abstractmethod
    def memory_available(self) -> int: ...

    @abstractmethod
    def _index(
        self, references: Tile, question: Question, n_queries: int, budget: int
    ) -> Index: ...

    @abstractmethod
    def _scratch_per_query(self, question: Question) -> int: ...

    @abstractmethod
    def _cluster_tile(
        self, values: Array, centres: Array, weights: Array | None, labels: Array
    ) -> Array: ...

    def _in_place(self, matrix: Matrix, dtype: Any) -> bool:
        return matrix.direct is not None and (matrix.device, matrix.dtype) == (self.device, dtype)

    def _bytes_per_row(self, matrix: Matrix, request: Request, dtype: Any) -> int:
        if request.stays_sparse and isinstance(matrix, Sparse):
            return int(64 * (matrix.csr.nnz // len(matrix) + 1))
        # A tile that is not read in place is held twice while the next one is gathered.
        copies = 0 if self._in_place(matrix, dtype) else 2 * np.dtype(dtype).itemsize
        return int(matrix.shape[1] * (4 + copies))

    def _tiles(
        self, rows: Rows, parts: list[slice], request: Request, dtype: Any
    ) -> Iterator[tuple[Any, Array]]:
        """For each part of `rows`, an array that holds it, and its positions in that array."""
        for part in parts:
            if request.stays_sparse:
                csr = self.fetch_sparse(rows.matrix, rows.ids[part])
                yield with_values(csr, cast(csr.data, dtype)), self.xp.arange(csr.shape[0])
            elif self._in_place(rows.matrix, dtype):
                yield rows.matrix.direct, rows.ids[part]
            else:
                values = cast(self.fetch(rows.matrix, rows.ids[part]), dtype)
                yield values, self.xp.arange(len(values), dtype=np.int64)

    def finish(self) -> None:
        super().finish()
        self._kept, self._folds = None, {}

    def search(self, request: Request) -> Found:
        if (fold := self._fold_for(request)) is None:
            return self._search(request)
        return far_groups.search_in_groups(self, request, fold, self._search)

    def _fold_for(self, request: Request) -> far_groups.Folded | None:
        (kind, _, _, metric, _), queries, references = request[:3]
        pair = references.matrix, queries.matrix
        if len(queries.ids) * len(references.ids) < far_groups.WORTHWHILE_PAIRS:
            return None
        if kind == Kind.FARTHEST or metric.group > 1 or references.matrix.stays_sparse:
            return None
        if pair in self._folds:
            return self._folds[pair]
        if pair[0] is pair[1] and 4 * (len(queries.ids) + len(references.ids)) < len(pair[0]):
            few = self.xp.unique(joined([queries.ids, references.ids]))
            return far_groups.folded(self, [Rows(pair[0], few)], metric.n_codes)
        whole = [Rows(matrix, self.xp.arange(len(matrix))) for matrix in dict.fromkeys(pair)]
        self._folds = {pair: far_groups.folded(self, whole, metric.n_codes)}
        return self._folds[pair]

    def _search(self, request: Request) -> Found:
        return self._search_within(request, self.working_memory)

    def _search_within(self, request: Request, budget: int) -> Found:
        question, queries, references = request[:3]
        found = self.nothing_found(request)
        if not len(queries.ids) or not len(references.ids):
            return found
        dtype = working_dtype(queries.matrix.dtype, references.matrix.dtype)
        per_reference = self._bytes_per_row(references.matrix, request, dtype) + 100
        parts = _even_spans(len(references.ids), budget * 0.6 / per_reference)
        self.progress.start(STAGES[question.kind])
        if self._kept is not None and self._kept.serves(request, dtype):
            kept = self._kept.index
            kept.question = question
            self._scan(request, lambda n: kept, found, dtype, budget, 1)
            return found
        self._kept = None
        for part, held in zip(parts, self._tiles(references, parts, request, dtype), strict=True):
            ids = references.ids[part]
            tile = Tile(*held, ids, ids if request.classes is None else request.classes[ids])
            make = partial(self._index, tile, question, budget=budget)
            index = self._scan(request, make, found, dtype, budget, len(parts))
            if len(parts) == 1 and index is not None and index.is_reusable and not self.checks_rows:
                self._kept = _Kept(request, dtype, index)
            del index
        return found

    def _scan(
        self,
        request: Request,
        index_for: Callable[[int], Index],
        found: Found,
        dtype: Any,
        budget: int,
        n_tiles: int,
    ) -> Index | None:
        """Take the queries, or those of a count that are not yet full, through one tile's index."""
        question, pending, unfinished = request.question, found, None
        if question.kind == Kind.COUNT and n_tiles > 1:
            unfinished = self.xp.flatnonzero(found.counts < question.k)
            if not len(unfinished):
                return None
            request, pending = request.for_queries(unfinished), found.part(unfinished)
        queries, n = request.queries, len(request.own_tags)

        def advance(n_queries: float) -> None:
            self.progress.advance(n_queries / n / n_tiles)

        index = index_for(n)
        per_query = self._bytes_per_row(queries.matrix, request, dtype)
        parts = _even_spans(n, budget * 0.3 / (per_query + self._scratch_per_query(question)))
        for part, held in zip(parts, self._tiles(queries, parts, request, dtype), strict=True):
            index.scan(
                Tile(*held, queries.ids[part], request.own_tags[part]), pending.part(part), advance
            )
        if unfinished is not None:
            found.put(unfinished, pending)
        return index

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
        """They do not depend on the memory budget, and so neither does the rounding."""
        cells = 2**22 if self.device is None else 2**25
        parts = spans(len(matrix), max(1, cells // matrix.shape[1]))
        return ((span, self.fetch(matrix, span)) for span in parts)


def _even_spans(n: int, most: float) -> list[slice]:
    return even_spans(n, min(max(most, 64), 2**30))
