"""polars and Arrow frames and series, through narwhals."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gpuimb._core.arrays import Array, is_loaded_instance
from gpuimb.backend.building.dense import rounded
from gpuimb.containers.base import ColumnKind, Container, Levels, levels_of_numbers, sorted_levels
from gpuimb.containers.in_memory import vectors
from gpuimb.containers.in_memory.columnar import ColumnarContainer, Numbers


def _without_views(kind: Any) -> Any:
    """An Arrow type or schema in a form whose rows pyarrow can pick. polars exports views."""
    arrow = sys.modules["pyarrow"]
    if isinstance(kind, arrow.Schema):
        return arrow.schema([f.with_type(_without_views(f.type)) for f in kind], kind.metadata)
    plain = {arrow.string_view(): arrow.large_string(), arrow.binary_view(): arrow.large_binary()}
    return next((other for view, other in plain.items() if kind == view), kind)


def open_frame(data: Any) -> Container:
    if is_loaded_instance(data, "pyarrow", "Array", "ChunkedArray", "RecordBatch", "Table"):
        kind = data.schema if hasattr(data, "schema") else data.type
        if (plain := _without_views(kind)) != kind:
            return open_frame(data.cast(plain)).restored_by(lambda built: built.cast(kind))
    if is_loaded_instance(data, "pyarrow", "Array"):
        chunked = sys.modules["pyarrow"].chunked_array([data])
        return FrameContainer(chunked).restored_by(lambda built: built.combine_chunks())
    if is_loaded_instance(data, "pyarrow", "RecordBatch"):
        table, batch = sys.modules["pyarrow"].table(data), type(data)
        return FrameContainer(table).restored_by(
            lambda built: batch.from_arrays(
                [column.combine_chunks() for column in built.columns], schema=built.schema
            )
        )
    return FrameContainer(data)


class FrameContainer(ColumnarContainer):
    def __init__(self, native: Any) -> None:
        self.data = nw.from_native(native, eager_only=True, allow_series=True)
        self.shape = self.data.shape
        if isinstance(self.data, nw.Series):
            self.columns = [self.data]
        else:
            self.columns, self.names = list(self.data.iter_columns()), self.data.columns

    def _kind(self, column: int) -> ColumnKind:
        dtype = self.columns[column].dtype
        if dtype.is_numeric():
            return "number"
        if dtype.is_temporal():
            return "time"
        kinds: dict[Any, ColumnKind] = {
            nw.Boolean: "boolean",
            nw.String: "text",
            nw.Binary: "text",
            nw.Categorical: "categorical",
            nw.Enum: "categorical",
        }
        return kinds.get(dtype.base_type(), "other")

    def _read_vectors(self, column: int) -> vectors.Read | None:
        read = vectors.read_arrow if self.data.implementation.is_pyarrow() else vectors.read_polars
        return read(self.columns[column].to_native())

    def _vectors_like(self, column: int, table: Array) -> Any:
        like = self.columns[column]
        make = vectors.arrow_like if like.implementation.is_pyarrow() else vectors.polars_like
        return nw.from_native(make(like.to_native(), table), series_only=True).alias(like.name)

    def _nameless(self, column: int) -> Any:
        """The column to compute on. polars 1 takes a name such as "^a.*$" for a pattern."""
        return self.columns[column].alias("")

    def _read_numbers(self, column: int) -> Numbers:
        series, nulls = self._nameless(column), None
        lossless = series.dtype.base_type() not in (nw.Decimal, nw.Int128, nw.UInt128)
        series = series if lossless else series.cast(nw.Float64)
        if series.null_count():
            nulls = series.is_null().to_numpy()
            series = series.fill_null(False if series.dtype == nw.Boolean else 0)
        return Numbers(series.to_numpy(), nulls, lossless)

    def levels(self, column: int) -> Levels:
        series, kind = self._nameless(column), self.kinds()[column]
        if kind in ("number", "boolean") and not series.null_count():
            return levels_of_numbers(self._numbers(column).values)
        if kind == "categorical" and self.data.implementation.is_pyarrow():
            native = series.to_native()
            series = nw.from_native(native.cast(native.type.value_type), series_only=True)
        elif kind == "categorical":
            series = series.cast(nw.String)
        if series.dtype.is_float():
            series = series.fill_nan(None)
        values = series.drop_nulls().unique()
        if not len(values):
            return Levels(np.full(len(series), -1, np.int32), np.empty(0))
        codes = series.replace_strict(values.to_list(), range(len(values)), return_dtype=nw.Int32)
        return sorted_levels(codes.fill_null(-1).to_numpy(), values.to_numpy())

    def cells(self, column: int) -> list[Any] | Array:
        series = self.columns[column]
        is_time = series.dtype.base_type() in (nw.Datetime, nw.Date, nw.Duration)
        return np.asarray(series.to_native()) if is_time else series.to_list()

    def _pick(self, column: int, rows: Array) -> Any:
        return self.columns[column][rows]

    def _column_like(self, column: int, values: Array) -> Any:
        like = self.columns[column]
        if values.dtype.kind == "f" and self.kinds()[column] in ("number", "boolean"):
            values = rounded(values, self._numbers(column).values.dtype)
        values = values.tolist() if values.dtype == object else values
        native = nw.new_series(like.name, values, backend=like.implementation).to_native()
        # Cast by the library itself: narwhals' dtypes drop details such as a decimal's scale.
        original = like.to_native()
        native = native.cast(original.type if like.implementation.is_pyarrow() else original.dtype)
        return nw.from_native(native, series_only=True).alias(like.name)

    def _pick_from_both(self, first: Any, second: Any, rows: Array) -> Any:
        return nw.concat([first.to_frame(), second.to_frame()])[:, 0][rows]

    def _assemble(self, columns: list[Any]) -> Any:
        original, native = self.data.to_native(), [column.to_native() for column in columns]
        if isinstance(self.data, nw.Series):
            return native[0]
        if self.data.implementation.is_pyarrow():
            return type(original).from_arrays(native, schema=original.schema)
        return type(original)(native)

    def _take_rows(self, rows: Array) -> Any:
        return self.data[rows].to_native()
