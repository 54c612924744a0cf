"""The only code that knows NumPy, CuPy, frames, sparse matrices, tensors and Dask. Internal."""

from typing import Any

from gpuimb.containers.base import Container
from gpuimb.containers.in_memory.opening import open_local
from gpuimb.containers.proxies import answer_for, is_proxy
from gpuimb.containers.streamed.order import (
    is_dask,
    is_lazy_frame,
    is_streamed,
    require_order,
    vouched,
)

__all__ = [
    "Container",
    "answer_for",
    "collected",
    "is_dask",
    "is_proxy",
    "is_streamed",
    "open_container",
    "open_values",
]


def _lazy_again(built: Any) -> Any:
    return vouched((built.to_frame() if len(built.shape) == 1 else built).lazy())


def collected(data: Any, name: str = "y") -> Any:
    """Bring per-row values, such as labels, into this process if they are lazy."""
    require_order(data, name)
    if is_lazy_frame(data):
        frame = data.collect(engine="streaming")
        return frame.to_series() if frame.width == 1 else frame  # polars has no lazy series
    if not is_dask(data):
        return data
    from gpuimb.containers.streamed.dask_collections import collect

    return collect(data, name)


def open_values(data: Any, name: str) -> Container:
    """Wrap per-row values, which are collected if lazy. A LazyFrame still gets a LazyFrame back."""
    container = open_local(collected(data, name), name)
    return container.restored_by(_lazy_again) if is_lazy_frame(data) else container


def open_container(data: Any, name: str = "X", label_name: str | None = None) -> Container:
    """Wrap the caller's object without copying it. `name` is for messages.

    A lazy table may still have its label column, which is then checked at each read, and left out.
    """
    if not is_streamed(data):
        return open_local(data, name)
    require_order(data, name)
    if is_lazy_frame(data):
        from gpuimb.containers.streamed.polars_frames import LazyContainer

        return LazyContainer(data, label_name)
    from gpuimb.containers.streamed.dask_collections import DaskContainer

    return DaskContainer(data, name, label_name)
