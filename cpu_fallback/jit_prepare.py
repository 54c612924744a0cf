"""Reference rows made ready for either index: thinned of copies and placed in filter space."""

import numpy as np

from cpu_fallback.jit_options import frozen, inlined, kernel, loose_kernel
from cpu_fallback.question import Array, Tile
from cpu_fallback.space import CLAMP, Space

_PROBE_ROWS = 4096


@inlined
def place(values: Array, row: int, space: Space, out: Array) -> None:
    n_numeric = values.shape[1] - space.n_codes
    scale = space.scale * space.stretch
    for column in range(n_numeric):
        value = (np.float64(values[row, column]) - space.centre[column]) * scale
        out[column] = min(max(value, -CLAMP), CLAMP)
    for column in range(n_numeric, values.shape[1]):
        out[column] = (np.int64(values[row, column]) & 1) * space.code_step


@loose_kernel
def place_rotated(
    values: Array, rows: Array, space: Space, axes: Array, scratch: Array, out: Array
) -> None:
    """`axes` holds one direction a row. Sums are float64, so only the last cast rounds."""
    for i in range(len(rows)):
        place(values, rows[i], space, scratch)
        for axis in range(len(axes)):
            total = 0.0
            for column in range(len(scratch)):
                total += scratch[column] * axes[axis, column]
            out[i, axis] = total


@kernel
def _mark_first_copies(
    bits: Array, rows: Array, copies: int, owners: Array, seen: Array, keep: Array
) -> None:
    for position in range(len(rows)):
        row = bits[rows[position]]
        digest = np.uint64(0)
        for column in range(len(row)):
            digest = (digest + np.uint64(row[column])) * np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(29)
        slot = np.int64(digest >> np.uint64(8)) & (len(owners) - 1)
        while seen[slot]:
            other = bits[rows[owners[slot]]]
            column = 0
            while column < len(row) and row[column] == other[column]:
                column += 1
            if column == len(row):
                break
            slot = (slot + 1) & (len(owners) - 1)
        owners[slot] = position
        seen[slot] += 1
        keep[position] = seen[slot] <= copies


def _first_copies(values: Array, rows: Array, copies: int) -> Array:
    size = 1 << (2 * len(rows)).bit_length()
    keep = np.empty(len(rows), bool)
    bits, rows = frozen(values.view(np.uint32)), frozen(np.ascontiguousarray(rows))
    _mark_first_copies(bits, rows, copies, np.empty(size, np.int32), np.zeros(size, np.int32), keep)
    return keep


def thinned(tile: Tile, copies: int) -> Tile:
    """Drop the later copies of much-repeated rows: they would all tie, and all be measured."""
    probe = tile.rows[:: -(-len(tile.rows) // _PROBE_ROWS)]
    if _first_copies(tile.values, probe, 2).all():
        return tile
    keep = _first_copies(tile.values, tile.rows, copies)
    return Tile(tile.values, tile.rows[keep], tile.ids[keep])
