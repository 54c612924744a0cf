"""SciPy and CuPy sparse matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuimb._core.arrays import device_of, move_sparse, with_values
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building.sparse import built_csr
from gpuimb.backend.matrix import Matrix, Sparse
from gpuimb.containers.base import ColumnKind, Container, Levels, Repeated, levels_of_numbers
from gpuimb.containers.in_memory.numpy_cupy import KINDS


class SparseContainer(Container):
    is_sparse = True

    def __init__(self, data: Any) -> None:
        self.format, self.shape, self.csr = data.format, data.shape, data.tocsr()
        if not self.csr.has_canonical_format:
            self.csr = self.csr.copy()
            self.csr.sum_duplicates()
        self.device = device_of(self.csr.data)

    @property
    def bytes_per_row(self) -> float:
        return float(self.csr.nnz * (self.csr.dtype.itemsize + 4) / max(len(self), 1) + 4)

    def kinds(self) -> Sequence[ColumnKind]:
        return Repeated(KINDS.get(self.csr.dtype.kind, "other"), self.n_columns)

    def dtypes(self, columns: Sequence[int]) -> Sequence[np.dtype[Any]]:
        return Repeated(self.csr.dtype, len(columns))

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        whole = Sparse(self.csr)
        return whole if columns is None else whole.with_columns(np.asarray(columns))

    def levels(self, column: int) -> Levels:
        return levels_of_numbers(self.csr[:, column : column + 1].toarray().ravel())

    def plain(self) -> Any:
        return self.csr.tocsc() if self.format == "csc" else self.csr

    def _from_plain(self, values: Any) -> Any:
        return values

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        return built_csr(self.csr, recipe, layout).asformat(self.format)

    def _from_flags(self, flags: Any) -> Any:
        return type(self.csr)(with_values(flags, flags.data.astype(self.csr.dtype))).asformat(
            self.format
        )

    def portable(self, built: Any) -> Any:
        return move_sparse(built, None)
