"""Where an array lives, and how it moves. A device is a CUDA ordinal, or None for the host."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce
from importlib import import_module
from operator import add
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from cpu_fallback import native
from cpu_fallback.request import Array
from cpu_fallback.threads import spans
from gpuimb._core.cuda_memory import mended_cupy
from gpuimb._core.types import SparseMatrix

__all__ = ["Array", "spans"]

Device: TypeAlias = int | None
Movable = TypeVar("Movable")

_RESULTS_AT_ONCE = 2**14
_TALLIES = 1024  # kept side by side on a device, so that few threads add to one place at once


def is_loaded_instance(value: object, module: str, *names: str) -> bool:
    """isinstance without the import: an object cannot come from a module that was never loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def device_of(array: object) -> Device:
    return int(array.device.id) if is_loaded_instance(array, "cupy", "ndarray") else None  # type: ignore[attr-defined]


def namespace_on(device: Device) -> Any:
    return np if device is None else mended_cupy()


def namespace(array: object) -> Any:
    return namespace_on(device_of(array))


def on_device(device: Device) -> AbstractContextManager[object]:
    context: AbstractContextManager[object]
    context = nullcontext() if device is None else namespace_on(device).cuda.Device(device)
    return context


def move(array: Movable, device: Device) -> Movable:
    """Put an array on a device, or on the host for None. A slice or None is returned as it is."""
    source = device_of(array)
    if array is None or isinstance(array, slice) or source == device:
        return array
    if source is not None:
        # By way of the host: CuPy's copy between devices does not wait for the source's work.
        with on_device(source):
            return move(array.get(), device)  # type: ignore[attr-defined]
    with on_device(device):
        return namespace_on(device).asarray(array)


def wait_for(device: Device) -> None:
    """Wait for a device's queued work, as is needed around cuML, which has a stream of its own."""
    if device is not None:
        namespace_on(device).cuda.Device(device).synchronize()


def to_host(array: Any) -> Array:
    return move(array, None)


def sparse_on(device: Device) -> Any:
    """SciPy's sparse module, or CuPy's."""
    return import_module("scipy.sparse" if device is None else "cupyx.scipy.sparse")


def move_sparse(matrix: Any, device: Device) -> Any:
    """Put a sparse matrix on a device, which takes only CSR, or on the host for None."""
    if (source := device_of(matrix.data)) == device:
        return matrix
    if source is not None:
        with on_device(source):
            return move_sparse(matrix.get(), device)
    with on_device(device):
        return sparse_on(device).csr_matrix(matrix)


def with_values(csr: SparseMatrix, values: Array) -> Any:
    return type(csr)((values, csr.indices, csr.indptr), shape=csr.shape)


def n_selected(rows: Array | slice) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def as_indices(rows: Array | slice, xp: ModuleType) -> Array:
    return xp.arange(rows.start, rows.stop, dtype=np.int64) if isinstance(rows, slice) else rows


def checked_rows(rows: Any, n_rows: int, device: Device, what: str) -> Array:
    """Row numbers from outside gpuimb, as int64 on the device."""
    xp = namespace_on(device)
    rows = move(rows if hasattr(rows, "dtype") else np.asarray(rows), device)
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        raise TypeError(
            f"{what} has an array of {rows.dtype} with shape {rows.shape} where row numbers "
            "belong. Give a vector of integers; data.xp.flatnonzero makes one from a mask."
        )
    if len(rows) and not 0 <= int(rows.min()) <= int(rows.max()) < n_rows:
        raise ValueError(
            f"{what} has row numbers outside 0 to {n_rows - 1:,}. If they came from a search, it "
            "had fewer than k rows to offer: lower k."
        )
    checked: Array = xp.ascontiguousarray(rows, np.int64)
    return checked


def joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else namespace(arrays[0]).concatenate(list(arrays))


def stable_argsort(values: Array) -> Array:
    return namespace(values).argsort(values, kind="stable")


def owners(counts: Array) -> Array:
    """0 repeated counts[0] times, then 1 repeated counts[1] times, and so on."""
    xp = namespace(counts)
    if xp is np:
        return np.repeat(np.arange(len(counts)), counts)
    # Before 14.1, CuPy's repeat takes no array of counts.
    return xp.searchsorted(xp.cumsum(counts), xp.arange(int(counts.sum())), side="right")


@cache
def _float_conversion(wanted: str) -> Any:
    widening = "float32 x", "float64 y", 'asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x))'
    narrowing = "float64 x", "float32 y", 'asm("cvt.rn.f32.f64 %0, %1;" : "=f"(y) : "d"(x))'
    return namespace_on(0).ElementwiseKernel(*(widening if wanted == "d" else narrowing))


def cast(values: Array, dtype: DTypeLike) -> Array:
    """`astype`, for feature values. CuPy's own, like all its float32 arithmetic, makes zeros of
    denormal numbers. Arithmetic in float64, cast back, rounds as float32's does and keeps them."""
    wanted = np.dtype(dtype).char
    if device_of(values) is not None and {values.dtype.char, wanted} == {"f", "d"}:
        return _float_conversion(wanted)(values)
    return values.astype(dtype, copy=False)


def down_columns(reduction: str, table: Array, **options: Any) -> Array:
    """`table.sum(axis=0)`, or "min" or "max". CuPy gives each result at most one block of threads,
    so there the rows are first folded into many results."""
    fold = _RESULTS_AT_ONCE // table.shape[1]
    if device_of(table) is not None and len(table) > 4 * fold > 4:
        whole = len(table) // fold * fold
        folded = getattr(table[:whole].reshape(whole // fold, -1), reduction)(axis=0, **options)
        table = joined([folded.reshape(fold, -1), cast(table[whole:], folded.dtype)])
    return getattr(table, reduction)(axis=0, **options)


def extremes(values: Array) -> tuple[Array, Array]:
    """The least and the greatest. CuPy scans a strided array in a single block of threads."""
    if device_of(values) is not None:
        values = namespace(values).ascontiguousarray(values)
    return values.min(), values.max()


@cache
def _tallying() -> Any:
    code = "atomicAdd(&counts[i % n_tallies * n_codes + code], 1ull)"
    given = "T code, int64 n_codes, int64 n_tallies"
    return namespace_on(0).ElementwiseKernel(given, "raw uint64 counts", code)


def tally(codes: Array, size: int) -> Array:
    """How often each number under `size` occurs. CuPy's bincount makes the host wait twice."""
    if device_of(codes) is None:
        return np.bincount(codes, minlength=size)
    counts = namespace(codes).zeros((_TALLIES if size < 1024 else 1, size), np.uint64)
    _tallying()(codes, size, len(counts), counts)
    totals: Array = counts.sum(axis=0, dtype=np.int64)
    return totals


@cache
def _row_summing() -> Any:
    code = "total = 0; for (int j = 0; j < width; ++j) total += table[i * width + j];"
    return namespace_on(0).ElementwiseKernel(
        "raw float64 table, int64 width", "float64 total", code
    )


def ordered_row_sums(table: Array) -> Array:
    """Sum a float64 table left to right, so that every back end rounds alike."""
    if device_of(table) is not None:
        return _row_summing()(table, table.shape[1], size=len(table))
    if table.shape[1] > 16:
        return np.cumsum(table, axis=1)[:, -1]
    return reduce(add, table.T[1:], table[:, 0].copy())


def _to_24_bits(values: Array) -> Array:
    """Round to float32's precision, without its overflow and underflow (Veltkamp's splitting)."""
    scaled = values * (2.0**29 + 1)
    scaled -= scaled - values
    return scaled


def root_sums(squared: Array, *, as_float32: bool = False) -> Array:
    """`ordered_row_sums` of the roots. `as_float32` rounds each square, and then its root."""
    if device_of(squared) is None and (kernels := native.kernels()):
        given, out = np.ascontiguousarray(squared), np.empty(len(squared))
        kernels.root_sums(given, *given.shape, as_float32, out)
        return out
    sqrt = namespace(squared).sqrt
    return ordered_row_sums(
        _to_24_bits(sqrt(_to_24_bits(squared))) if as_float32 else sqrt(squared)
    )


def least(scores: Array, n: int) -> Array:
    """The places of the `n` least, in order. The earlier of two equals comes first."""
    if device_of(scores) is not None or not 0 < 2 * n < len(scores):
        return stable_argsort(scores)[:n]
    places = np.flatnonzero(scores <= np.partition(scores, n - 1)[n - 1])
    return places[stable_argsort(scores[places])[:n]]
