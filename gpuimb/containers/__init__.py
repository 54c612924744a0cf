"""The only code that knows NumPy, CuPy, frames, sparse matrices, tensors and Dask. Internal."""

from typing import Any

from gpuimb._core.arrays import is_loaded_instance
from gpuimb.containers.base import Container
from gpuimb.containers.local import open_local
from gpuimb.containers.proxies import answer_for, is_proxy

__all__ = ["Container", "answer_for", "collected", "is_dask", "is_proxy", "open_container"]

_PER_ROW_VALUES = "y", "values"  # which are narrow enough to collect


def is_dask(data: Any) -> bool:
    # Asked of the type, since a cudf.pandas proxy would copy itself to the host to look.
    return hasattr(type(data), "__dask_graph__")


def collected(data: Any) -> Any:
    """Per-row values, such as labels, in this process."""
    if not is_dask(data):
        return data
    from gpuimb.containers.dask import collect

    return collect(data)


def open_container(data: Any, name: str = "X") -> Container:
    """Wrap the caller's object without copying it. `name` is for messages."""
    if is_loaded_instance(data, "polars", "LazyFrame"):
        if name in _PER_ROW_VALUES:
            frame = data.collect()
            if frame.width == 1:  # polars has no lazy series
                column = open_local(frame.to_series(), name)
                return column.restored_by(lambda built: built.to_frame().lazy())
            return open_local(frame, name).restored_by(lambda built: built.lazy())
        from gpuimb.containers.lazy import LazyContainer

        return LazyContainer(data)
    if not is_dask(data):
        return open_local(data, name)
    from gpuimb.containers.dask import DaskContainer

    return DaskContainer(data)
