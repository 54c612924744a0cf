"""One column of a batch, read by value: as digests, and as what the pilot sees."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np

from gpuimb._core.arrays import Array, cast, move, namespace_on
from gpuimb._thinning import hashing
from gpuimb.containers.in_memory.columnar import ColumnarContainer
from gpuimb.containers.in_memory.opening import open_local

TEXT = -1  # the slot of a column's text. Its number has slot 0, and a list's items 0, 1 and so on
MOST_ITEMS = 256  # of a list, that the pilot looks at
CODE_SHIFT = 12  # which leaves of a digest what a float64 holds
_GLANCE = 256


def _items(cell: Any) -> Sequence[Any] | Array:
    return cell[:MOST_ITEMS] if type(cell) in (list, tuple, np.ndarray) else [cell]


def _as_number(item: Any) -> float:
    is_number = isinstance(item, Real | Decimal | np.bool_) and not isinstance(item, np.timedelta64)
    return float(item) if is_number else np.nan


class Cells:
    def __init__(self, series: Any) -> None:
        column = open_local(series)
        assert isinstance(column, ColumnarContainer)
        self._column, self.kind, self.device = column, column.kinds()[0], column.device
        self._xp, self._numbers = namespace_on(self.device), None
        if self.kind in ("number", "boolean", "vector"):
            read = column._numbers(0)
            self._numbers = read if read.lossless or self.kind == "vector" else None

    @cached_property
    def _values(self) -> tuple[Any, Array | slice]:
        """Python values or times, on the host, and which of them each row has."""
        column = self._column
        if self.kind == "categorical" or (self.kind == "text" and self._repeats_much()):
            codes, levels = column.levels(0)
            return [*levels, None], codes
        if isinstance(cells := column.cells(0), list) and self.kind == "other":
            # A UUID's bytes are all that polars keeps of it.
            cells = [cell.bytes if type(cell) is UUID else cell for cell in cells]
        return cells, slice(None)

    def _repeats_much(self) -> bool:
        if len(self._column) < 4 * _GLANCE:
            return False
        head = open_local(self._column.take(np.arange(_GLANCE), None))
        return 2 * len(head.levels(0).values) < _GLANCE

    def _spread(self, by_value: Array) -> Array:
        return move(by_value, self.device)[self._values[1]]

    def value_at(self, row: int) -> Any:
        one: Any = open_local(self._column.take(np.array([row]), None))
        value = one.cells(0)[0]
        return value.item() if isinstance(value, np.generic) else value

    @cached_property
    def digests(self) -> Array:
        xp = self._xp
        if self._numbers is not None:
            values, nulls, _ = self._numbers
            digests = hashing.digests_of_numbers(values)
            if values.ndim == 2:
                factors = [hashing.factor_at(i + 1) for i in range(values.shape[1])]
                digests = (hashing.term(digests, 1) * xp.array(factors, np.uint64)).sum(axis=1)
            return (
                digests if nulls is None else xp.where(nulls, np.uint64(hashing.MISSING), digests)
            )
        values = self._values[0]
        if isinstance(values, np.ndarray):
            ticks = values.astype(f"{values.dtype.kind}8[us]").view(np.uint64)
            return self._spread(np.where(np.isnat(values), np.uint64(hashing.MISSING), ticks))
        return self._spread(np.fromiter(map(hashing.digest_of, values), np.uint64, len(values)))

    @cached_property
    def _table(self) -> Array:
        """Each value's numbers, padded with NaN."""
        if self._numbers is not None:
            values, nulls, _ = self._numbers
            table = cast(
                values[:, None] if values.ndim == 1 else values[:, :MOST_ITEMS], np.float64
            )
            return table if nulls is None else self._xp.where(nulls[:, None], np.nan, table)
        if self.kind == "time":
            return self._xp.empty((len(self._column), 0))
        cells = list(map(_items, self._values[0]))
        table = np.full((len(cells), max(map(len, cells), default=0)), np.nan)
        for row, items in zip(table, cells, strict=True):
            row[: len(items)] = list(map(_as_number, items))
        return self._spread(table)

    def feature(self, slot: int) -> Array:
        """What the pilot sees in one slot, or NaN where the row has nothing there."""
        xp = self._xp
        if slot == TEXT and self._numbers is None and self.kind != "time":
            is_text = np.array([isinstance(value, str | bytes) for value in self._values[0]], bool)
            codes = cast(self.digests >> np.uint64(CODE_SHIFT), np.float64)
            return xp.where(self._spread(is_text), codes, np.nan)
        if slot == TEXT or slot >= self._table.shape[1]:
            return xp.full(len(self._column), np.nan)
        return xp.ascontiguousarray(self._table[:, slot])

    def features(self) -> Iterator[tuple[int, Array]]:
        """Each slot that some row fills."""
        for slot in range(TEXT, self._table.shape[1]):
            if not bool(self._xp.isnan(values := self.feature(slot)).all()):
                yield slot, values
