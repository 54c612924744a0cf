"""Dask arrays, frames and series. Each partition is opened by its own container, on a worker."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, device_of, joined, move, on_device
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.types import PerRow
from gpuimb.backend.building.room import check_fits
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.dask.matrix import Partitioned
from gpuimb.backend.dask.partitions import Cached, Partitions, RowTools, check_broadcast
from gpuimb.backend.dask.scheduling import OWN, Task, compute, constant, persist, task, workers
from gpuimb.backend.matrix import LARGEST_VALUE, Matrix
from gpuimb.containers.base import Container
from gpuimb.containers.in_memory.opening import open_local
from gpuimb.containers.in_memory.pandas_index import Marks, is_reordered, joined_marks, marks_of
from gpuimb.containers.streamed.base import StreamedContainer, changed_source, opened
from gpuimb.containers.streamed.dask_fingerprint import fingerprint
from gpuimb.containers.streamed.order import (
    NAME_OR_STORE,
    is_dask,
    is_frame,
    is_proved,
    require_order,
    vouched,
)

CLIENT_BYTES_PER_ROW = 48


def _pick(rows: Array | slice, part: Any) -> Any:
    return part.iloc[rows] if is_frame(part) else part[move(rows, device_of(part))]


def _join(*parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    if is_frame(parts[0]):
        # Unlike the library's own, Dask's concat keeps categories that differ between partitions.
        return import_module("dask.dataframe.dispatch").concat(list(parts))
    return joined(parts)


def _tasks_of(data: Any) -> list[Task]:
    """A task for each of a Dask collection's runs of whole rows."""
    if is_frame(data):
        return list(data.to_delayed())
    data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1)) if data.ndim > 1 else data
    # Optimising a persisted array's graph would let go of its results.
    return data.to_delayed(optimize_graph=len(data.dask.layers) > 1).ravel().tolist()


def _require_same(first: list[Any], tasks: list[Task], name: str) -> None:
    if compute(map(task(fingerprint), tasks)) != first:
        raise ValueError(
            f"Two reads of {name} gave other rows, or another order, so nothing can be paired with "
            f"its rows by position. {NAME_OR_STORE}"
        )


def _read(data: Any, name: str) -> list[Any]:
    parts = compute(tasks := _tasks_of(data))
    if not is_proved(data):
        _require_same(list(map(fingerprint, parts)), tasks, name)
    return parts


def collect(data: Any, name: str) -> Any:
    """Bring a collection into this process. `compute` would first join a frame on one worker."""
    is_dense = is_frame(data) or (getattr(data, "ndim", 0) > 0 and not hasattr(data._meta, "tocsr"))
    return _join(*_read(data, name)) if is_dense else data.compute()


def _answered(pickled_function: bytes, part: Any) -> Array:
    return cloudpickle.loads(pickled_function)(part)


def _largest_number(part: Container) -> float:
    numeric = [j for j, kind in enumerate(part.kinds()) if kind in ("number", "boolean")]
    if len(part.shape) < 2 or not numeric:
        return np.nan
    return part.matrix(None if len(numeric) == part.n_columns else numeric).largest()


def _surveyed(part: Any) -> tuple[Any, Marks | None]:
    return fingerprint(part), marks_of(part.index) if is_frame(part) else None


def _unchanged(number: int, expected: Any, label_name: str | None, part: Any) -> Any:
    if fingerprint(part) != expected:
        raise changed_source(
            f"partition {number} now has other rows, or has them in another order, as when a file "
            "is rewritten or a shuffle is run again"
        )
    return part if label_name is None else part.drop(columns=label_name)


def _checked(
    tasks: list[Task], fingerprints: list[Any], label_name: str | None = None
) -> list[Task]:
    pairs = enumerate(zip(tasks, fingerprints, strict=True))
    return [task(_unchanged, n, expected, label_name)(part) for n, (part, expected) in pairs]


def _nothing(part: Any) -> None:
    """Drop a check's result on the worker, since it need not come back."""


def _copied(rows: Array | slice, part: Any) -> Any:
    """Copy some rows, since a view would keep its whole partition in memory."""
    return _pick(rows, part).copy()


def _built_part(layout: Layout, keeps_index: bool, span: slice, recipe: Recipe, rows: Any) -> Any:
    container = open_local(rows)
    labelled = keeps_index and container.index is not None
    if len(recipe) == len(container) and recipe.starts_with_input(len(container)):
        return rows if labelled else container.with_index(_pick(slice(None), rows), span)
    with on_device(container.device):
        return container.build(
            recipe, layout, container.index.take(recipe.sources()) if labelled else span
        )


def _collection(parts: Partitions, empty: Any, *, numbered: bool) -> Any:
    """A Dask collection of these partitions. `numbered` says that its index counts from zero."""
    tasks = parts.tasks or [constant(empty)]
    if is_frame(empty):
        frame = import_module("dask.dataframe").from_delayed(
            tasks,
            empty.reset_index(drop=True) if numbered else empty,
            (*parts.starts[:-1].tolist(), len(parts) - 1) if numbered and len(parts) else None,
            prefix=OWN,
            verify_meta=False,
        )
        return vouched(frame)
    arrays = import_module("dask.array")
    whole = arrays.concatenate(
        [
            arrays.from_delayed(
                part, (size, *empty.shape[1:]), meta=empty, name=f"{OWN}-{part.key}"
            )
            for part, size in zip(tasks, parts.sizes or [0], strict=True)
        ]
    )
    return vouched(whole)


def _spread_labels(spans: list[slice], numbered: bool, labels: Any) -> Any:
    if hasattr(labels, "tocsr"):
        labels = labels.tocsr()
    elif not is_frame(labels) and device_of(labels) is None:
        labels = np.asarray(labels)
    tasks = persist(constant(_pick(span, labels)) for span in spans)
    parts = Partitions(tasks, [span.stop - span.start for span in spans])
    return _collection(parts, _pick(slice(0, 0), labels), numbered=numbered)


class DaskContainer(StreamedContainer):
    is_distributed = True
    how_to_collect = "a Dask collection. Call X.compute() first."
    _largest = np.nan  # of all the numbers, once that is known

    def __init__(self, data: Any, name: str = "X", label_name: str | None = None) -> None:
        if not hasattr(data, "_meta") or not data.ndim:
            raise TypeError(f"Give a Dask array, frame or series, not a {type(data).__name__}.")
        sizes: Any
        if is_frame(data):
            sizes = [np.nan]
            self.empty = data._meta if label_name is None else data._meta.drop(columns=label_name)
            example = import_module("dask.dataframe.utils").meta_nonempty(self.empty)
        elif open_local(data._meta).is_sparse:
            raise TypeError("X's chunks are sparse. Make them dense, or call X.compute() first.")
        else:
            sizes = data.chunks[0]
            example = self.empty = data._meta.reshape(0, *data.shape[1:])
        tasks, self._name, self._is_proved = _tasks_of(data), name, is_proved(data)
        self._label_checks: list[Task] = []
        self._is_surveyed = bool(np.isnan(sizes).any())
        if self._is_surveyed:
            prints, marks = map(list, zip(*compute(map(task(_surveyed), tasks)), strict=True))
            sizes = [own[0] for own in prints]
            self.index_marks = joined_marks(marks, sizes) if is_frame(data) else None
            tasks = self._held_to(prints, tasks, label_name)
        self._sizes = tuple(sizes)  # with those of any empty partitions
        self.parts, self.example = Partitions(tasks, sizes), open_local(example)
        self.shape, self.names = (len(self.parts), *example.shape[1:]), self.example.names
        check_fits(
            f"Keeping track of {len(self):,} rows, at {CLIENT_BYTES_PER_ROW} bytes each,",
            len(self) * CLIENT_BYTES_PER_ROW,
            None,
            "Run the client on a machine with more memory",
        )

    @property
    def bytes_per_row(self) -> float:
        if is_frame(self.empty):
            dtypes = self.empty.dtypes if self.empty.ndim == 2 else [self.empty.dtype]
            return float(sum(getattr(dtype, "itemsize", 8) for dtype in dtypes))
        return float(self.empty.dtype.itemsize * np.prod(self.shape[1:]))

    def _held_to(
        self, prints: list[Any], tasks: list[Task], label_name: str | None = None
    ) -> list[Task]:
        if not self._is_proved:
            _require_same(prints, tasks, self._name)
        return _checked(tasks, prints, label_name)

    def _surveying(self, run: Callable[[Any], list[Any]], tasks: list[Task]) -> list[Any]:
        """The first pass also records each partition's fingerprint, and later ones check it."""
        if self._is_surveyed:
            return run(tasks)
        checks = [*self._label_checks, *map(task(fingerprint), self.parts.tasks)]
        results = run([*tasks, *checks])
        prints = compute(results[len(tasks) :])[len(self._label_checks) :]
        self.parts.tasks, self._is_surveyed = self._held_to(prints, self.parts.tasks), True
        return results[: len(tasks)]

    def first_labels(self, y: PerRow) -> Any:
        """Read y.

        If X is first read later, that pass reads y again, to see that nothing changed.
        """
        if self._is_surveyed or not is_dask(y) or hasattr(y._meta, "tocsr"):
            return y
        require_order(y, "y")
        parts = _read(y, "y")
        checked = _checked(_tasks_of(y), list(map(fingerprint, parts)))
        self._label_checks = list(map(task(_nothing), checked))
        return _join(*parts)

    def settle(self) -> None:
        self._surveying(compute, [])

    def hold(self, rows: Array) -> None:
        """Keep these rows on the workers.

        The same pass checks the numbers, which spares another.
        """
        room = min(workers().memory, CpuBackend().memory_available()) / 4
        if len(rows) * self.bytes_per_row > room:
            return
        held = self.parts.gathered(rows, RowTools(_copied, _join))
        largest = self.parts.mapped(partial(opened, _largest_number)).tasks
        kept = self._surveying(persist, [*held.tasks, *largest])
        self._largest = float(np.max(compute(kept[len(held.tasks) :])))
        self.parts.cached = Cached(rows, Partitions(kept[: len(held.tasks)], held.sizes))

    def over_parts(self, function: Callable[[Any], Any]) -> list[Any]:
        return self._surveying(compute, self.parts.mapped(function).tasks)

    def _view(
        self, function: Callable[[Container], Matrix], width: int, dtype: DTypeLike
    ) -> Matrix:
        def route() -> Partitions:
            self.settle()
            return self.parts.mapped(partial(opened, function))

        matrix = Partitioned(route, (len(self), width), dtype)
        if self._largest <= LARGEST_VALUE:
            matrix.known_largest = self._largest
        return matrix

    def fetch(self, rows: Array) -> Any:
        picks = self.parts.picks(rows, RowTools(_copied, _join))
        picks = self._surveying(compute, picks) if len(rows) > 1 else compute(picks)
        return _join(*picks) if picks else self.empty

    def answers(self, function: Callable[[Any], Array]) -> Any:
        """A function's lazy answers.

        It is pickled now, so that refitting its model cannot change them.
        """
        if not self._is_proved:
            self.settle()
        empty = function(self.first_row())[:0]
        frozen = constant(cloudpickle.dumps(function))
        tasks = [task(_answered)(frozen, part) for part in self.parts.tasks]
        answers = _collection(Partitions(tasks, self.parts.sizes), empty, numbered=True)
        # Dask joins an array to a frame only if each partition has its chunk.
        return answers if all(self._sizes) else vouched(answers.rechunk({0: self._sizes}))

    def check_sources_fit(self, n_rows: int) -> None:
        check_broadcast(n_rows, self.bytes_per_row)

    def _build(self, recipe: Recipe, layout: Layout) -> Any:
        return self.build(recipe, layout)

    def build(self, recipe: Recipe, layout: Layout, index: Any = None) -> Any:
        """Build the output as a Dask collection.

        Here `index` only says whether rows keep theirs.
        """
        build = partial(_built_part, layout, bool(index))
        parts = self.parts.resampled(recipe, RowTools(_pick, _join), build, self.bytes_per_row)
        return _collection(parts, self.empty, numbered=not index)

    def can_keep_index(self, y_index: Any) -> bool:
        """Whether the output may keep its index.

        Dask pairs X with y by that, so it must be y's too, and must not repeat.
        """
        if y_index is None:
            return True
        return bool(y_index.is_unique) and self.index_marks in (None, marks_of(y_index))

    def check_pairs_with(self, y_index: Any) -> None:
        if is_reordered(y_index, self.index_marks):
            raise ValueError(
                "X and y have the same index in different orders, as when Dask's from_pandas has "
                "sorted one of them, and rows are paired by position. Put y in the table and name "
                "its column, or pass y's values alone if they are in X's order already."
            )

    def y_spreader(self, n_rows: int, keeps_index: bool) -> Callable[[Any], Any]:
        return partial(_spread_labels, self.parts.output_spans(n_rows), not keeps_index)
