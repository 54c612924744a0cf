"""Interpolation, compiled."""

import numpy as np

from cpu_fallback.jit_options import kernel
from cpu_fallback.question import Array


@kernel
def blend_rows(values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
    for i in range(len(source)):
        start, end, row, share = values[source[i]], values[partner[i]], out[i], gap[i]
        for j in range(len(row)):
            row[j] = np.float64(start[j]) + share * np.float64(end[j] - start[j])


@kernel
def blend_columns(
    values: Array, source: Array, partner: Array, gap: Array, scratch: Array, out: Array
) -> None:
    """For output stored by column: blend a few rows in cache, then write each column's run."""
    for first in range(0, len(source), len(scratch)):
        stop = min(first + len(scratch), len(source))
        blend_rows(values, source[first:stop], partner[first:stop], gap[first:stop], scratch)
        for j in range(out.shape[1]):
            column = out[first:stop, j]
            for i in range(stop - first):
                column[i] = scratch[i, j]
