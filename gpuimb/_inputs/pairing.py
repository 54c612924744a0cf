"""X and y as the caller gave them, made ready to be paired by position."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from gpuimb._core.arrays import is_loaded_instance
from gpuimb._core.text import listed
from gpuimb.containers import pinning
from gpuimb.containers.pinning import Pin, in_step


def column_names(table: Any) -> list[Any] | None:
    if pinning.is_lazy_frame(table):
        return list(table.collect_schema())
    is_arrow = is_loaded_instance(table, "pyarrow", "Table", "RecordBatch")
    names = getattr(table, "column_names" if is_arrow else "columns", None)
    return None if names is None else list(names)


def _cut(table: Any, name: str) -> tuple[Any, Any]:
    """The other columns, and that one."""
    if pinning.is_lazy_frame(table):
        from gpuimb.containers.lazy_order import columns_of

        return columns_of(table, name)
    if is_loaded_instance(table, "pyarrow", "Table", "RecordBatch"):
        return table.drop_columns([name]), table[name]
    is_polars = is_loaded_instance(table, "polars", "DataFrame")
    return table.drop(name) if is_polars else table.drop(columns=name), table[name]


def _check_name(table: Any, name: str, parameter: str = "y") -> None:
    if (names := column_names(table)) is None:
        raise TypeError(
            f"{parameter} is the text {name!r}, which names a column, but X is a "
            f"{type(table).__name__} and has no column names. Give a table, or give {parameter} "
            "in another form."
        )
    if names.count(name) != 1:
        raise ValueError(
            f"{parameter} is {name!r}, and X has {names.count(name) or 'no'} columns of that name. "
            f"Name one of {listed([repr(other) for other in names if names.count(other) == 1])}."
        )


def column_named(table: Any, name: str, parameter: str) -> Any:
    _check_name(table, name, parameter)
    return _cut(table, name)[1]


def without_label(X: Any, name: str | None) -> Any:
    """X may or may not still have the column that was named as y."""
    return _cut(X, name)[0] if name is not None and name in (column_names(X) or ()) else X


def without_columns(X: Any, names: Iterable[str | None]) -> Any:
    return reduce(without_label, names, X)


class Paired(NamedTuple):
    X: Any
    y: Any
    label_name: str | None  # if y was given as one
    pin: Pin | None

    def in_step(self, values: Any, name: str) -> Any:
        """Anything else that has a value for each row."""
        return (
            values
            if values is None or isinstance(values, int | float)
            else in_step(values, name, self.pin)
        )


def paired(X: Any, y: Any) -> Paired:
    if isinstance(y, str):
        _check_name(X, y)
        pin = pinning.pin_of(X, X)
        return Paired(*_cut(X if pin is None else pin.applied(X), y), y, pin)
    if y is None:
        return Paired(X, y, None, None)
    pin = pinning.pin_of(X, y)
    return Paired(in_step(X, "X", pin), in_step(y, "y", pin), None, pin)
