"""Bring host rows to the device while it works on the rows before them."""

from collections.abc import Iterator
from typing import Any

from cpu_fallback.request import Rows
from gpuimb._core.arrays import Array, n_selected, namespace_on, to_host
from gpuimb._core.cuda_memory import is_out_of_memory


def _pinned(shape: tuple[int, int], dtype: Any) -> Any:
    """Some hosts let little be pinned. A MemoryError makes the search try smaller tiles."""
    import cupyx

    try:
        return cupyx.empty_pinned(shape, dtype)
    except namespace_on(0).cuda.runtime.CUDARuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError(f"The host cannot pin a tile of shape {shape}.") from error


def stream_tiles(rows: Rows, parts: list[slice], dtype: Any) -> Iterator[Array]:
    """Each tile stays valid until the one after the next is asked for.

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
