"""NumPy and CuPy arrays of one dtype."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, device_of, namespace_on, owners, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building.dense import built_array
from gpuimb.backend.matrix import Columns, Dense, Matrix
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
        self._prepared: Callable[[], Array] | None = None

    @property
    def bytes_per_row(self) -> float:
        return float(self.array.nbytes / max(len(self), 1))

    @property
    def _table(self) -> Array:
        return self.array.reshape(len(self), self.n_columns)

    def kinds(self) -> list[ColumnKind]:
        return [KINDS.get(self.array.dtype.kind, "other")] * self.n_columns

    def dtypes(self, columns: Sequence[int]) -> list[np.dtype[Any]]:
        return [self.array.dtype] * len(columns)

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        if columns is None:
            return Dense(self.array)
        runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
        if len(runs) <= 2:  # whole runs of a row are far quicker to read than single columns
            parts: list[Matrix] = [Dense(self._table[:, run[0] : run[-1] + 1]) for run in runs]
            return reduce(Matrix.beside, parts)
        return Columns([self._table[:, column] for column in columns])

    def levels(self, column: int) -> Levels:
        return levels_of_numbers(self._table[:, column])

    def plain(self) -> Any:
        return self.array

    def _from_plain(self, values: Any) -> Any:
        return values

    def _from_flags(self, flags: Any) -> Any:
        xp = namespace_on(self.device)
        out = xp.zeros(flags.shape, self.array.dtype)
        out[owners(xp.diff(flags.indptr)), flags.indices] = 1
        return out

    def prepare_output(self, n_rows: int, meanwhile: Callable[[Any], Any]) -> None:
        def begun() -> Array:
            out = np.empty((n_rows, *self.shape[1:]), self.array.dtype)
            out[: len(self)] = self.array
            out[len(self) :] = 0  # the first touch of new memory is most of a row's cost
            return out

        if self.device is None and self.array.ndim > 1:
            self._prepared = meanwhile(begun)

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        prepared, self._prepared = self._prepared, None
        if prepared is not None and recipe.starts_with_input(len(self)):
            out = prepared()
            out.resize((len(recipe), *self.shape[1:]), refcheck=False)
            built_array(self.array, Recipe(recipe.blocks[1:], None), layout, out[len(self) :])
            return out
        return built_array(self.array, recipe, layout)

    def portable(self, built: Any) -> Any:
        if self.device is None:
            return built
        return built.cpu() if hasattr(built, "cpu") else to_host(built)
