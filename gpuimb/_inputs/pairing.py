"""X and y as the caller gave them, made ready to be paired by position."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple, NoReturn

from gpuimb._core.arrays import is_loaded_instance
from gpuimb._core.text import listed
from gpuimb._core.types import PerRow, Table
from gpuimb.containers import Container, open_container
from gpuimb.containers.elsewhere import refuse_if_elsewhere
from gpuimb.containers.streamed import order


def column_names(table: Any) -> list[Any] | None:
    if order.is_lazy_frame(table):
        return list(table.collect_schema())
    is_arrow = is_loaded_instance(table, "pyarrow", "Table", "RecordBatch")
    is_arrow |= is_loaded_instance(table, "datasets", "Dataset")
    names = getattr(table, "column_names" if is_arrow else "columns", None)
    return None if names is None else list(names)


def _cut(table: Any, name: str) -> tuple[Any, Any]:
    """Split a table into its other columns and the one of this name."""
    if order.is_streamed(table):
        is_polars = order.is_lazy_frame(table)
        parts = (
            (table.drop(name), table.select(name))
            if is_polars
            else (table.drop(columns=name), table[name])
        )
        return (
            (order.vouched(parts[0]), order.vouched(parts[1])) if order.is_proved(table) else parts
        )
    if is_loaded_instance(table, "pyarrow", "Table", "RecordBatch"):
        return table.drop_columns([name]), table[name]
    if is_loaded_instance(table, "datasets", "Dataset"):
        cells = table.select_columns([name]).with_format("arrow")[:][name]
        is_flat = cells.type.num_fields == 0
        return table.remove_columns(name), cells.to_numpy() if is_flat else cells.to_pylist()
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


def without_label(X: Table, name: str | None) -> Any:
    """X without the column that was named as y, whether or not it still has it."""
    return _cut(X, name)[0] if name is not None and name in (column_names(X) or ()) else X


def without_columns(X: Table, names: Iterable[str | None]) -> Any:
    return reduce(without_label, names, X)


def refuse_beside_stored(name: str) -> NoReturn:
    raise ValueError(
        f"The table's query is not proved to keep its rows' order, so it was run once, and {name} "
        "cannot be paired with that run. Store the table first, by persist(), collect() or a file, "
        "and take everything from what is stored."
    )


class Paired(NamedTuple):
    X: Table
    y: PerRow
    label_name: str | None = None  # if y was given as one
    table: Any = None  # which both were then cut from
    was_stored: bool = False

    def in_step(self, values: Any, name: str) -> Any:
        """Return values that go with X's rows, such as weights, once they are known to pair up."""
        if self.was_stored and not (values is None or isinstance(values, int | float)):
            refuse_beside_stored(name)
        order.require_order(values, name)
        return values

    def opened(self) -> tuple[Container, Any]:
        """X's container, and the labels that each of its later reads is held to."""
        is_whole = order.is_streamed(self.table)
        X = open_container(self.table, "X", self.label_name) if is_whole else open_container(self.X)
        return X, X.first_labels(self.y)


def paired(X: Table, y: PerRow) -> Paired:
    refuse_if_elsewhere(X, "X")
    if isinstance(y, str):
        _check_name(X, y)
        table = X if order.is_proved(X) else order.stored(X)
        return Paired(*_cut(table, y), y, table, table is not X)
    if y is not None:
        order.require_order(X, "X")
        order.require_order(y, "y")
    return Paired(X, y)
