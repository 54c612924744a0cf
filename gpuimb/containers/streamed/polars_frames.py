"""polars LazyFrames. polars streams the rows, and a few at a time are opened as a frame."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike
from polars.io.plugins import register_io_source

from gpuimb._core.arrays import Array, as_indices, spans
from gpuimb._core.own_call import OwnCall
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.types import PerRow
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.matrix import Matrix
from gpuimb.containers.base import Container
from gpuimb.containers.in_memory.polars_arrow import open_frame
from gpuimb.containers.streamed.base import StreamedContainer
from gpuimb.containers.streamed.order import is_lazy_frame, require_order, vouched
from gpuimb.containers.streamed.polars_first_read import ROWS_GLANCED_AT, FirstRead

_ROW_NUMBER = "gpuimb row number"
_CELLS_AT_ONCE = 2**21  # a query costs polars too much to ask for fewer


class _LazyMatrix(Matrix):
    device = None
    cells_at_once = _CELLS_AT_ONCE

    def __init__(
        self,
        frame: "LazyContainer",
        view: Callable[[Container], Matrix],
        width: int,
        dtype: DTypeLike,
    ) -> None:
        self.frame, self.view = frame, view
        self.shape, self.dtype = (len(frame), width), np.dtype(dtype)

    def _parts(self) -> Iterator[tuple[slice, Matrix]]:
        for span, part in self.frame.parts():
            yield span, self.view(self.frame.opened(part))

    def largest(self) -> float:
        return float(np.max([part.largest() for _, part in self._parts()]))

    def totals(self, measure: Callable[..., Array], *per_row: Array, combine: Any = add) -> Array:
        sums = (
            m.totals(measure, *(row[span] for row in per_row), combine=combine)
            for span, m in self._parts()
        )
        return reduce(combine, sums)

    def beside(self, other: Matrix) -> Matrix:
        """Join two views side by side. Views of one frame then share each query."""
        both = super().beside(other)
        if not isinstance(other, _LazyMatrix):
            return both
        return _LazyMatrix(
            self.frame,
            lambda part: self.view(part).beside(other.view(part)),
            both.shape[1],
            both.dtype,
        )

    def _gather(self, rows: Array | slice) -> Array:
        distinct, places = np.unique(as_indices(rows, np), return_inverse=True)
        out = np.empty((len(distinct), self.shape[1]), self.dtype)
        for span in spans(len(distinct), self.frame.rows_at_once):
            part = self.view(self.frame.opened(self.frame.fetch(distinct[span])))
            out[span] = part.gather(slice(0, len(part)))
        return out if isinstance(rows, slice) or np.array_equal(rows, distinct) else out[places]


class LazyContainer(StreamedContainer):
    how_to_collect = "a polars LazyFrame. Call X.collect() first."

    def __init__(self, frame: Any, label_name: str | None = None) -> None:
        self.frame, self._label_name = frame, label_name
        self.schema = {n: t for n, t in frame.collect_schema().items() if n != label_name}
        n_rows = frame.select(pl.len()).collect(engine="streaming").item()
        self.shape, self.names = (n_rows, len(self.schema)), list(self.schema)
        self.rows_at_once = max(1, _CELLS_AT_ONCE // max(len(self.schema), 1))
        self._held: tuple[Array, Any] = np.empty(0, np.int64), None
        self.first_read = FirstRead(frame, n_rows, label_name)
        example, self._as_arrays = self._glance(), {}
        for name in (n for n, dtype in self.schema.items() if dtype in (pl.List, pl.Array)):
            if not len(cells := example[name].drop_nulls()) and n_rows:  # only rows show a length
                present = frame.select(name).drop_nulls().head(1).collect(engine="streaming")
                if len(cells := present.to_series()):
                    example = example.with_columns(cells.gather([0] * len(example)))
            if len(cells) and len(cells[0]):
                self._as_arrays[name] = pl.Array(cells.dtype.inner, len(cells[0]))
        self.example = open_frame(example if self._as_arrays else example.clear())

    def _glance(self) -> Any:
        return self._read(np.arange(min(len(self), ROWS_GLANCED_AT)))

    def opened(self, part: Any) -> Container:
        """Wrap one part.

        Where it has no vector in some column, the dtype must say how long they are.
        """
        unknown = {n: t for n, t in self._as_arrays.items() if part[n].null_count() == len(part)}
        return open_frame(part.cast(unknown) if unknown else part)

    def first_labels(self, y: PerRow) -> Any:
        if not is_lazy_frame(y):
            return y
        require_order(y, "y")
        return vouched(self.first_read.labels_of(y).lazy())

    @property
    def bytes_per_row(self) -> float:
        return 8.0 * self.n_columns

    def hold(self, rows: Array) -> None:
        if len(rows) * self.bytes_per_row <= CpuBackend().working_memory / 2:
            self._held = rows, self.fetch(rows)

    def fetch(self, rows: Array) -> Any:
        held, frame = self._held
        if len(held) and len(rows):
            places = np.searchsorted(held[:-1], rows)
            if (held[places] == rows).all():
                return frame[places]
        return self._read(rows)

    def _read(self, rows: Array) -> Any:
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        part = self.frame.slice(first, stop - first)
        if stop - first > len(rows):
            wanted = pl.Series(rows - first, dtype=pl.get_index_type()).implode()
            part = part.with_row_index(_ROW_NUMBER).filter(pl.col(_ROW_NUMBER).is_in(wanted))
            part = part.drop(_ROW_NUMBER)
        try:
            return self.first_read.checked(rows, part.collect(engine="streaming"))
        finally:
            self.first_read.check_files()

    def parts(self) -> Iterator[tuple[slice, Any]]:
        """Every row once, in order."""
        if not hasattr(self.frame, "collect_batches"):  # before polars 1.34
            for span in spans(len(self), self.rows_at_once):
                yield span, self._read(as_indices(span, np))
            return
        first = 0
        try:
            for part in self.frame.collect_batches(
                chunk_size=self.rows_at_once, engine="streaming"
            ):
                span = slice(first, first := first + len(part))
                yield span, self.first_read.checked(as_indices(span, np), part)
        finally:
            self.first_read.check_files()
        self.first_read.check_length(first)

    def over_parts(self, function: Callable[[Any], Any]) -> list[Any]:
        return [function(part) for _, part in self.parts()] or [function(self.first_row())]

    def localised(self, recipe: Recipe) -> tuple[Container, Recipe]:
        rows, local = recipe.compacted()
        dtypes = {name: self.schema[name] for name in self._as_arrays}
        return self.opened(self.fetch(rows)).restored_by(lambda built: built.cast(dtypes)), local

    def answers(self, function: Callable[[Any], Array]) -> Any:
        return np.concatenate(self.over_parts(function))

    def _view(
        self, function: Callable[[Container], Matrix], width: int, dtype: DTypeLike
    ) -> Matrix:
        return _LazyMatrix(self, function, width, dtype)

    def _output(self, recipe: Recipe, layout: Layout) -> Iterator[Any]:
        self.first_read.check_source()
        self._glance()
        if recipe.starts_with_input(len(self)):
            yield from (part for _, part in self.parts())
            recipe = Recipe(recipe.blocks[1:], None)
        for span in spans(len(recipe), self.rows_at_once):
            rows, local = self.localised(recipe.select(span))
            yield rows.build(local, layout)

    def _batches(
        self, recipe: Recipe, layout: Layout, columns: Any, predicate: Any, n_rows: Any, _: Any
    ) -> Iterator[Any]:
        """Yield the output for polars. The arguments after `layout` are what it pushes down."""
        n_left = len(recipe) if n_rows is None else n_rows
        for batch in self._output(recipe, layout):
            batch, n_left = batch.head(n_left), n_left - len(batch)
            batch = batch if predicate is None else batch.filter(predicate)
            # polars 1.30 panics on a categorical column that is in several pieces.
            yield (batch if columns is None else batch.select(columns)).rechunk()
            if n_left <= 0 and n_rows is not None:
                return

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        source = OwnCall(self._batches, recipe, layout)
        return vouched(register_io_source(source, schema=self.schema))
