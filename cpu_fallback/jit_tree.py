"""A k-d tree over the principal axes, whose leaves are 64 rows stored column by column."""

from typing import NamedTuple

import numpy as np

from cpu_fallback.jit_options import frozen, inlined, kernel
from cpu_fallback.jit_prepare import place_rotated
from cpu_fallback.jit_simd import LANES
from cpu_fallback.question import Array, Tile
from cpu_fallback.space import Space, as_numbers
from cpu_fallback.threads import run, spans

SPLIT_AXES = 10  # later axes are too narrow to split on, or to repay a place in the boxes
MAX_DEPTH = 64
_ROWS_PER_JOB = 128 * LANES


class Tree(NamedTuple):
    """The node over leaves [a, b) splits at, and is numbered, (a + b) // 2. Leaf a is n + a."""

    panels: Array
    low: Array
    high: Array
    split_axis: Array
    split_value: Array


@inlined
def node_of(first: int, stop: int, n_leaves: int) -> int:
    return n_leaves + first if stop - first == 1 else (first + stop) // 2


@kernel
def _partition_at(items: Array, rank: int) -> None:
    """Quickselect over distinct integers, with no branch for the processor to mispredict."""
    first, last = 0, len(items) - 1
    state = 12345
    while first < last:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a, b, c = first + state % (last - first + 1), (first + last) // 2, last
        if (items[a] < items[b]) == (items[b] < items[c]):
            c = b
        elif (items[b] < items[a]) == (items[a] < items[c]):
            c = a
        pivot = items[c]
        items[c] = items[last]
        boundary = first
        for i in range(first, last):
            item = items[np.uint64(i)]
            items[np.uint64(i)] = items[np.uint64(boundary)]
            items[np.uint64(boundary)] = item
            boundary += item < pivot
        items[last] = items[boundary]
        items[boundary] = pivot
        if boundary == rank:
            return
        if boundary < rank:
            first = boundary + 1
        else:
            last = boundary - 1


@kernel
def _widest_axis(points: Array, items: Array) -> int:
    step = max(1, len(items) // 32)
    best, best_spread = 0, -1.0
    for axis in range(points.shape[1]):
        origin = np.float64(points[items[0] & 0xFFFFFFFF, axis])
        total, squares, n = 0.0, 0.0, 0
        for i in range(0, len(items), step):
            value = points[items[i] & 0xFFFFFFFF, axis] - origin
            total += value
            squares += value * value
            n += 1
        if squares - total * total / n > best_spread:
            best, best_spread = axis, squares - total * total / n
    return best


@kernel
def _split(
    tree: Tree, points: Array, bits: Array, order: Array, stack: Array, smallest: int
) -> None:
    """Split the node in `stack[0]`, and its descendants of more than `smallest` leaves.

    An item of `order` is a row's position, under its sort key in the upper 32 bits.
    """
    depth = 1
    while depth:
        depth -= 1
        first, stop = stack[depth, 0], stack[depth, 1]
        if stop - first <= smallest:
            continue
        items = order[first * LANES : stop * LANES]
        axis = _widest_axis(points, items)
        for i in range(len(items)):
            position = items[i] & 0xFFFFFFFF
            key = np.int64(bits[position, axis])
            items[i] = (key ^ ((key >> 31) & 0x7FFFFFFF)) << 32 | position
        middle = (first + stop) // 2
        _partition_at(items, (middle - first) * LANES)
        tree.split_axis[middle] = axis
        tree.split_value[middle] = points[order[middle * LANES] & 0xFFFFFFFF, axis]
        stack[depth, 1] = middle
        stack[depth + 1, 0], stack[depth + 1, 1] = middle, stop
        depth += 2


@kernel
def _fill_leaves(tree: Tree, first_leaf: int, points: Array) -> None:
    for start in range(0, len(points), LANES):
        leaf = first_leaf + start // LANES
        size = min(LANES, len(points) - start)
        for axis in range(points.shape[1]):
            column = tree.panels[leaf, axis]
            for lane in range(size):
                column[lane] = points[start + lane, axis]
            column[size:] = np.nan  # never within any limit
            if axis < tree.low.shape[1]:
                low = high = column[0]
                for lane in range(size):
                    low, high = min(low, column[lane]), max(high, column[lane])
                tree.low[len(tree.panels) + leaf, axis] = low
                tree.high[len(tree.panels) + leaf, axis] = high


def _levels(n_leaves: int) -> list[tuple[Array, Array]]:
    """The (first, stop) leaves of the inner nodes, level by level from the root."""
    first, stop = np.array([0]), np.array([n_leaves])
    levels = []
    while (inner := stop - first > 1).any():
        first, stop = first[inner], stop[inner]
        levels.append((first, stop))
        middle = (first + stop) // 2
        first, stop = np.concatenate([first, middle]), np.concatenate([middle, stop])
    return levels


def rotated(values: Array, rows: Array, space: Space, axes: Array, n_threads: int) -> Array:
    points = np.empty((len(rows), len(axes)), np.float32)

    def work(span: slice) -> None:
        numbers, own = map(frozen, as_numbers(values, rows[span], space.metric))
        place_rotated(numbers, own, space, axes, np.empty(axes.shape[1]), points[span])

    run(work, spans(len(rows), _ROWS_PER_JOB), n_threads)
    return points


def _leaf_order(tree: Tree, points: Array, n_threads: int) -> Array:
    order = np.arange(len(points))

    def work(job: tuple[int, int, int]) -> None:
        stack = np.empty((MAX_DEPTH, 2), np.int64)
        stack[0] = job[:2]
        _split(tree, points, points.view(np.int32), order, stack, job[2])

    # Near the root a job is one split. Further down it is a whole subtree.
    for first, stop in _levels(len(tree.panels)):
        whole = len(first) >= 2 * n_threads or (stop - first).max() * LANES <= _ROWS_PER_JOB
        jobs = [(a, b, 1 if whole else b - a - 1) for a, b in zip(first, stop, strict=True)]
        run(work, jobs, n_threads)
        if whole:
            break
    return order & 0xFFFFFFFF


def build_tree(tile: Tile, space: Space, axes: Array, n_threads: int) -> tuple[Tree, Tile]:
    """The tree, and the tile with its rows in leaf order."""
    n_leaves, n_split = -(-len(tile.rows) // LANES), min(len(axes), SPLIT_AXES)
    tree = Tree(
        aligned((n_leaves, len(axes), LANES)),
        np.empty((2 * n_leaves, n_split), np.float32),
        np.empty((2 * n_leaves, n_split), np.float32),
        np.zeros(n_leaves, np.int64),
        np.zeros(n_leaves, np.float32),
    )
    leading = rotated(tile.values, tile.rows, space, axes[:n_split], n_threads)
    order = _leaf_order(tree, leading, n_threads)
    del leading
    tile = tile.at(order)

    def fill(span: slice) -> None:
        points = rotated(tile.values, tile.rows[span], space, axes, 1)
        _fill_leaves(tree, span.start // LANES, points)

    run(fill, spans(len(order), _ROWS_PER_JOB), n_threads)
    for first, stop in reversed(_levels(n_leaves)):
        middle = (first + stop) // 2
        left = np.where(middle - first == 1, n_leaves + first, (first + middle) // 2)
        right = np.where(stop - middle == 1, n_leaves + middle, (middle + stop) // 2)
        tree.low[middle] = np.minimum(tree.low[left], tree.low[right])
        tree.high[middle] = np.maximum(tree.high[left], tree.high[right])
    return tree, tile


def aligned(shape: tuple[int, ...]) -> Array:
    """Float32 memory that starts on a cache line: a vector load across two takes twice as long."""
    size = int(np.prod(shape))
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)
