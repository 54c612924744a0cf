"""The float32 coordinates in which candidates are filtered. No answer is read from them.

Rows are centred, scaled by a power of two, clamped and perhaps rotated, and categories become
indicators. Rounding aside, distances there are never longer than the true ones, so a row that is
too far there is too far in truth.
"""

from typing import NamedTuple

import numpy as np

from cpu_fallback.categories import with_indicators
from cpu_fallback.question import Array, Metric, Tile

CLAMP = 1e15  # sums of squares stay finite in float32
UNCLAMPED = 1e26  # a squared length under this involves no clamped value
SAMPLE_ROWS = 1024
CPU_BUCKETS = 2  # for a category: more columns would cost the tree more than they rule out


class Space(NamedTuple):
    centre: Array
    scale: float
    stretch: float  # a further factor on coordinates, for metrics that exceed the Euclidean one
    metric: Metric
    floor: float  # an absolute allowance, as a distance, for underflow in float32 and float64
    rounding: float  # a relative allowance for a float32 sum over the columns


def as_numbers(values: Array, rows: Array, metric: Metric) -> tuple[Array, Array]:
    """`values[rows]`, in the same form, with no category codes left."""
    if not metric.n_codes:
        return values, rows
    return with_indicators(values[rows], metric, CPU_BUCKETS), np.arange(len(rows))


def sample_of(tile: Tile, metric: Metric) -> Array:
    values, rows = as_numbers(tile.values, tile.rows[:: -(-len(tile.rows) // SAMPLE_ROWS)], metric)
    return values[rows].astype(np.float64)


def fit_space(sample: Array, metric: Metric) -> Space:
    """Medians, so that a few huge values cost the other rows no precision."""
    width = sample.shape[1]
    few = sample[:: -(-len(sample) // 128)]
    centre = np.sort(few, axis=0)[len(few) // 2].copy()
    spread = np.abs(few - centre).max(axis=1)
    spread = np.sort(spread[spread > 0])
    typical = max(float(spread[len(spread) // 2]), 1e-150) if len(spread) else 1.0
    scale = 2.0 ** -int(np.frexp(typical)[1])
    # Differences of shares sum to zero, so their absolute sum is at least √2 times their length.
    shares = metric.group > 1
    return Space(
        centre,
        scale,
        1.414 if shares else 1.0,
        metric,
        1e-16 + (1e-15 * width if shares else 1e-158) * scale,
        (width + 16) * 2.0**-23,
    )


def principal_axes(sample: Array, space: Space, n: int | None = None) -> tuple[Array, Array]:
    """One direction a row, the widest first, and the variance along each. `n` is how many."""
    # Clipping keeps outliers from claiming the leading axes.
    placed = np.clip((sample - space.centre) * space.scale, -1e3, 1e3)
    placed -= placed.mean(axis=0)
    if n is None or placed.shape[1] <= 8 * n:
        variances, axes = np.linalg.eigh(placed.T @ placed)
    else:  # among the directions that a few of the rows, and one step of power iteration, suggest
        basis = np.linalg.qr(placed.T @ (placed @ np.resize(placed, (2 * n, placed.shape[1])).T))[0]
        variances, axes = np.linalg.eigh((placed @ basis).T @ (placed @ basis))
        axes = basis @ axes
    return np.ascontiguousarray(axes.T[::-1][:n]), variances[::-1][:n]
