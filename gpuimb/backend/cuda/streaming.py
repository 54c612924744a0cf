"""Bring rows and random draws from the host to the device, while it works on something else."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import DTypeLike

from cpu_fallback import draws
from cpu_fallback.request import Rows
from gpuimb._core.arrays import Array, n_selected, namespace_on, spans, to_host
from gpuimb._core.cuda_memory import is_out_of_memory

_DRAWS_AT_ONCE = 2**17  # which stay in the host's cache on their way up


def _pinned(shape: tuple[int, int], dtype: DTypeLike) -> Any:
    """Allocate pinned memory.

    If the host refuses, a MemoryError makes the search try smaller tiles.
    """
    import cupyx

    try:
        return cupyx.empty_pinned(shape, dtype)
    except namespace_on(0).cuda.runtime.CUDARuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(f"The host cannot pin a tile of shape {shape}.") from error


def stream_tiles(rows: Rows, parts: list[slice], dtype: DTypeLike) -> Iterator[Array]:
    """Yield tiles on the device, each copied while the last is used. One lasts for two turns.

    Kernels run asynchronously, so while they read one buffer the host fills the other's pinned
    twin, and a second stream copies it up.
    """
    cupy = namespace_on(0)
    ids, shape = to_host(rows.positions), (n_selected(parts[0]), rows.source.shape[1])
    compute, copy = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    buffers = [(_pinned(shape, dtype), cupy.empty(shape, dtype)) for _ in parts[:2]]
    # Fresh pool memory may still be in use by earlier work on the compute stream.
    released = [compute.record() for _ in buffers]
    try:
        for number, part in enumerate(parts):
            staged, resident = (buffer[: n_selected(part)] for buffer in buffers[number % 2])
            released[number % 2].synchronize()
            for span in rows.source.runs(len(staged)):
                staged[span] = rows.source.gather(ids[part][span])
            resident.set(staged, stream=copy)
            compute.wait_event(copy.record())
            yield resident
            released[number % 2] = compute.record()
    finally:
        copy.synchronize()  # before the pinned buffers are freed


def stream_draws(rng: RandomState, high: int, n: int) -> Callable[[], tuple[Array, Array]]:
    """Make room for `Backend.draws`, and give the job that fills it, which any thread may run."""
    cupy = namespace_on(0)
    narrowest = np.uint8 if high <= 2**8 else np.int32 if high < 2**31 else np.int64
    outputs, copy = (cupy.empty(n, narrowest), cupy.empty(n)), cupy.cuda.Stream(non_blocking=True)
    copy.wait_event(cupy.cuda.get_current_stream().record())  # earlier work may use that memory
    sources = partial(draws.integers, rng, high), partial(draws.fractions, rng)

    def fill() -> tuple[Array, Array]:
        with outputs[0].device:
            for out, draw in zip(outputs, sources, strict=True):
                for span in spans(n, _DRAWS_AT_ONCE):
                    out[span].set(draw(n_selected(span)).astype(out.dtype, copy=False), copy)
            copy.synchronize()
        return outputs

    return fill
