"""Numeric views of the input. None converts or copies its data until rows are asked for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import (
    Array,
    Device,
    cast,
    device_of,
    down_columns,
    extremes,
    move,
    n_selected,
    namespace,
    namespace_on,
    on_device,
    spans,
    sparse_on,
    to_host,
    with_values,
)
from gpuimb._core.types import SparseMatrix

LARGEST_VALUE = 1e150  # beyond it a squared distance overflows float64
_HOST_CELLS = 2**18  # stays in cache between two passes
_DEVICE_CELLS = 2**25
_DENSE_TILE_WIDTH = 128  # narrower sparse rows are searched faster as dense tiles


def working_dtype(*dtypes: Any) -> np.dtype[Any]:
    """The narrowest of float32 and float64 that holds these dtypes' values."""
    return np.dtype(np.float32 if np.result_type(np.float32, *dtypes) == np.float32 else np.float64)


def row_spans(n_rows: int, width: int, device: Device) -> list[slice]:
    """Cut rows into runs that are small beside any memory budget, and the same under all."""
    cells = _HOST_CELLS if device is None else _DEVICE_CELLS
    return spans(n_rows, max(1, cells // max(width, 1)))


def largest_in(arrays: Sequence[Array], device: Device) -> float:
    """The largest magnitude among the float arrays, or NaN if there is one."""
    xp = namespace_on(device)
    parts = [
        array[span]
        for array in arrays
        if array.dtype.kind == "f"
        for span in row_spans(len(array), array.size // max(len(array), 1), device)
    ]
    ends = [end for part in parts for end in extremes(part)]
    return float(xp.abs(xp.stack(ends)).max()) if ends else 0.0


def _summed(measure: Callable[[Array], Array], rows: Array) -> Array:
    return down_columns("sum", measure(rows), dtype=np.float64)


def _part_of(rows: Array | slice, span: slice) -> Array | slice:
    if isinstance(rows, slice):
        return slice(rows.start + span.start, rows.start + span.stop)
    return rows[span]


def _columns_of(columns: Array, rows: Array) -> Array:
    return rows[:, move(columns, device_of(rows))]


class Matrix(ABC):
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    device: Device
    direct: Array | None = None  # the whole matrix, where kernels can read it as it is stored
    is_distributed = False
    is_sparse = False
    cells_at_once = 0  # at least, for a source that is slow to ask

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def stays_sparse(self) -> bool:
        return self.is_sparse and self.shape[1] > _DENSE_TILE_WIDTH

    @property
    def reads_again(self) -> bool:
        """Whether each pass reads the rows anew from a file or a cluster."""
        return self.is_distributed or self.cells_at_once > 0

    def runs(self, n_rows: int | None = None, width: int = 0) -> list[slice]:
        """All the rows, or so many, in runs that are cheap to read and small beside any budget."""
        n_rows, width = len(self) if n_rows is None else n_rows, max(width, self.shape[1])
        if self.cells_at_once:
            return spans(n_rows, max(1, self.cells_at_once // max(width, 1)))
        return row_spans(n_rows, width, self.device)

    def gather(self, rows: Array | slice) -> Array:
        """Some rows as a dense C-ordered array, which may be a view: do not write to it."""
        with on_device(self.device):
            values = self._gather(move(rows, self.device))
            return namespace(values).ascontiguousarray(cast(values, self.dtype))

    @abstractmethod
    def _gather(self, rows: Array | slice) -> Array: ...

    def gather_sparse(self, rows: Array | slice) -> Any:
        """The same as a canonical CSR matrix, on this matrix's device."""
        with on_device(self.device):
            values = self.gather(rows)
            # In float64, since CuPy takes a denormal float32 for zero.
            wide = values if self.device is None else cast(values, np.float64)
            csr = sparse_on(self.device).csr_matrix(wide)
            return with_values(csr, cast(csr.data, self.dtype))

    def largest(self) -> float:
        return float(np.max([largest_in([self.gather(span)], self.device) for span in self.runs()]))

    def totals(self, measure: Callable[..., Array], *per_row: Array, combine: Any = add) -> Array:
        """The sum of `measure(rows, *their values)` over runs of rows, on the host."""
        parts = (
            measure(self.gather(span), *(move(values[span], self.device) for values in per_row))
            for span in self.runs()
        )
        return to_host(reduce(combine, parts))

    def column_totals(self, measure: Callable[[Array], Array]) -> Array:
        """Sum `measure(rows)` down each column, in float64 on the host."""
        return self.totals(partial(_summed, measure))

    def mapped(self, function: Callable[[Array], Array], width: int, dtype: DTypeLike) -> "Matrix":
        """A view of `function(rows)`, which must treat each row on its own."""
        return Mapped(self, function, width, dtype)

    def with_columns(self, columns: Array) -> "Matrix":
        """A view of some columns, whose numbers are on the host."""
        return self.mapped(partial(_columns_of, columns), len(columns), self.dtype)

    def beside(self, other: "Matrix") -> "Matrix":
        return Beside(self, other)


class Dense(Matrix):
    """A view of an array whose rows have any shape, with each row flattened."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = len(array), math.prod(array.shape[1:])
        self.dtype = working_dtype(array.dtype)
        self.device = device_of(array)
        aligned = self.device is not None or array.flags.aligned
        if array.dtype == self.dtype and array.flags.c_contiguous and aligned:
            self.direct = array if array.ndim == 2 else array.reshape(self.shape)

    def _gather(self, rows: Array | slice) -> Array:
        if self.direct is None or isinstance(rows, slice):
            values = self.array[rows]
            return values.reshape(len(values), self.shape[1])
        return self.direct.take(rows, axis=0)

    def largest(self) -> float:
        is_long = self.array.ndim == 2 and self.shape[0] > self.shape[1]
        by_column = is_long and self.array.flags.f_contiguous
        return largest_in(list(self.array.T) if by_column else [self.array], self.device)


class Columns(Matrix):
    def __init__(self, columns: Sequence[Array], dtype: DTypeLike | None = None) -> None:
        self.columns = list(columns)
        self.shape = len(columns[0]), len(columns)
        self.dtype = np.dtype(dtype or working_dtype(*{column.dtype for column in columns}))
        self.device = device_of(columns[0])

    def _gather(self, rows: Array | slice) -> Array:
        xp = namespace_on(self.device)
        out = xp.empty((n_selected(rows), len(self.columns)), self.dtype)
        for span in row_spans(len(out), out.shape[1], self.device):
            part = _part_of(rows, span)
            # Filled by column and turned in cache: far quicker than strided writes to `out`.
            turned = xp.empty((len(self.columns), n_selected(span)), self.dtype)
            for position, column in enumerate(self.columns):
                turned[position] = cast(column[part], self.dtype)
            out[span] = turned.T
        return out

    def largest(self) -> float:
        return largest_in(self.columns, self.device)


class Mapped(Matrix):
    def __init__(
        self, base: Matrix, function: Callable[[Array], Array], width: int, dtype: DTypeLike
    ) -> None:
        self.base, self.function, self.cells_at_once = base, function, base.cells_at_once
        self.shape, self.dtype, self.device = (len(base), width), np.dtype(dtype), base.device

    def _gather(self, rows: Array | slice) -> Array:
        xp = namespace_on(self.device)
        out = xp.empty((n_selected(rows), self.shape[1]), self.dtype)
        for span in self.runs(len(out), self.base.shape[1]):
            out[span] = cast(self.function(self.base.gather(_part_of(rows, span))), self.dtype)
        return out


class Beside(Matrix):
    def __init__(self, left: Matrix, right: Matrix) -> None:
        self.parts, self.cells_at_once = (left, right), left.cells_at_once
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.dtype, self.device = working_dtype(left.dtype, right.dtype), left.device

    def _gather(self, rows: Array | slice) -> Array:
        xp = namespace_on(self.device)
        return xp.concatenate([cast(part.gather(rows), self.dtype) for part in self.parts], axis=1)

    def largest(self) -> float:
        return float(np.max([part.largest() for part in self.parts]))


class Sparse(Matrix):
    """A view of a canonical CSR matrix, SciPy's or CuPy's."""

    is_sparse = True

    def __init__(self, csr: SparseMatrix) -> None:
        self.csr = csr
        self.shape, self.dtype, self.device = (
            csr.shape,
            working_dtype(csr.dtype),
            device_of(csr.data),
        )

    def _gather(self, rows: Array | slice) -> Array:
        return self.csr[rows].toarray(order="C")

    def gather_sparse(self, rows: Array | slice) -> Any:
        with on_device(self.device):
            part = self.csr[move(rows, self.device)]
            return with_values(part, cast(part.data, self.dtype))

    def largest(self) -> float:
        return largest_in([self.csr.data], self.device)

    def with_columns(self, columns: Array) -> Matrix:
        part = self.csr[:, move(columns, self.device)]
        part.sum_duplicates()
        return Sparse(part)

    def divided(self, units: Array) -> "Sparse":
        """The matrix with each column divided by its unit, in float64."""
        csr = self.csr
        data = cast(csr.data, np.float64) / move(units, self.device)[csr.indices]
        return Sparse(with_values(csr, data))
