"""The only code that knows NumPy, CuPy, frames, sparse matrices, tensors and Dask. Internal."""

from typing import Any

from gpuimb._core.warn import warn
from gpuimb.containers.base import Container
from gpuimb.containers.local import open_local
from gpuimb.containers.pinning import is_dask, is_lazy_frame, is_streamed, is_unsteady, stored
from gpuimb.containers.proxies import answer_for, is_proxy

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
    return (built.to_frame() if len(built.shape) == 1 else built).lazy()


def collected(data: Any) -> Any:
    """Per-row values, such as labels, in this process."""
    if is_lazy_frame(data):
        frame = data.collect()
        return frame.to_series() if frame.width == 1 else frame  # polars has no lazy series
    if not is_dask(data):
        return data
    from gpuimb.containers.dask import collect

    return collect(data)


def open_values(data: Any, name: str) -> Container:
    """Per-row values are narrow enough to collect. A LazyFrame still gets a LazyFrame back."""
    container = open_local(collected(data), name)
    return container.restored_by(_lazy_again) if is_lazy_frame(data) else container


def open_container(data: Any, name: str = "X") -> Container:
    """Wrap the caller's object without copying it. `name` is for messages."""
    if not is_streamed(data):
        return open_local(data, name)
    if is_unsteady(data):
        warn(
            f"The rows of {name} come in a new order each time that its query runs, so answers for "
            "them will line up with no other read of it. Persist it, or sink it to a file, first."
        )
    if is_lazy_frame(data):
        from gpuimb.containers.lazy import LazyContainer

        return LazyContainer(stored(data))
    from gpuimb.containers.dask import DaskContainer

    return DaskContainer(data)
