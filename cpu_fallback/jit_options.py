"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from cpu_fallback.compiler import cache_folder
from cpu_fallback.question import Array, Tile

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counting, whose atomic updates
# would otherwise cost more than the work in a helper that takes several arrays.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _Cache(FunctionCache):  # type: ignore[misc]
    """A file that is damaged or cannot be written costs only the time to compile."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError):
            super().save_overload(*arguments)


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**options, **OPTIONS)(function)
    if (folder := cache_folder()) is not None:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        with suppress(RuntimeError):  # Numba could not write there after all
            dispatcher._cache = _Cache(function)
        numba.config.CACHE_DIR = usual
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Strict IEEE arithmetic: no reordering and no fused multiply-add."""
    return _compiled(function)


def inlined(function: Function) -> Function:
    """For hot helpers: a real call would copy every field of the records that it is passed."""
    return cast(Function, numba.njit(forceinline=True, **OPTIONS)(function))


def bound_to_types(function: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's entry for these arguments' types. Typing records anew takes 0.4 ms a call."""
    return cast(Callable[..., Any], function.compile(tuple(map(numba.typeof, arguments))))


def loose_kernel(function: Function) -> Function:
    """For estimates only: the compiler may reorder sums and fuse multiply-adds."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def frozen(array: Array) -> Array:
    """Numba compiles twice for writable and read-only arrays, so inputs are always read-only."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def frozen_tile(tile: Tile) -> Tile:
    values = tile.values
    if hasattr(values, "indptr"):
        parts = values.data, values.indices.astype("int64"), values.indptr.astype("int64")
        return Tile(tuple(map(frozen, parts)), *map(frozen, tile[1:]))
    return Tile(*map(frozen, tile))
