"""Rows on a device in the forms that the search reads: projected, ordered, boxed and packed."""

from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from cpu_fallback.categories import with_indicators
from cpu_fallback.indexes.space import fit_space, principal_axes
from cpu_fallback.request import Metric, Request, Rows
from gpuimb._core.arrays import Array, cast, namespace, stable_argsort, to_host
from gpuimb.backend.cuda.launch import Kernel

STRIP, TILE, AXES, _PARTS, _LEAF = 16, 128, 8, 4, 256  # as in kernels/layout.cuh
CODE_BUCKETS = 8  # indicators for a category: columns are cheap here, and candidates are not
GAIN = 16.0  # on filter space, whose usual values are under 1, to suit half precision's range
_SAMPLE_CELLS = 2**16
DEEPEST_NARROW = 64  # columns: a warp can hold its queries in registers
_WILD = 2.0**27


def padded(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple


def sample_of(tile: Rows) -> Array:
    """Some evenly spaced rows, on the host."""
    size = int(np.clip(_SAMPLE_CELLS // tile.source.shape[1], 128, 1024))
    return to_host(tile.source[tile.positions[:: -(-len(tile.positions) // size)]])


def without_later_copies(request: Request, sample: Array) -> Rows:
    """Drop the later copies of a much-repeated row, which would all tie and all be measured."""
    tile = request.references
    xp, n = namespace(tile.source), len(tile.positions)
    if n <= 2 * TILE or len({row.tobytes() for row in sample}) == len(sample):
        return tile
    rows = tile.source, tile.positions, tile.tags, request.by_class, n, tile.source.shape[1]
    digests, keep = xp.empty(n, np.uint64), xp.empty(n, bool)
    Kernel("prepare", "digest_rows", tile.source.dtype).over(n, *rows, digests)
    order = stable_argsort(digests)  # so that copies stay in id order
    Kernel("prepare", "mark_first_copies", tile.source.dtype).over(
        n, *rows, order, request.n_copies, keep
    )
    return tile.at(xp.flatnonzero(keep))


class Frame:
    """Filter space on the device, and its leading principal axes."""

    def __init__(self, sample: Array, metric: Metric, is_farthest: bool, xp: ModuleType) -> None:
        sample = sample.astype(np.float64)
        sample = with_indicators(sample, metric, CODE_BUCKETS) if metric.n_codes else sample
        self.space, self.width = fit_space(sample, metric), sample.shape[1]
        leading = principal_axes(sample, self.space, AXES)[0]
        both = np.zeros((1 + AXES) * self.width)
        both[: self.width] = self.space.centre
        both[self.width :].reshape(-1, AXES)[:, : len(leading)] = leading.T
        self.centre, self.axes = xp.split(xp.asarray(both), [self.width])
        self.depth = padded(self.width, 16)  # of a row in half precision
        # The lift makes references' terms positive: see docs/exactness.md.
        self.sign, self.lift = -1.0 if is_farthest else 1.0, 1.0
        if is_farthest:
            placed = (sample - self.space.centre) * (GAIN * self.space.scale * self.space.stretch)
            norms = np.square(np.clip(placed, -_WILD, _WILD)).sum(axis=1)
            self.lift += 2 * float(norms.max(where=norms < _WILD, initial=0))


class Packed(NamedTuple):
    values: Array
    sizes: Array  # of queries in half precision: see pack_float16
    depth: int


class Splits(NamedTuple):
    """How rows were sorted, for finding where another would go: see choose_axes."""

    axes: Array
    lows: Array
    root_rows: int


class Placed:
    """Some rows in a frame."""

    def __init__(self, tile: Rows, frame: Frame) -> None:
        self.xp = xp = namespace(tile.source)
        self.frame, self.n, space = frame, len(tile.positions), frame.space
        self._values, self._rows = tile.source, tile.positions
        if space.metric.n_codes:
            values = cast(tile.source[tile.positions], np.float64)
            self._values = with_indicators(values, space.metric, CODE_BUCKETS, xp)
            self._rows = xp.arange(self.n)
        self._space = frame.width, frame.centre, space.scale * space.stretch
        self.points, self.lengths = xp.empty((self.n, AXES), np.float32), xp.empty(self.n)
        self._run(
            "project_rows",
            self.n,
            *(
                self._values,
                self._rows,
                self.n,
                *self._space,
                frame.axes,
                self.points,
                self.lengths,
            ),
        )

    def _run(self, name: str, n_threads: int, *arguments: object) -> None:
        Kernel("prepare", name, self._values.dtype).over(n_threads, *arguments)

    @cached_property
    def as_given(self) -> Array:
        return self.xp.arange(self.n)

    def ordered(self, by_nearness: bool) -> tuple[Array, Splits]:
        """Sort the rows as a k-d tree would, so that every run of 64, tile and region
        is compact.
        """
        xp, n, order, size, level = self.xp, self.n, self.as_given, _LEAF // _PARTS, 0
        while by_nearness and size < n:
            size *= _PARTS
        n_nodes = 2 * size // _LEAF + 1
        splits = Splits(xp.empty(n_nodes, np.int32), xp.empty(n_nodes, np.float32), size)
        while size >= _LEAF:
            keys, rows = xp.empty(n, np.int64), (self.points, order, n, size)
            self._run("choose_axes", -(-n // size), *rows, level, *splits[:2])
            self._run("segment_keys", n, *rows, splits.axes[level:], keys)
            order, size, level = order[stable_argsort(keys)], size // _PARTS, level * _PARTS + 1
        return order, splits

    def boxes(self, order: Array, region_tiles: int) -> tuple[Array, Array]:
        """The bounding boxes of the tiles, and of their regions."""
        tiles = self.xp.empty((-(-self.n // TILE), 2, AXES), np.float32)
        regions = self.xp.empty((-(-len(tiles) // region_tiles), 2, AXES), np.float32)
        self._run("fill_boxes", len(tiles) * AXES, self.points, order, 0, self.n, TILE, tiles)
        self._run(
            "fill_boxes", len(regions) * AXES, tiles, order, 1, len(tiles), region_tiles, regions
        )
        return tiles, regions

    def as_floats(self) -> Array:
        """The placed rows as an ordinary C-ordered float32 array."""
        floats: Array = self.xp.empty((self.n, self.frame.width), np.float32)
        rows = self._values, self._rows, self.as_given, self.n, self.n, *self._space
        self._run("pack_floats", self.n, *rows, 1, floats)
        return floats

    def packed(self, order: Array, *, in_float16: bool, as_queries: bool) -> Packed:
        xp, frame, n = self.xp, self.frame, len(order) if as_queries else padded(len(order), TILE)
        rows = self._values, self._rows, order, len(order), n, *self._space
        sizes = xp.empty((n if in_float16 and as_queries else 1, 2))
        if not in_float16:
            floats = xp.empty((n, frame.width), np.float32)
            self._run("pack_floats", n, *rows, 1 if as_queries else STRIP, floats)
            return Packed(floats, sizes, frame.width)
        # After a reference come its terms, and what aligns the next as its filter reads it.
        stride = frame.depth + (0 if as_queries else 8 if frame.depth <= DEEPEST_NARROW else 16)
        packed, units = xp.empty((n, stride), np.uint16), (GAIN, frame.sign, frame.lift)
        self._run("pack_float16", n, *rows, *units, as_queries, frame.depth, stride, packed, sizes)
        return Packed(packed, sizes, frame.depth)
