"""NumPy and CuPy arrays of one dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, device_of, move, namespace_on, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building import built_array
from gpuimb.backend.matrix import Columns, Dense, Matrix, row_spans
from gpuimb.containers.base import ColumnKind, Container, Levels, levels_of_numbers

KINDS: dict[str, ColumnKind] = {
    "b": "boolean",
    "i": "number",
    "u": "number",
    "f": "number",
    "M": "time",
    "m": "time",
}


class ArrayContainer(Container):
    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.device = array, array.shape, device_of(array)

    @property
    def bytes_per_row(self) -> float:
        return float(self.array.nbytes / max(len(self), 1))

    @property
    def _table(self) -> Array:
        return self.array[:, None] if self.array.ndim == 1 else self.array

    def kinds(self) -> list[ColumnKind]:
        return [KINDS.get(self.array.dtype.kind, "other")] * self.n_columns

    def dtypes(self, columns: Sequence[int]) -> list[np.dtype[Any]]:
        return [self.array.dtype] * len(columns)

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        if columns is None:
            return Dense(self._table)
        return Columns([self._table[:, column] for column in columns])

    def levels(self, column: int) -> Levels:
        return levels_of_numbers(self._table[:, column])

    def plain(self) -> Any:
        return self.array

    def _from_plain(self, values: Any) -> Any:
        return values

    def _from_flags(self, flags: Any) -> Any:
        out = namespace_on(self.device).zeros(flags.shape, self.array.dtype)
        for span in row_spans(len(out), self.n_columns, self.device):
            out[span] = move(flags[span].toarray(), self.device)
        return out

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        if self.array.ndim == 1 and not recipe.only_takes:
            return built_array(self._table, recipe, layout).ravel()
        return built_array(self.array, recipe, layout)

    def portable(self, built: Any) -> Any:
        if self.device is None:
            return built
        return built.cpu() if hasattr(built, "cpu") else to_host(built)
