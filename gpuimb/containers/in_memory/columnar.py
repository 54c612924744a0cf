"""Containers whose columns each have a type of their own."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.threads import run
from gpuimb._core.arrays import Array, cast, namespace_on, to_host
from gpuimb._core.recipe import Block, Layout, Recipe, Take
from gpuimb.backend.building.dense import Stored, built_array, write_rows
from gpuimb.backend.choice import builder_on
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Columns, Dense, Matrix, working_dtype
from gpuimb.containers.base import ColumnKind, Container
from gpuimb.containers.in_memory.vectors import Read


class Numbers(NamedTuple):
    values: Array  # with anything at all where `nulls` is set. A table, for a column of vectors
    nulls: Array | None = None
    lossless: bool = True  # whether `values` can give the column back bit for bit


class ColumnarContainer(Container):
    """Subclasses say how to read, pick from and make single columns of their library."""

    @abstractmethod
    def _kind(self, column: int) -> ColumnKind: ...

    @abstractmethod
    def _read_numbers(self, column: int) -> Numbers: ...

    def cells(self, column: int) -> list[Any] | Array:
        """A frame's column on the host, as NumPy's times in UTC or else as Python values."""
        raise NotImplementedError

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
        kinds = map(self._kind, range(self.n_columns))
        return [
            "vector" if kind == "other" and self._has_vectors(j) else kind
            for j, kind in enumerate(kinds)
        ]

    def _read_vectors(self, column: int) -> Read | None:
        return None

    def _vectors_like(self, column: int, table: Array) -> Any:
        raise NotImplementedError

    def _has_vectors(self, column: int) -> bool:
        if (read := self._read_vectors(column)) is None:
            return False
        table, nulls = read
        if has_nulls := nulls.any():
            table = table[((~nulls).cumsum() - 1).clip(0)]
        self._read[column] = Numbers(
            table, nulls if has_nulls else None, bool((table == table).all())
        )
        return True

    def widths(self, columns: Sequence[int]) -> list[int]:
        kinds = self.kinds()
        return [self._read[j].values.shape[1] if kinds[j] == "vector" else 1 for j in columns]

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
        pairs = zip(columns, self.widths(columns), strict=True)
        return [dtype for j, width in pairs for dtype in [self._numbers(j).values.dtype] * width]

    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        xp = namespace_on(self.device)
        columns = range(self.n_columns) if columns is None else columns
        dtype = working_dtype(*set(self.dtypes(columns)))
        nan, parts = dtype.type(np.nan), list[Matrix]()
        arrays = [
            values if nulls is None else xp.where(nulls, nan, cast(values, dtype).T).T
            for values, nulls, _ in map(self._numbers, columns)
        ]
        for _, group in groupby(arrays, lambda array: array.ndim):
            alike = list(group)
            parts += [Columns(alike, dtype)] if alike[0].ndim == 1 else map(Dense, alike)
        return reduce(Matrix.beside, parts)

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
        backend, built, first = builder_on(self.device), {}, 0
        whole, by_dtype = layout._replace(numeric=None, categorical=()), defaultdict(list)
        for column, width in zip(numeric, self.widths(numeric), strict=True):
            values = self._numbers(column).values
            if values.ndim == 1:
                by_dtype[values.dtype].append((column, first))
            else:
                table = built_array(values, recipe.for_columns(range(first, first + width)), whole)
                built[column] = self._finished(column, table, recipe)
            first += width
        for pairs in by_dtype.values():
            columns, slots = zip(*pairs, strict=True)
            table = self._blend_columns(backend, columns, recipe.for_columns(slots), whole)
            for position, column in enumerate(columns):
                built[column] = self._finished(column, table[:, position], recipe)
        for slot, column in enumerate(layout.categorical):
            built[column] = self._pick(column, recipe.sources(slot))
        if rest := [column for column in range(self.n_columns) if column not in built]:
            sources = recipe.sources()
            built |= {column: self._pick(column, sources) for column in rest}
        return self._assemble([built[column] for column in range(self.n_columns)])

    def _blend_columns(
        self, backend: LocalBackend, columns: Sequence[int], recipe: Recipe, layout: Layout
    ) -> Array:
        """Build columns of one dtype, stored by column so that a frame can adopt them
        as they are.
        """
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
        write_rows(backend, Stored(len(self), take), recipe, layout, out)
        return out

    def _finished(self, column: int, values: Array, recipe: Recipe) -> Any:
        _, nulls, lossless = self._numbers(column)
        new = (self._column_like if values.ndim == 1 else self._vectors_like)(column, values)
        if nulls is None and lossless:
            return new

        def keeps_source(block: Block) -> Any:
            if isinstance(block, Take) or nulls is None:
                return isinstance(block, Take)
            missing, partner = nulls[block.source], getattr(block, "partner", None)
            return missing if partner is None else missing | nulls[partner]

        rows = recipe.xp.arange(len(recipe)) + len(recipe) * recipe.per_row(keeps_source, bool)
        return self._pick_from_both(new, self._pick(column, recipe.sources()), rows)
