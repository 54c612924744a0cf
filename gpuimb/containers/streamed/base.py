"""Containers whose rows are never all in this process: Dask collections and polars LazyFrames."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, move, on_device
from gpuimb._core.recipe import Recipe
from gpuimb.backend.matrix import Columns, Matrix, working_dtype
from gpuimb.containers.base import Coded, ColumnKind, Container, Levels
from gpuimb.containers.in_memory.numpy_objects import levels_of_objects
from gpuimb.containers.in_memory.opening import open_local


def opened(function: Callable[[Container], Any], part: Any) -> Any:
    container = open_local(part)
    with on_device(container.device):
        return function(container)


def changed_source(cause: str) -> RuntimeError:
    return RuntimeError(
        f"X has changed since it was first read: {cause}. Its rows would no longer match their "
        "labels. Leave its source as it is until the output has been collected, or resample again."
    )


def _levels_in(columns: Sequence[int], part: Container) -> list[tuple[Array, int]]:
    levels = [part.levels(column) for column in columns]
    return [(values, int((codes < 0).sum())) for codes, values in levels]


def _united(parts: Sequence[Array]) -> Array:
    """The parts' distinct values together, in the order that one container of all would give."""
    values = np.concatenate([part for part in parts if len(part)] or parts)
    return levels_of_objects(values).values if values.dtype == object else np.unique(values)


def _codes_in(
    columns: Sequence[int], levels: list[Array], dtype: DTypeLike, part: Container
) -> Matrix:
    coded = []
    for column, everywhere in zip(columns, levels, strict=True):
        codes, values = part.levels(column)
        place = {value: code for code, value in enumerate(everywhere.tolist())}
        table = np.array([*map(place.__getitem__, values.tolist()), len(everywhere)])
        coded.append(move(table, part.device)[codes])
    return Columns(coded, dtype)


def _numbers_in(columns: Sequence[int] | None, part: Container) -> Matrix:
    return part.matrix(columns)


class StreamedContainer(Container):
    """Each part of the rows is opened by an ordinary container, like `example`."""

    is_streamed = True
    example: Container
    how_to_collect: str

    @abstractmethod
    def over_parts(self, function: Callable[[Any], Any]) -> list[Any]:
        """One pass over the rows, in order, with each part as its own type."""

    @abstractmethod
    def _view(
        self, function: Callable[[Container], Matrix], width: int, dtype: DTypeLike
    ) -> Matrix: ...

    @abstractmethod
    def fetch(self, rows: Array) -> Any:
        """Some ascending rows, in this process, as a part's own type."""

    @abstractmethod
    def answers(self, function: Callable[[Any], Array]) -> Any:
        """A function that gives an array row for each row, applied to each part as its own type."""

    def first_row(self) -> Any:
        """The first row, or no rows if the table is empty."""
        return self.fetch(np.arange(min(len(self), 1)))

    def kinds(self) -> Sequence[ColumnKind]:
        return self.example.kinds()

    def dtypes(self, columns: Sequence[int]) -> Sequence[np.dtype[Any]]:
        return self.example.dtypes(columns)

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        chosen = range(self.n_columns) if columns is None else columns
        dtypes = self.dtypes(chosen)
        return self._view(partial(_numbers_in, columns), len(dtypes), working_dtype(*set(dtypes)))

    def widths(self, columns: Sequence[int]) -> list[int]:
        return self.example.widths(columns)

    def hashed(self, columns: Sequence[int]) -> Matrix:
        return self._view(methodcaller("hashed", columns), len(columns), np.float32)

    def coded(self, columns: Sequence[int], dtype: DTypeLike) -> Coded:
        by_part = self.over_parts(partial(opened, partial(_levels_in, columns)))
        by_column = list(zip(*by_part, strict=True))
        levels = [_united([values for values, _ in parts]) for parts in by_column]
        dtype = Coded.dtype_for(levels, dtype)
        matrix = self._view(partial(_codes_in, columns, levels, dtype), len(columns), dtype)
        return Coded(matrix, levels, [sum(n for _, n in parts) for parts in by_column])

    def localised(self, recipe: Recipe) -> tuple[Container, Recipe]:
        rows, local = recipe.compacted()
        return open_local(self.fetch(rows)), local

    def refusal(self, who: str, why: str) -> NotImplementedError:
        return NotImplementedError(f"{who} {why}, and X is {self.how_to_collect}")

    def levels(self, column: int) -> Levels:
        raise self.refusal("This", "needs a whole column in memory")

    def plain(self) -> Any:
        raise self.refusal("This", "needs all the rows in memory")

    def _from_plain(self, values: Any) -> Any:
        return values

    def _from_flags(self, flags: Any) -> Any:
        raise self.refusal("This", "needs all the rows in memory")
