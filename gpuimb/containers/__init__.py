"""The only code that knows NumPy, CuPy, frames, sparse matrices, tensors and Dask. Internal."""

from typing import Any

from gpuimb._core.arrays import is_loaded_instance
from gpuimb.containers.base import Container
from gpuimb.containers.local import open_local
from gpuimb.containers.proxies import answer_for, is_proxy

__all__ = [
    "Container",
    "answer_for",
    "collected",
    "is_dask",
    "is_proxy",
    "open_container",
    "open_values",
]


def is_dask(data: Any) -> bool:
    # Asked of the type, since a cudf.pandas proxy would copy itself to the host to look.
    return hasattr(type(data), "__dask_graph__")


def _is_lazy(data: Any) -> bool:
    return is_loaded_instance(data, "polars", "LazyFrame")


def _lazy_again(built: Any) -> Any:
    return (built.to_frame() if len(built.shape) == 1 else built).lazy()


def collected(data: Any) -> Any:
    """Per-row values, such as labels, in this process."""
    if _is_lazy(data):
        frame = data.collect()
        return frame.to_series() if frame.width == 1 else frame  # polars has no lazy series
    if not is_dask(data):
        return data
    from gpuimb.containers.dask import collect

    return collect(data)


def open_values(data: Any, name: str) -> Container:
    """Per-row values are narrow enough to collect. A LazyFrame still gets a LazyFrame back."""
    container = open_local(collected(data), name)
    return container.restored_by(_lazy_again) if _is_lazy(data) else container


def open_container(data: Any, name: str = "X") -> Container:
    """Wrap the caller's object without copying it. `name` is for messages."""
    if _is_lazy(data):
        from gpuimb.containers.lazy import LazyContainer

        return LazyContainer(data)
    if not is_dask(data):
        return open_local(data, name)
    from gpuimb.containers.dask import DaskContainer

    return DaskContainer(data)
