"""What each output row is made of. This is all that a sampler decides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import (
    Array,
    Device,
    as_indices,
    joined,
    move,
    n_selected,
    namespace,
    namespace_on,
)


class Layout(NamedTuple):
    """How a new row gets each column. One that is in neither list comes from the source row."""

    numeric: tuple[int, ...] | None = None  # blended; None means every column
    categorical: tuple[int, ...] = ()  # copied from donor rows
    dtype: str = "float64"  # in which a partner's and a source's floats are subtracted
    has_missing: bool = False  # a value missing from the partner leaves the source's in place


@dataclass(frozen=True, eq=False)
class _Block:
    source: Any  # an array, or in a Take perhaps a slice

    def __len__(self) -> int:
        return n_selected(self.source)

    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if hasattr(value, "dtype")}

    def mapped(self, function: Callable[[Array], Array]) -> Self:
        return replace(self, **{name: function(value) for name, value in self.arrays().items()})

    def part(self, which: Array | slice) -> Self:
        if not isinstance(self.source, slice):
            return self.mapped(lambda array: array[which])
        start = self.source.start
        if isinstance(which, slice):
            return replace(self, source=slice(start + which.start, start + which.stop))
        return replace(self, source=start + which)

    def renumbered(self, new_number: Callable[[Array], Array]) -> Self:
        """The same block, with each of its input row numbers passed through a function."""
        return replace(self, **{name: new_number(rows) for name, rows in self.parents().items()})

    def donor_of(self, slot: int) -> Array:
        """The input rows that give one category."""
        donors = getattr(self, "donors", None)
        return self.source if donors is None else donors[:, slot]

    def parents(self) -> dict[str, Array]:
        named = self.arrays().items()
        return {name: rows for name, rows in named if name in ("source", "partner", "donors")}


@dataclass(frozen=True, eq=False)
class Take(_Block):
    """Output rows that are input rows, bit for bit.

    Parameters
    ----------
    source : array of int
        The input's row numbers, in the order wanted. They may repeat.
    """


def _picked(values: tuple[Any, ...] | None, slots: Sequence[int]) -> Any:
    return None if values is None else tuple(values[slot] for slot in slots)


@dataclass(frozen=True, eq=False)
class _NewRows(_Block):
    bounds: tuple[tuple[float, float], ...] | None = field(default=None, kw_only=True)

    def for_columns(self, slots: Sequence[int]) -> Self:
        """The same, but building only these of the numeric columns."""
        return replace(self, bounds=_picked(self.bounds, slots))

    def for_y(self) -> "Block":
        """The block that builds a numeric y, as if it were one more column of X."""
        return Take(self.source)


@dataclass(frozen=True, eq=False)
class Blend(_NewRows):
    """New rows, each `source + gap * (partner - source)`, with its source's label.

    Parameters
    ----------
    source : array of int
        For each new row, the input row that it starts from.
    partner : array of int
        The input row that it moves toward.
    gap : array of float
        How far it moves: 0 is the source, 1 the partner, and a negative gap leads away.
    donors : array of int, or None
        On a mixed table, the input row that gives each category, with a column for each
        categorical column. None takes every category from the source.
    point : tuple of float, or None
        In place of partners, one point that every row moves toward: a value for each number.
    bounds : tuple of (low, high), or None
        For each number, the range that new values are held to.
    """

    partner: Any = None  # an array, as is the gap, unless no column is numeric
    gap: Any = None
    donors: Array | None = None
    point: tuple[float, ...] | None = field(default=None, kw_only=True)

    def for_columns(self, slots: Sequence[int]) -> Self:
        return replace(super().for_columns(slots), point=_picked(self.point, slots), donors=None)

    def for_y(self) -> "Block":
        return Take(self.source) if self.partner is None else replace(self, bounds=None)


@dataclass(frozen=True, eq=False)
class Values(_NewRows):
    """New rows whose numbers are given. A Plan holds them all, so prefer the other blocks.

    Parameters
    ----------
    source : array of int
        For each new row, the input row that gives it its label and any other columns.
    values : array of float
        Its numbers, with a row for each new row.
    has_source : bool
        False if the rows, like centroids, do not come from their sources.
    bounds : tuple of (low, high), or None
        For each number, the range that new values are held to.
    """

    values: Array
    has_source: bool = True

    def for_columns(self, slots: Sequence[int]) -> Self:
        values = self.values[:, namespace(self.values).asarray(slots)]
        return replace(super().for_columns(slots), values=values)


@dataclass(frozen=True, eq=False)
class Voted(Blend):
    """Blended rows for a label matrix, which get each label that enough of their voters bear.

    Parameters
    ----------
    source : array of int
        For each new row, the input row that it starts from.
    partner : array of int
        The input row that it moves toward.
    gap : array of float
        How far it moves: 0 is the source and 1 the partner.
    donors : array of int, or None
        The input row that gives each category. None is the source.
    voters : array of int
        A table of input rows, with a row for each new row.
    quorum : int
        How many voters must bear a label.
    point : tuple of float, or None
        In place of partners, one point that every row moves toward.
    bounds : tuple of (low, high), or None
        For each number, the range that new values are held to.
    """

    voters: Any = None
    quorum: int = 1


@dataclass(frozen=True, eq=False)
class Noise(_NewRows):
    """New rows, each its source plus Gaussian noise, which a Plan stores as one integer.

    Parameters
    ----------
    source : array of int
        For each new row, the input row that it starts from.
    key : array of int
        A random integer for each row, which fixes its noise. `data.features.noise` shows that.
    scale : array of float
        For each row, a factor on its noise.
    columns : tuple of int
        The numbers' positions: 0, 1 and so on.
    spread : tuple of float
        For each number, the noise's standard deviation at a `scale` of 1.
    target_spread : float
        The same for y, if that is a quantity.
    donors : array of int, or None
        The input row that gives each category. None is the source.
    partner : array of int, or None
        An input row that each new row also moves toward.
    gap : array of float, or None
        How far it moves that way.
    bounds : tuple of (low, high), or None
        For each number, the range that new values are held to.
    target_bounds : (low, high), or None
        The same for y.
    """

    key: Array
    scale: Array
    columns: tuple[int, ...]
    spread: tuple[float, ...]
    target_spread: float = 0.0
    donors: Array | None = None
    partner: Any = None
    gap: Any = None
    target_bounds: tuple[float, float] | None = field(default=None, kw_only=True)

    def for_columns(self, slots: Sequence[int]) -> Self:
        own = {name: _picked(getattr(self, name), slots) for name in ("columns", "spread")}
        return replace(super().for_columns(slots), donors=None, **own)

    def for_y(self) -> "Block":
        own = {"columns": (len(self.columns),), "spread": (self.target_spread,)}
        return replace(self, **own, bounds=self.target_bounds and (self.target_bounds,))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, kw_only=True)
class Replayed(Noise):
    """Noise from a RandomState's own stream, in which a row's key is its place."""

    states: tuple[Any, ...]  # the stream's, before each run of rows
    run_shape: tuple[int, int]


Block: TypeAlias = Take | Blend | Values | Noise


def compacted(block: Block, n_input_rows: int) -> tuple[Array, Block]:
    """The distinct input rows that a block reads, and the block in terms of those alone."""
    parents = [rows.ravel() for rows in block.parents().values()]
    xp = namespace(parents[0])
    if 64 * len(block) < n_input_rows:
        pool = xp.unique(joined(parents))
        return pool, block.renumbered(lambda rows: xp.searchsorted(pool, rows))
    used = xp.zeros(n_input_rows, bool)
    for rows in parents:
        used[rows] = True
    pool = xp.flatnonzero(used)
    position = xp.empty(n_input_rows, np.int64)
    position[pool] = xp.arange(len(pool))
    return pool, block.renumbered(position.take)


class Recipe:
    """What `choose` returns. Make one with `data.recipe`, and keep some of its rows with `select`.

    It is blocks end to end, then an optional selection, `order`, from their rows. Its `weights` are
    for the whole output, and go straight to the Plan.
    """

    def __init__(
        self,
        blocks: Iterable[Block],
        device: Device,
        order: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.blocks = [block for block in blocks if len(block)]
        self.device, self.order, self.weights = device, order, weights
        self.xp, self._ends = namespace_on(device), [0, *accumulate(map(len, self.blocks))]

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self.blocks, self.device, self.order)

    def __len__(self) -> int:
        return self._ends[-1] if self.order is None else len(self.order)

    @property
    def only_takes(self) -> bool:
        return all(isinstance(block, Take) for block in self.blocks)

    def starts_with_input(self, n_rows: int) -> bool:
        """Whether the first block is all of an input of so many rows, as it stands."""
        if not self.blocks or self.order is not None:
            return False
        return isinstance(self.blocks[0].source, slice) and len(self.blocks[0]) == n_rows

    def on(self, device: Device) -> "Recipe":
        if device == self.device:
            return self
        blocks = (block.mapped(lambda array: move(array, device)) for block in self.blocks)
        return Recipe(blocks, device, move(self.order, device))

    def _changed(self, change: Callable[[Any], Block]) -> "Recipe":
        blocks = (block if isinstance(block, Take) else change(block) for block in self.blocks)
        return Recipe(blocks, self.device, self.order)

    def for_columns(self, slots: Sequence[int]) -> "Recipe":
        """The same, but building only these of the numeric columns."""
        return self._changed(lambda block: block.for_columns(slots))

    def for_y(self) -> "Recipe":
        return self._changed(lambda block: block.for_y())

    def select(self, positions: Array | slice) -> "Recipe":
        """The output rows at these positions, with their weights."""
        weights = None if self.weights is None else self.weights[positions]
        if self.order is not None:
            return Recipe(self.blocks, self.device, self.order[positions], weights)
        if not isinstance(positions, slice):
            return Recipe(self.blocks, self.device, positions, weights)
        parts = []
        for block, start in zip(self.blocks, self._ends, strict=False):
            first, stop = max(positions.start - start, 0), min(positions.stop - start, len(block))
            if first < stop:
                parts.append(block.part(slice(first, stop)))
        return Recipe(parts, self.device, weights=weights)

    def pieces(self) -> Iterator[tuple[Block, Array | slice]]:
        """Each block's selected rows, and where they go: a slice whenever they are adjacent."""
        for block, (start, stop) in zip(self.blocks, pairwise(self._ends), strict=True):
            if self.order is None:
                yield block, slice(start, stop)
                continue
            where = self.xp.flatnonzero((self.order >= start) & (self.order < stop))
            if len(where):
                first, end = int(where[0]), int(where[-1]) + 1
                part = block.part(self.order[where] - start)
                yield part, slice(first, end) if end - first == len(where) else where

    def standing_alone(self) -> "Recipe":
        """A copy on the host whose blocks hold only the rows that this recipe selects."""
        pieces = list(self.on(None).pieces())
        places = [np.empty(0, np.int64), *(as_indices(where, np) for _, where in pieces)]
        order = np.argsort(np.concatenate(places), kind="stable")
        return Recipe([b for b, _ in pieces], None, None if (np.diff(order) > 0).all() else order)

    def compacted(self) -> tuple[Array, "Recipe"]:
        """The input rows that it reads, ascending, and itself in terms of those alone."""
        alone = self.standing_alone()
        blocks = [replace(block, source=as_indices(block.source, np)) for block in alone.blocks]
        read = [rows.ravel() for block in blocks for rows in block.parents().values()]
        rows = np.unique(np.concatenate([np.empty(0, np.int64), *read]))
        return rows, Recipe([b.renumbered(rows.searchsorted) for b in blocks], None, alone.order)

    def per_row(self, value: Callable[[Block], Any], dtype: DTypeLike) -> Array:
        out = self.xp.empty(len(self), dtype)
        for block, where in self.pieces():
            out[where] = value(block)
        return out

    def lookup(self, values: Array) -> Array:
        """Each output row's value, from its source row."""
        return self.per_row(lambda block: values[block.source], values.dtype)

    def sources(self, donor_slot: int | None = None) -> Array:
        """The input row that each output row starts from, or takes one category from."""

        def rows(block: Block) -> Array:
            if donor_slot is not None and not isinstance(block, Take):
                return block.donor_of(donor_slot)
            return as_indices(block.source, self.xp)

        return self.per_row(rows, np.int64)
