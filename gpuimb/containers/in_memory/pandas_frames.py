"""pandas frames and series, by calls that cuDF shares where it can.

These go by position, and around narwhals, which has no place for an index, for repeated or
non-text column labels, or for sparse columns.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building.dense import rounded
from gpuimb.backend.matrix import Matrix
from gpuimb.containers.base import ColumnKind, Container, Levels, levels_of_numbers, sorted_levels
from gpuimb.containers.in_memory import vectors
from gpuimb.containers.in_memory.columnar import ColumnarContainer, Numbers
from gpuimb.containers.in_memory.numpy_cupy import KINDS
from gpuimb.containers.in_memory.numpy_objects import (
    kind_of_objects,
    numbers_of_objects,
    objects_like,
)
from gpuimb.containers.in_memory.scipy_sparse import SparseContainer


def open_pandas(data: Any, library: ModuleType) -> Container:
    if data.ndim == 2 and data.shape[1]:
        first = data.dtypes.iloc[0]
        is_sparse = isinstance(first, library.SparseDtype) and first.kind in "iuf"
        if is_sparse and first.fill_value == 0 and all(dtype == first for dtype in data.dtypes):
            return _SparseFrame(data, library)
    return PandasLike(data, library)


class PandasLike(ColumnarContainer):
    def __init__(self, data: Any, library: ModuleType) -> None:
        self.data, self.library, self.shape, self.index = data, library, data.shape, data.index
        if data.ndim == 1:
            self.columns = [data]
        else:
            self.columns, self.names = [column for _, column in data.items()], list(data.columns)

    def _array(self, data: Any, dtype: DTypeLike | None) -> Array:
        return data.to_numpy(dtype=dtype)

    def _is_plain(self, series: Any) -> bool:
        """Whether it is a NumPy array, with no mask."""
        return isinstance(series.dtype, np.dtype)

    def _holds_objects(self, column: int) -> bool:
        return bool(self.columns[column].dtype == object)

    def _is_decimal(self, column: int) -> bool:
        return str(self.columns[column].dtype).startswith("decimal")

    def _kind(self, column: int) -> ColumnKind:
        dtype = self.columns[column].dtype
        name = str(dtype)
        if self._holds_objects(column):
            return kind_of_objects(self.columns[column].to_numpy())
        if name.startswith(("category", "dictionary")):
            return "categorical"
        if name.startswith(("str", "large_string", "object")) and not name.startswith("struct"):
            return "text"
        if name.startswith(("period", "time")):
            return "time"
        return "number" if self._is_decimal(column) else KINDS.get(dtype.kind, "other")

    def _read_vectors(self, column: int) -> vectors.Read | None:
        series = self.columns[column]
        if self._holds_objects(column):
            return vectors.read_objects(series.to_numpy(), series.isna().to_numpy())
        is_arrow = hasattr(series.dtype, "pyarrow_dtype")
        return vectors.read_arrow(series.array.__arrow_array__()) if is_arrow else None

    def _vectors_like(self, column: int, table: Array) -> Any:
        like = self.columns[column]
        if self._holds_objects(column):
            cells = vectors.objects_of(like.dropna().iloc[0], table)
        else:
            cells = vectors.arrow_like(like.array.__arrow_array__(), table)
        return self.library.Series(cells, dtype=like.dtype)

    def _read_numbers(self, column: int) -> Numbers:
        series = self.columns[column]
        if self._holds_objects(column):
            return numbers_of_objects(series.to_numpy())
        if self._is_plain(series):
            return Numbers(series.to_numpy())
        if hasattr(series.dtype, "subtype"):
            return Numbers(np.asarray(series.array))
        if self._is_decimal(column):
            series = series.astype("float64")
        dtype, nulls = getattr(series.dtype, "numpy_dtype", series.dtype), None
        if (missing := series.isna()).any():
            nulls, series = self._array(missing, bool), series.fillna(dtype.type(0).item())
        return Numbers(self._array(series, dtype), nulls, not self._is_decimal(column))

    def levels(self, column: int) -> Levels:
        series = self.columns[column]
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
            values, nulls, _ = self._numbers(column)
            if nulls is None:
                return levels_of_numbers(values)
        return self._factorized(series)

    def cells(self, column: int) -> list[Any] | Array:
        series = self.portable(self.columns[column])
        if series.dtype.kind in "mM" and not hasattr(series.dtype, "pyarrow_dtype"):
            return series.to_numpy(f"{series.dtype.kind}8[us]")
        return series.tolist()

    def _factorized(self, series: Any) -> Levels:
        codes, distinct = series.factorize()
        return sorted_levels(codes, np.asarray(distinct))

    def unconverted(self) -> Any:
        if not all(isinstance(c.dtype, np.dtype) and c.dtype.kind in "biuf" for c in self.columns):
            return self.plain()
        return self._array(self.data, None)

    def _pick(self, column: int, rows: Array) -> Any:
        return self.columns[column].take(rows).reset_index(drop=True)

    def _column_like(self, column: int, values: Array) -> Any:
        like = self.columns[column]
        if values.dtype.kind == "f" and self.kinds()[column] in ("number", "boolean"):
            values = rounded(values, self._numbers(column).values.dtype)
        if self._holds_objects(column):
            return self.library.Series(objects_like(like.to_numpy(), values), dtype=object)
        series = self._series(values, column)
        return series if series.dtype == like.dtype else series.astype(like.dtype)

    def _series(self, values: Array, column: int) -> Any:
        """A series of these values that can be cast to that column's dtype."""
        series = self.library.Series(values, copy=False)
        return series.astype("float64[pyarrow]") if self._is_decimal(column) else series

    def _pick_from_both(self, first: Any, second: Any, rows: Array) -> Any:
        both = self.library.concat([first, second], ignore_index=True)
        return both.take(rows).reset_index(drop=True)

    def _assemble(self, columns: list[Any]) -> Any:
        if self.data.ndim == 1:
            (frame,) = columns
            frame.name = self.data.name
        else:
            frame = self.library.DataFrame(dict(enumerate(columns)), copy=False)
            frame.columns = self.data.columns
        frame.attrs = dict(self.data.attrs)
        return frame

    def _take_rows(self, rows: Array) -> Any:
        data = self.data
        if data.ndim == 2:
            return data.take(rows)
        # Series.take would spend most of its time on an index that is about to be replaced.
        values = data.array.take(rows)
        series = self.library.Series(values, dtype=data.dtype, name=data.name, copy=False)
        series.attrs = dict(data.attrs)
        return series

    def with_index(self, built: Any, index: Any) -> Any:
        if index is None:
            index = slice(0, len(built))
        if isinstance(index, slice):
            index = self.library.RangeIndex(index.start, index.stop)
        built.index = self._as_index(index)
        return built

    def _as_index(self, index: Any) -> Any:
        return index.to_pandas() if hasattr(index, "to_pandas") else to_host(index)


class _SparseFrame(PandasLike):
    """A frame of like sparse columns is searched and blended as one sparse matrix."""

    is_sparse = True

    def __init__(self, data: Any, library: ModuleType) -> None:
        super().__init__(data, library)
        self.inner = SparseContainer(data.sparse.to_coo())

    @property
    def bytes_per_row(self) -> float:
        return self.inner.bytes_per_row

    def dtypes(self, columns: Sequence[int]) -> list[np.dtype[Any]]:
        return list(self.inner.dtypes(columns))

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        return self.inner.matrix(columns)

    def plain(self) -> Any:
        return self.inner.plain()

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        built, dtype = self.inner.build(recipe, layout).tocsc(), self.columns[0].dtype
        return self._assemble(
            [
                self.library.arrays.SparseArray(built[:, [j]].toarray().ravel(), dtype=dtype)
                for j in range(self.n_columns)
            ]
        )
