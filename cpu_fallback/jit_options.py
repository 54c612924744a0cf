"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from cpu_fallback.question import Array, Tile

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counting, whose atomic updates
# would otherwise cost more than the work in a helper that takes several arrays.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Strict IEEE arithmetic: no reordering and no fused multiply-add."""
    return cast(Function, numba.njit(cache=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For hot helpers: a real call would copy every field of the records that it is passed."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def bound_to_types(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's entry for these arguments' types. Typing records anew takes 0.4 ms a call."""
    return cast(Callable[..., Any], function.compile(tuple(map(numba.typeof, arguments))))


def loose_kernel(function: Function) -> Function:
    """For estimates only: the compiler may reorder sums and fuse multiply-adds."""
    jit = numba.njit(cache=True, fastmath={"reassoc", "contract"}, **OPTIONS)
    return cast(Function, jit(function))


def frozen(array: Array) -> Array:
    """Numba compiles twice for writable and read-only arrays, so inputs are always read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def frozen_tile(tile: Tile) -> Tile:
    values = tile.values
    if hasattr(values, "indptr"):
        parts = values.data, values.indices.astype("int64"), values.indptr.astype("int64")
        return Tile(tuple(map(frozen, parts)), frozen(tile.rows), frozen(tile.ids))
    return Tile(*map(frozen, tile))
