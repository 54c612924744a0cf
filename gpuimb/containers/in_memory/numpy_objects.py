"""NumPy arrays of text or of Python objects, whose columns are told apart by their contents."""

import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array
from gpuimb.containers.base import ColumnKind, Levels, sorted_levels
from gpuimb.containers.in_memory import vectors
from gpuimb.containers.in_memory.columnar import ColumnarContainer, Numbers

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def _is_missing(value: object) -> bool:
    # pandas.NA != pandas.NA is neither True nor False.
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (value != value) is True
        or (isinstance(value, np.generic) and bool(value != value))
    )


def _types_in(values: Array) -> set[type]:
    types = set(map(type, values))
    return {kind for kind in types if kind.__name__ not in ("NoneType", "NAType", "NaTType")}


def kind_of_objects(values: Array) -> ColumnKind:
    types = _types_in(values)
    if any(issubclass(kind, str | bytes) for kind in types):
        return "text"
    if any(issubclass(kind, _TIMES) for kind in types):
        return "time"
    if types & {bool, np.bool_} and all(_is_missing(v) or v in (0, 1) for v in values):
        return "boolean"
    return "number" if all(issubclass(kind, Real | Decimal) for kind in types) else "other"


def numbers_of_objects(values: Array) -> Numbers:
    nulls = np.fromiter(map(_is_missing, values), bool, len(values))
    types = _types_in(values[~nulls])
    dtype: DTypeLike = np.float64
    if types <= {bool, np.bool_}:
        dtype = bool
    elif all(issubclass(kind, Integral) for kind in types):
        dtype = np.int64 if np.abs(values[~nulls]).max() < 2**63 else np.float64
    return Numbers(np.where(nulls, 0, values).astype(dtype), nulls if nulls.any() else None, False)


def objects_like(original: Array, values: Array) -> Array:
    first = next((value for value in original if not _is_missing(value)), None)
    if isinstance(first, Decimal) and values.dtype.kind == "f":
        return np.array([round(Decimal(v), -first.as_tuple().exponent) for v in values.tolist()])  # type: ignore[operator]
    return values.astype(object)


def levels_of_objects(values: Array) -> Levels:
    items = values.tolist()
    distinct = dict.fromkeys(items, -1)
    present = [value for value in distinct if not _is_missing(value)]
    distinct.update(zip(present, range(len(present)), strict=True))
    codes = np.fromiter(map(distinct.__getitem__, items), np.int32, len(items))
    return sorted_levels(codes, np.fromiter(present, object, len(present)).astype(values.dtype))


class ObjectContainer(ColumnarContainer):
    def __init__(self, array: Array) -> None:
        self.array, self.shape = array, array.shape
        self.table = array[:, None] if array.ndim == 1 else array

    def _kind(self, column: int) -> ColumnKind:
        return kind_of_objects(self.table[:, column]) if self.table.dtype == object else "text"

    def _read_numbers(self, column: int) -> Numbers:
        return numbers_of_objects(self.table[:, column])

    def _read_vectors(self, column: int) -> vectors.Read | None:
        cells = self.table[:, column]
        return vectors.read_objects(cells, np.fromiter((cell is None for cell in cells), bool))

    def _vectors_like(self, column: int, table: Array) -> Array:
        return vectors.objects_of(next(c for c in self.table[:, column] if c is not None), table)

    def levels(self, column: int) -> Levels:
        return levels_of_objects(self.table[:, column])

    def plain(self) -> Any:
        return super().plain() if set(self.kinds()) == {"number"} else self.array

    def _from_plain(self, values: Any) -> Any:
        return values

    def _pick(self, column: int, rows: Array) -> Any:
        return self.table[:, column][rows]

    def _column_like(self, column: int, values: Array) -> Any:
        return objects_like(self.table[:, column], values)

    def _pick_from_both(self, first: Any, second: Any, rows: Array) -> Any:
        return np.concatenate([first, second])[rows]

    def _assemble(self, columns: list[Any]) -> Any:
        return columns[0] if self.array.ndim == 1 else np.stack(columns, axis=1)

    def _take_rows(self, rows: Array) -> Any:
        return self.array[rows]
