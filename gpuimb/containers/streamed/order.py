"""A lazy table is proved to keep its order, or it is stored.

X is read several times, and paired with y by position. So a table that is not proved may come only
with its label column's name. It is then run once, and X and y are both read from the result.
"""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from gpuimb._core.arrays import is_loaded_instance
from gpuimb.containers.streamed import internals

Lazy = TypeVar("Lazy")

NAME_OR_STORE = (
    "Give the whole table and name its label column, as in fit_resample(table, 'label'). Or store "
    "the table first, by persist(), collect() or a file, and take everything from what is stored."
)
_vouched_for: WeakValueDictionary[int, Any] = WeakValueDictionary()


def is_dask(data: Any) -> bool:
    # Asked of the type, since a cudf.pandas proxy would copy itself to the host to look.
    return hasattr(type(data), "__dask_graph__")


def is_lazy_frame(data: Any) -> bool:
    return is_loaded_instance(data, "polars", "LazyFrame")


def is_streamed(data: Any) -> bool:
    return is_dask(data) or is_lazy_frame(data)


def is_frame(data: Any) -> bool:
    """Whether a Dask collection or a partition is a frame or a series, without running it."""
    return hasattr(type(data), "iloc") or hasattr(type(data), "divisions")


def _query_of(data: Any) -> Any:
    """The object that stands for a query.

    A Dask frame can change in place, but not its expression.
    """
    return data.expr if is_frame(data) else data


def vouched(data: Lazy) -> Lazy:
    """Note that we made this query from rows in a fixed order, so that it needs no proof."""
    _vouched_for[id(_query_of(data))] = _query_of(data)
    return data


def _doubt(proof: Callable[[Any], bool], data: Any) -> str | None:
    """None where the proof holds, and otherwise what went wrong while looking, if anything."""
    try:
        return None if id(_query_of(data)) in _vouched_for or proof(data) else ""
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # which a panic in polars is
        return f" ({type(error).__name__}: {error})"


def _proof_for(data: Any) -> Callable[[Any], bool]:
    if is_lazy_frame(data):
        return internals.polars_keeps_order
    return internals.dask_frame_keeps_order if is_frame(data) else internals.dask_array_keeps_order


def is_proved(data: Any) -> bool:
    """Whether every read gives the same rows in the same order."""
    return not is_streamed(data) or _doubt(_proof_for(data), data) is None


def require_order(data: Any, name: str) -> None:
    """Refuse a lazy table whose order is unproved. An unproved array passes, and is read twice."""
    if not is_streamed(data):
        return
    is_array = is_dask(data) and not is_frame(data)
    doubt = _doubt(internals.dask_array_is_no_shuffle if is_array else _proof_for(data), data)
    if doubt is not None:
        raise ValueError(
            f"{name} is a lazy query that is not proved to keep its rows' order{doubt}. Only a "
            "scan or data in memory is, with row-wise steps and no join, sort, shuffle or function "
            f"of yours. So nothing can be paired with its rows by position. {NAME_OR_STORE}"
        )


def stored(table: Any) -> Any:
    """The result of one run of a query."""
    if is_dask(table):
        return vouched(table.persist())
    from gpuimb.containers.streamed.polars_store import in_a_file

    return vouched(in_a_file(table))
