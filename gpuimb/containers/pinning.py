"""Keep the rows of a lazy table in step, when its query need not give them in one order.

X and y are read apart, several times, and paired by position. So a query that is not known to be
steady is evaluated once and stored: it is *pinned*. Queries that build on it then read the store.
"""

from enum import IntEnum
from importlib import import_module
from typing import Any, Protocol

from gpuimb._core.arrays import is_loaded_instance


class Order(IntEnum):
    """Whether a query gives the same rows in the same order each time."""

    STEADY = 0
    UNKNOWN = 1
    UNSTEADY = 2


class Pin(Protocol):
    @property
    def is_unsteady(self) -> bool: ...

    def applied(self, data: Any) -> Any | None:
        """The query, reading from the store. None if it does not build on what was pinned."""


class LostPin:
    """A pin does not survive pickling, and no other run of its query has the same order."""

    is_unsteady = True

    def applied(self, data: Any) -> None:
        return None


def is_dask(data: Any) -> bool:
    # Asked of the type, since a cudf.pandas proxy would copy itself to the host to look.
    return hasattr(type(data), "__dask_graph__")


def is_lazy_frame(data: Any) -> bool:
    return is_loaded_instance(data, "polars", "LazyFrame")


def is_streamed(data: Any) -> bool:
    return is_dask(data) or is_lazy_frame(data)


def is_frame(data: Any) -> bool:
    """Of a Dask collection or a partition. Asking a query for its divisions could run it."""
    return hasattr(type(data), "iloc") or hasattr(type(data), "divisions")


def n_rows_of(data: Any) -> int:
    if is_lazy_frame(data):
        return int(data.select(import_module("polars").len()).collect().item())
    return len(data if is_frame(data) or data.shape[0] >= 0 else data.compute_chunk_sizes())


def _library(data: Any) -> Any:
    return import_module(f"gpuimb.containers.{'dask' if is_dask(data) else 'lazy'}_order")


def is_steady(data: Any) -> bool:
    return not is_streamed(data) or bool(_library(data).is_steady(data))


def is_unsteady(data: Any) -> bool:
    """This can take a pass over the rows, to see whether a sort has ties."""
    return not is_steady(data) and bool(_library(data).is_unsteady(data))


def is_same_query(first: Any, second: Any) -> bool:
    alike = type(first) is type(second) and is_streamed(first)
    return first is second or (alike and bool(_library(first).is_same_query(first, second)))


def stored(data: Any) -> Any:
    """Evaluated once, unless it is steady."""
    return data if is_steady(data) else _library(data).stored(data)


def pin_of(X: Any, y: Any) -> Pin | None:
    """Of the query that both build on, unless that is steady. The two may be one."""
    if is_steady(X) or is_steady(y) or _library(X) is not _library(y):
        return None
    pin: Pin | None = _library(X).pin_of(X, y)
    return pin


def in_step(data: Any, name: str, pin: Pin | None) -> Any:
    """`data` as a steady query whose rows can be paired by position with those that were pinned."""
    pinned = None if pin is None or not is_streamed(data) else pin.applied(data)
    if pinned is None and pin is not None and pin.is_unsteady:
        raise ValueError(
            f"X's rows come in a new order each time that its query runs, as after a join, a "
            f"group-by or a shuffle, and {name} does not come from the same run of it. So no "
            f"pairing of their rows is right. {_FIX}"
        )
    data = data if pinned is None else pinned
    if is_unsteady(data):
        raise ValueError(
            f"The rows of {name} come in a new order each time that its query runs, as after a "
            "join, a group-by, a shuffle or a sort with ties, and what they are to be paired with "
            f"does not come from that same query. So no pairing is right. {_FIX}"
        )
    return stored(data)


_FIX = (
    "Take everything from one table, as in fit_resample(table, 'label'), or else persist the "
    "table, or sink it to a file, before you split it."
)
