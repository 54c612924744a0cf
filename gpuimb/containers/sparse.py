"""SciPy and CuPy sparse matrices."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from gpuimb._build import rounded
from gpuimb._recipe import Blend, Block, Layout, Recipe, Take, compacted
from gpuimb.backend.arrays import as_indices, cast, device_of, joined, namespace_on, owners
from gpuimb.backend.matrix import Matrix, Sparse, row_spans
from gpuimb.containers.arrays import KINDS, ArrayContainer
from gpuimb.containers.base import ColumnKind, Container, Levels, levels_of_numbers


def _stored_as(csr: Any, dtype: Any) -> Any:
    return type(csr)((cast(csr.data, dtype), csr.indices, csr.indptr), shape=csr.shape)


class SparseContainer(Container):
    is_sparse = True

    def __init__(self, data: Any) -> None:
        self.format, self.shape, self.csr = data.format, data.shape, data.tocsr()
        if not self.csr.has_canonical_format:
            self.csr = self.csr.copy()
            self.csr.sum_duplicates()
        self.device = device_of(self.csr.data)
        self.xp = namespace_on(self.device)

    @property
    def bytes_per_row(self) -> float:
        return float(self.csr.nnz * (self.csr.dtype.itemsize + 4) / max(len(self), 1) + 4)

    def kinds(self) -> list[ColumnKind]:
        return [KINDS.get(self.csr.dtype.kind, "other")] * self.n_columns

    def dtypes(self, columns: Sequence[int]) -> list[np.dtype[Any]]:
        return [self.csr.dtype] * len(columns)

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        if columns is None:
            return Sparse(self.csr)
        part = self.csr[:, self.xp.asarray(columns)]
        part.sum_duplicates()
        return Sparse(part)

    def levels(self, column: int) -> Levels:
        return levels_of_numbers(self.csr[:, column : column + 1].toarray().ravel())

    def plain(self) -> Any:
        return self.csr.tocsc() if self.format == "csc" else self.csr

    def _from_plain(self, values: Any) -> Any:
        return values

    def _stacked(self, parts: list[Any]) -> Any:
        library = import_module("scipy.sparse" if self.device is None else "cupyx.scipy.sparse")
        return parts[0] if len(parts) == 1 else library.vstack(parts, format="csr")

    def _from_dense(self, values: Any) -> Any:
        return type(self.csr)(rounded(values, self.csr.dtype))

    def _blended(self, block: Blend, layout: Layout) -> Any:
        """The dense arithmetic, step for step, on the stored values."""
        start, end = (
            _stored_as(self.csr[rows], np.float64) for rows in (block.source, block.partner)
        )
        step = end - start
        step.data = cast(cast(step.data, layout.dtype), np.float64)
        step.data *= block.gap[owners(self.xp.diff(step.indptr))]
        new = start + step
        new.data = cast(rounded(new.data, self.csr.dtype), np.float64)
        new.eliminate_zeros()  # which CuPy does for floats only
        return _stored_as(new, self.csr.dtype)

    def _by_dense_tiles(self, block: Block, layout: Layout) -> Any:
        """For layouts with categories or gaps, which no sparse arithmetic expresses."""
        parts = []
        for span in row_spans(len(block), self.n_columns, self.device):
            rows, local = compacted(block.part(span), len(self))
            pool = ArrayContainer(self.csr[rows].toarray(order="C"))
            parts.append(type(self.csr)(pool.build(Recipe([local], self.device), layout)))
        return self._stacked(parts)

    def _block(self, block: Block, layout: Layout) -> Any:
        if isinstance(block, Take):
            return self.csr[as_indices(block.source, self.xp)]
        if layout.numeric is not None or layout.gaps:
            return self._by_dense_tiles(block, layout)
        if isinstance(block, Blend):
            return self._blended(block, layout)
        return self._from_dense(block.values)

    def build_csr(self, recipe: Recipe, layout: Layout) -> Any:
        pieces = list(recipe.pieces())
        if not pieces:
            return self.csr[:0]
        built = self._stacked([self._block(block, layout) for block, _ in pieces])
        if recipe.order is not None:
            places = joined([as_indices(where, self.xp) for _, where in pieces])
            built = built[self.xp.argsort(places)]
        built.sum_duplicates()
        return built

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        return self.build_csr(recipe, layout).asformat(self.format)

    def portable(self, built: Any) -> Any:
        return built if self.device is None else built.get()
