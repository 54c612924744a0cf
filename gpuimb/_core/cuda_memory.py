"""Running out of GPU memory: what it looks like, and never letting it pass unnoticed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_OUT_OF_MEMORY = 2  # the same status in CUDA's driver and in its runtime


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or getattr(error, "status", None) == _OUT_OF_MEMORY


def _raising_for_memory(cupy: Any, sort: Callable[..., None]) -> Callable[..., None]:
    def checked(*arguments: Any) -> None:
        allocate, failures = cupy.cuda.get_allocator(), []

        def watched(size: int) -> Any:
            try:
                return allocate(size)
            except Exception as error:
                failures.append(error)
                raise

        try:
            with cupy.cuda.using_allocator(watched):
                sort(*arguments)
        finally:
            if failures:
                raise MemoryError("The GPU has no room to sort. Free some.") from failures[0]

    return checked


@cache
def mended_cupy() -> Any:
    """Before 14.1, a sort that cannot get its scratch memory returns a wrong order (cupy#9894).

    Every sort goes through three functions, those inside `unique` and sparse matrices too, so those
    are made to raise as later versions do.
    """
    import cupy

    if np.lib.NumpyVersion(cupy.__version__) < "14.1.0":
        for name in "sort", "argsort", "lexsort":
            sort = getattr(cupy.cuda.thrust, name)
            setattr(cupy.cuda.thrust, name, _raising_for_memory(cupy, sort))
    return cupy
