"""cuDF frames and series, where they differ from pandas'."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, namespace_on
from gpuimb.containers.base import Levels, sorted_levels
from gpuimb.containers.in_memory import vectors
from gpuimb.containers.in_memory.pandas_frames import PandasLike

Function = TypeVar("Function", bound=Callable[..., Any])


def on_cudfs_stream(function: Function) -> Function:
    """Run a function on the default stream, which cuDF uses, in step with the caller's own."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        cuda = namespace_on(0).cuda
        if not (callers := cuda.get_current_stream()).ptr:
            return function(*arguments, **keywords)
        callers.synchronize()
        with cuda.Stream.null as default:
            result = function(*arguments, **keywords)
            default.synchronize()
        return result

    return cast(Function, call)


@on_cudfs_stream
def index_at(index: Any, rows: Array) -> Any:
    return index.take(rows)


class CudfContainer(PandasLike):
    def __init__(self, data: Any, library: ModuleType) -> None:
        super().__init__(data, library)
        self.device = int(namespace_on(0).cuda.runtime.getDevice())

    _read_numbers = on_cudfs_stream(PandasLike._read_numbers)
    _pick = on_cudfs_stream(PandasLike._pick)
    _column_like = on_cudfs_stream(PandasLike._column_like)
    _pick_from_both = on_cudfs_stream(PandasLike._pick_from_both)
    unconverted = on_cudfs_stream(PandasLike.unconverted)

    def _array(self, data: Any, dtype: DTypeLike | None) -> Array:
        # to_cupy cannot cast from a nullable or an Arrow dtype, and in 26.6 astype from one changes
        # the dtype of the caller's own column.
        is_cast = dtype is not None and not isinstance(data.dtype, np.dtype)
        return (data.copy().astype(dtype) if is_cast else data).to_cupy()

    def _holds_objects(self, column: int) -> bool:
        return False  # to cuDF, "object" means text

    def _is_plain(self, series: Any) -> bool:
        return False  # a column of any dtype can have nulls

    @on_cudfs_stream
    def _factorized(self, series: Any) -> Levels:
        codes, distinct = series.factorize()
        return sorted_levels(codes, np.asarray(distinct.to_pandas()))

    @on_cudfs_stream
    def _read_vectors(self, column: int) -> vectors.Read | None:
        series = self.columns[column]
        item = getattr(series.dtype, "element_type", None)
        if not isinstance(item, np.dtype) or item.kind not in "biuf":
            return None
        lists = series.dropna().list
        items = lists.leaves
        flat = items.astype("float64").fillna(np.nan) if items.null_count else items
        return vectors.as_table(lists.len().to_cupy(), flat.to_cupy(), series.isna().to_cupy())

    @on_cudfs_stream
    def _vectors_like(self, column: int, table: Array) -> Any:
        lists = import_module("pylibcudf").Column.from_array(table)
        return self.library.Series.from_pylibcudf(lists)

    def _series(self, values: Array, column: int) -> Any:
        return self.library.Series(values, nan_as_null=False)

    @on_cudfs_stream
    def _assemble(self, columns: list[Any]) -> Any:
        if self.data.ndim == 1:
            return columns[0].rename(self.data.name, copy=False)
        frame = self.library.DataFrame(dict(enumerate(columns)))
        frame.columns = self.data.columns
        return frame

    @on_cudfs_stream
    def _take_rows(self, rows: Array) -> Any:
        return self.data.take(rows)

    @on_cudfs_stream
    def _as_index(self, index: Any) -> Any:
        return self.library.Index(index) if hasattr(index, "get") else index

    def portable(self, built: Any) -> Any:
        return built.to_pandas()
