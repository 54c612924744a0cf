"""Containers whose columns each have a type of their own."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.threads import run
from gpuimb._core.arrays import Array, cast, namespace_on, to_host
from gpuimb._core.recipe import Blend, Block, Layout, Recipe, Take
from gpuimb.backend.building.dense import Stored, for_columns, write_rows
from gpuimb.backend.choice import builder_on
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Columns, Matrix, working_dtype
from gpuimb.containers.base import ColumnKind, Container


class Numbers(NamedTuple):
    values: Array  # with anything at all where `nulls` is set
    nulls: Array | None = None
    lossless: bool = True  # whether `values` can give the column back bit for bit


class ColumnarContainer(Container):
    """Subclasses say how to read, pick from and make single columns of their library."""

    @abstractmethod
    def _kind(self, column: int) -> ColumnKind: ...

    @abstractmethod
    def _read_numbers(self, column: int) -> Numbers: ...

    @abstractmethod
    def _pick(self, column: int, rows: Array) -> Any: ...

    @abstractmethod
    def _column_like(self, column: int, values: Array) -> Any: ...

    @abstractmethod
    def _pick_from_both(self, first: Any, second: Any, rows: Array) -> Any:
        """Pick from two columns set end to end."""

    @abstractmethod
    def _assemble(self, columns: list[Any]) -> Any: ...

    @abstractmethod
    def _take_rows(self, rows: Array) -> Any: ...

    @cached_property
    def _kinds(self) -> list[ColumnKind]:
        return [self._kind(column) for column in range(self.n_columns)]

    @cached_property
    def _read(self) -> dict[int, Numbers]:
        return {}

    def _numbers(self, column: int) -> Numbers:
        if column not in self._read:
            self._read[column] = self._read_numbers(column)
        return self._read[column]

    @property
    def bytes_per_row(self) -> float:
        return 4.0 * self.n_columns  # a floor: the guard that reads it must not refuse what fits

    def kinds(self) -> list[ColumnKind]:
        return self._kinds

    def dtypes(self, columns: Sequence[int]) -> list[np.dtype[Any]]:
        return [self._numbers(column).values.dtype for column in columns]

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        xp = namespace_on(self.device)
        columns = range(self.n_columns) if columns is None else columns
        dtype = working_dtype(*set(self.dtypes(columns)))
        arrays = [
            values if nulls is None else xp.where(nulls, dtype.type(np.nan), cast(values, dtype))
            for values, nulls, _ in map(self._numbers, columns)
        ]
        return Columns(arrays, dtype)

    def plain(self) -> Any:
        if set(self.kinds()) <= {"number", "boolean"}:
            return self.matrix().gather(slice(0, len(self)))
        table = np.empty((len(self), self.n_columns), object)
        for column in range(self.n_columns):
            codes, values = self.levels(column)
            table[:, column] = np.append(values.astype(object), np.array([None]))[to_host(codes)]
        return table

    def _from_plain(self, values: Any) -> Any:
        values = values.toarray() if hasattr(values, "toarray") else values
        values = values if hasattr(values, "ndim") else np.asarray(values)
        if values.ndim != 2 or values.shape[1] != self.n_columns or not hasattr(values, "dtype"):
            return values  # other columns, or already a frame: there is nothing to restore
        return self._assemble([self._column_like(j, values[:, j]) for j in range(self.n_columns)])

    def _from_flags(self, flags: Any) -> Any:
        by_column, columns = flags.tocsc(), []
        starts = to_host(by_column.indptr)
        for j, dtype in enumerate(self.dtypes(range(self.n_columns))):
            values = namespace_on(self.device).zeros(flags.shape[0], dtype)
            values[by_column.indices[starts[j] : starts[j + 1]]] = 1
            columns.append(self._column_like(j, values))
        return self._assemble(columns)

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        if recipe.only_takes:
            return self._take_rows(recipe.sources())
        numeric = range(self.n_columns) if layout.numeric is None else layout.numeric
        by_dtype = defaultdict(list)
        for slot, dtype in enumerate(self.dtypes(numeric)):
            by_dtype[dtype].append(slot)
        backend, built = builder_on(self.device), {}
        for slots in by_dtype.values():
            columns = [numeric[slot] for slot in slots]
            table = self._blend_columns(backend, columns, for_columns(recipe, slots), layout)
            for position, column in enumerate(columns):
                built[column] = self._finished(column, table[:, position], recipe)
        for slot, column in enumerate(layout.categorical):
            built[column] = self._pick(column, recipe.sources(slot))
        if rest := [column for column in range(self.n_columns) if column not in built]:
            sources = recipe.sources()
            built |= {column: self._pick(column, sources) for column in rest}
        return self._assemble([built[column] for column in range(self.n_columns)])

    def _blend_columns(
        self, backend: LocalBackend, columns: list[int], recipe: Recipe, layout: Layout
    ) -> Array:
        """Columns of one dtype, stored by column so that a frame can adopt them as they are."""
        arrays = [self._numbers(column).values for column in columns]

        def take(rows: Array | slice, out: Array) -> None:
            def copy(position: int) -> None:
                out[:, position] = arrays[position][rows]

            if self.device is None and len(out) > 2**12:
                run(copy, range(len(arrays)), getattr(backend, "n_threads", 1))
            else:
                for position in range(len(arrays)):
                    copy(position)

        out = backend.xp.empty((len(recipe), len(columns)), arrays[0].dtype, order="F")
        whole = layout._replace(numeric=None, categorical=())
        write_rows(backend, Stored(len(self), take), recipe, whole, out)
        return out

    def _finished(self, column: int, values: Array, recipe: Recipe) -> Any:
        _, nulls, lossless = self._numbers(column)
        new = self._column_like(column, values)
        if nulls is None and lossless:
            return new

        def keeps_source(block: Block) -> Any:
            if isinstance(block, Take) or nulls is None:
                return isinstance(block, Take)
            missing = nulls[block.source]
            return missing | nulls[block.partner] if isinstance(block, Blend) else missing

        rows = recipe.xp.arange(len(recipe)) + len(recipe) * recipe.per_row(keeps_source, bool)
        return self._pick_from_both(new, self._pick(column, recipe.sources()), rows)
