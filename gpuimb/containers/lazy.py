"""polars LazyFrames. polars streams the rows, and a few at a time are opened as a frame."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from gpuimb._core.arrays import Array, as_indices, spans
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.matrix import Matrix
from gpuimb.containers.base import Container
from gpuimb.containers.frames import open_frame
from gpuimb.containers.lazy_order import state_of_files
from gpuimb.containers.streamed import StreamedContainer, changed_source

_ROW_NUMBER = "gpuimb row number"
_ROWS_GLANCED_AT = 1024
_CELLS_AT_ONCE = 2**21  # a query costs polars too much to ask for fewer


class _LazyMatrix(Matrix):
    device = None
    cells_at_once = _CELLS_AT_ONCE

    def __init__(
        self, frame: "LazyContainer", view: Callable[[Container], Matrix], width: int, dtype: Any
    ) -> None:
        self.frame, self.view = frame, view
        self.shape, self.dtype = (len(frame), width), np.dtype(dtype)

    def _parts(self) -> Iterator[tuple[slice, Matrix]]:
        for span in spans(len(self), self.frame.rows_at_once):
            yield span, self.view(open_frame(self.frame.fetch(as_indices(span, np))))

    def largest(self) -> float:
        return float(np.max([part.largest() for _, part in self._parts()]))

    def totals(self, measure: Callable[..., Array], *per_row: Array, combine: Any = add) -> Array:
        sums = (
            m.totals(measure, *(row[span] for row in per_row), combine=combine)
            for span, m in self._parts()
        )
        return reduce(combine, sums)

    def beside(self, other: Matrix) -> Matrix:
        """Two views of one frame share each query."""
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
            part = self.view(open_frame(self.frame.fetch(distinct[span])))
            out[span] = part.gather(slice(0, len(part)))
        return out if isinstance(rows, slice) or np.array_equal(rows, distinct) else out[places]


class LazyContainer(StreamedContainer):
    how_to_collect = "a polars LazyFrame. Call X.collect() first."

    def __init__(self, frame: Any) -> None:
        self.frame, self.schema = frame, frame.collect_schema()
        self.example = open_frame(pl.DataFrame(schema=self.schema))
        self._files = state_of_files(frame)
        n_rows = frame.select(pl.len()).collect(engine="streaming").item()
        self.shape, self.names = (n_rows, len(self.schema)), self.example.names
        self.rows_at_once = max(1, _CELLS_AT_ONCE // max(len(self.schema), 1))
        self._held: tuple[Array, Any] = np.empty(0, np.int64), None
        self._remote = self._glance()
        if any(
            dtype.is_nested() for dtype in self.schema.values()
        ):  # only rows show a list's length
            self.example = open_frame(self.fetch(np.arange(min(n_rows, _ROWS_GLANCED_AT))))

    def _glance(self) -> Any:
        """Files on another machine have no state to look at, so some of their rows stand for it."""
        if None not in self._files.values():
            return None
        n_rows = self.frame.select(pl.len()).collect().item()
        return n_rows, self.frame.head(_ROWS_GLANCED_AT).collect().hash_rows().to_list()

    def _check_files(self, *, remote_too: bool = False) -> None:
        now = state_of_files(self.frame)
        changed = [
            path for path in {**now, **self._files} if now.get(path) != self._files.get(path)
        ]
        if changed or (remote_too and self._glance() != self._remote):
            raise changed_source(f"{(changed or list(now))[0]} has been rewritten")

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
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        part = self.frame.slice(first, stop - first)
        if stop - first > len(rows):
            wanted = pl.Series(rows - first, dtype=pl.get_index_type()).implode()
            part = part.with_row_index(_ROW_NUMBER).filter(pl.col(_ROW_NUMBER).is_in(wanted))
            part = part.drop(_ROW_NUMBER)
        try:
            return part.collect(engine="streaming")
        finally:
            self._check_files()

    def over_parts(self, function: Callable[[Any], Any]) -> list[Any]:
        parts = spans(len(self), self.rows_at_once) or [slice(0, 0)]
        return [function(self.fetch(as_indices(span, np))) for span in parts]

    def answers(self, function: Callable[[Any], Array]) -> Any:
        return np.concatenate(self.over_parts(function))

    def _view(self, function: Callable[[Container], Matrix], width: int, dtype: Any) -> Matrix:
        return _LazyMatrix(self, function, width, dtype)

    def _batches(
        self, recipe: Recipe, layout: Layout, columns: Any, predicate: Any, n_rows: Any, _: Any
    ) -> Iterator[Any]:
        """The arguments after `layout` are the parts of a query that polars pushes down."""
        self._check_files(remote_too=True)
        for span in spans(
            len(recipe) if n_rows is None else min(n_rows, len(recipe)), self.rows_at_once
        ):
            rows, local = self.localised(recipe.select(span))
            batch = rows.build(local, layout)
            batch = batch if predicate is None else batch.filter(predicate)
            yield batch if columns is None else batch.select(columns)

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        if recipe.starts_with_input(len(self)):
            # The first has no rows. It checks the files before polars reads them.
            first, last = (self._build(Recipe(b, None), layout) for b in ([], recipe.blocks[1:]))
            return pl.concat([first, self.frame, last], parallel=False)
        return register_io_source(partial(self._batches, recipe, layout), schema=self.schema)
