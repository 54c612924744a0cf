"""Route row numbers to the partitions that hold them, and a recipe to output partitions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, as_indices, n_selected, spans
from gpuimb._core.recipe import Block, Recipe, Take
from gpuimb.backend.dask.scheduling import Task, constant, persist, task, workers

BROADCAST_SHARE = 0.125  # of a worker's memory: it also holds a copy in transit, and partitions


def check_broadcast(n_rows: int, bytes_per_row: float) -> None:
    needed, allowed = n_rows * bytes_per_row, workers().memory * BROADCAST_SHARE
    if needed > allowed:
        raise MemoryError(
            f"Every worker needs the {n_rows:,} rows that new rows are made from, "
            f"{needed / 2**20:,.0f} MiB, and an eighth of a worker's memory is "
            f"{allowed / 2**20:,.0f} MiB. Give the workers more memory, or under-sample instead."
        )


class RowTools(NamedTuple):
    """How a worker handles one kind of partition."""

    pick: Callable[[Array | slice, Any], Any]  # (positions, partition)
    join: Callable[..., Any]  # (*picked)


class Cached(NamedTuple):
    """Rows that are kept on the workers, so that reading them reads no partition."""

    rows: Array
    parts: "Partitions"


class Partitions:
    """Tasks that each give a run of rows. None is empty."""

    def __init__(
        self, tasks: Sequence[Task], sizes: Sequence[int], cached: "Cached | None" = None
    ) -> None:
        self.tasks = [part for part, size in zip(tasks, sizes, strict=True) if size]
        self.sizes = [int(size) for size in sizes if size]
        self.starts, self.cached = np.cumsum([0, *self.sizes]), cached

    def __len__(self) -> int:
        return int(self.starts[-1])

    def mapped(self, function: Callable[..., Any], *others: "Partitions") -> "Partitions":
        """Apply a function to each partition, and to those of `others`, which view the
        same source.
        """
        cached = self.cached
        if cached is not None:
            theirs = (other.cached.parts for other in others if other.cached is not None)
            cached = Cached(cached.rows, cached.parts.mapped(function, *theirs))
        together = zip(self.tasks, *(other.tasks for other in others), strict=True)
        return Partitions([task(function)(*parts) for parts in together], self.sizes, cached)

    def split(self, rows: Array) -> Iterator[tuple[Task, Array | slice, slice]]:
        """For ascending rows: each partition with some, their places in it, and which they are."""
        if self.cached is not None and 0 < len(rows) <= len(self.cached.rows):
            places = np.searchsorted(self.cached.rows[:-1], rows)
            if (self.cached.rows[places] == rows).all():
                yield from self.cached.parts.split(places)
                return
        cuts = np.searchsorted(rows, self.starts).tolist()
        for part, start, first, stop in zip(self.tasks, self.starts, cuts, cuts[1:], strict=False):
            if first < stop:
                yield part, shortest(rows[first:stop] - start), slice(first, stop)

    def picks(self, rows: Array, tools: RowTools) -> list[Task]:
        """A task for each partition that holds any of these ascending rows, which gives those."""
        return [task(tools.pick, positions)(part) for part, positions, _ in self.split(rows)]

    def joined(self, rows: Array, tools: RowTools) -> Task:
        return task(tools.join)(*self.picks(rows, tools))

    def gathered(self, rows: Array, tools: RowTools) -> "Partitions":
        """Ascending rows, in as few partitions as keep every thread busy and none overlarge."""
        most = min(max(self.sizes), len(rows) // workers().n_threads + 1)
        runs = spans(len(rows), most)
        return Partitions([self.joined(rows[run], tools) for run in runs], [*map(n_selected, runs)])

    def output_spans(self, n_rows: int) -> list[slice]:
        """Cut the output where the input is cut, as far as that goes, so that fewer rows move."""
        beyond = range(len(self), n_rows, max(self.sizes))
        cuts = [*self.starts[self.starts < min(n_rows, len(self))].tolist(), *beyond, n_rows]
        return [slice(start, stop) for start, stop in pairwise(cuts)]

    def resampled(
        self,
        recipe: Recipe,
        tools: RowTools,
        build: Callable[[slice, Recipe, Any], Any],
        bytes_per_row: float,
    ) -> "Partitions":
        """Each output partition is `build(span, its own recipe, the rows that this reads)`.

        Rows that new ones are made from are gathered once and sent to every worker. The others
        come straight from their partitions.
        """
        grows = len(recipe.blocks) > 1 and isinstance(recipe.blocks[0].source, slice)
        pooled = _parents(recipe.blocks[1:] if grows else [], len(self))
        check_broadcast(len(pooled), bytes_per_row)
        pool = persist([self.joined(pooled, tools)]) if len(pooled) else []
        outputs, tasks = self.output_spans(len(recipe)), []
        for span in outputs:
            own = recipe.select(span).standing_alone()
            is_direct = [not grows or not _within(block, pooled) for block in own.blocks]
            direct = _parents([b for b, yes in zip(own.blocks, is_direct, strict=True) if yes])
            shared = _parents([b for b, yes in zip(own.blocks, is_direct, strict=True) if not yes])
            sources = [(part, positions) for part, positions, _ in self.split(direct)]
            if len(shared):
                sources.append((pool[0], shortest(np.searchsorted(pooled, shared))))
            blocks = [
                _renumbered(block, direct, 0) if yes else _renumbered(block, shared, len(direct))
                for block, yes in zip(own.blocks, is_direct, strict=True)
            ]
            # Row numbers go to the workers now, so that the caller's graph holds none.
            local, wanted = persist(
                [constant(Recipe(blocks, None, own.order)), constant([at for _, at in sources])]
            )
            picks = [
                task(_pick_listed, tools.pick, slot)(wanted, part)
                for slot, (part, _) in enumerate(sources)
            ]
            tasks.append(task(partial(_build_joined, build, tools.join), span)(local, *picks))
        return Partitions(tasks, [n_selected(span) for span in outputs])


def _pick_listed(pick: Callable[..., Any], slot: int, listed: list[Any], part: Any) -> Any:
    return pick(listed[slot], part)


def _build_joined(
    build: Callable[..., Any], join: Callable[..., Any], span: slice, recipe: Recipe, *picks: Any
) -> Any:
    return build(span, recipe, join(*picks))


def shortest(rows: Array) -> Array | slice:
    """Positions, as few bytes as will hold them."""
    first, stop = int(rows[0]), int(rows[0]) + len(rows)
    if rows[-1] == stop - 1 and (np.diff(rows) == 1).all():
        return slice(first, stop)
    return rows.astype(np.int32) if rows.max() < 2**31 else rows


def _read_by(block: Block) -> list[Array]:
    if isinstance(block.source, slice):
        return [as_indices(block.source, np)]
    return [rows.ravel() for rows in block.parents().values()]


def _parents(blocks: Sequence[Block], n_rows: int | None = None) -> Array:
    read = [rows for block in blocks for rows in _read_by(block)]
    if n_rows is None:
        rows = np.sort(np.concatenate([np.empty(0, np.int64), *read]))
        return rows[np.diff(rows, prepend=-1) > 0]  # np.unique hashes, at ten times the cost
    used = np.zeros(n_rows, bool)
    for rows in read:
        used[rows] = True
    return np.flatnonzero(used)


def _places(rows: Array, wanted: Array) -> Array:
    """Where each wanted row is in `rows`, which ascend and hold them all."""
    first, reach = rows[0], rows[-1] - rows[0] + 1
    if reach > 32 * wanted.size:
        return np.searchsorted(rows, wanted)
    table = np.empty(reach, np.int64)
    table[rows - first] = np.arange(len(rows))
    return table[wanted - first]


def _within(block: Block, pooled: Array) -> bool:
    if not isinstance(block, Take):
        return True
    (rows,) = _read_by(block)
    return bool((pooled[np.searchsorted(pooled[:-1], rows)] == rows).all())


def _renumbered(block: Block, rows: Array, offset: int) -> Block:
    if isinstance(block, Take):
        return replace(block, source=shortest(offset + _places(rows, *_read_by(block))))
    return block.renumbered(lambda parents: offset + _places(rows, parents))
