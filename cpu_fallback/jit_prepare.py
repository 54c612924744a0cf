"""Rows placed in filter space."""

import numpy as np

from cpu_fallback.jit_options import inlined, loose_kernel
from cpu_fallback.question import Array
from cpu_fallback.space import CLAMP, Space


@inlined
def place(values: Array, row: int, space: Space, out: Array) -> None:
    scale = space.scale * space.stretch
    for column in range(values.shape[1]):
        value = (np.float64(values[row, column]) - space.centre[column]) * scale
        out[column] = min(max(value, -CLAMP), CLAMP)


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
