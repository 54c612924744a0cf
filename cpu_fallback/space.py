"""The float32 coordinates in which candidates are filtered. No answer is read from them.

Rows are centred, scaled by a power of two, clamped and perhaps rotated. A category code becomes
its parity times the square root of the penalty. Rounding aside, distances there are never longer
than the true ones, so a row that is too far there is too far in truth.
"""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.question import Array, Metric, Tile

CLAMP = 1e15  # sums of squares stay finite in float32
UNCLAMPED = 1e26  # a squared length under this involves no clamped value
SAMPLE_ROWS = 1024


class Space(NamedTuple):
    centre: Array
    scale: float
    stretch: float  # a further factor on coordinates, for metrics that exceed the Euclidean one
    n_codes: int
    code_step: float
    floor: float  # an absolute allowance, as a distance, for underflow in float32 and float64
    rounding: float  # a relative allowance for a float32 sum over the columns


def sample_of(tile: Tile) -> Array:
    return tile.values[tile.rows[:: -(-len(tile.rows) // SAMPLE_ROWS)]].astype(np.float64)


def fit_space(sample: Array, metric: Metric, xp: Any = np) -> Space:
    """Medians, so that a few huge values cost the other rows no precision."""
    width = sample.shape[1]
    few = sample[:: -(-len(sample) // 128)]
    centre = xp.sort(few, axis=0)[len(few) // 2].copy()
    typical = 1.0
    if width > metric.n_codes:
        spread = xp.abs(few - centre)[:, : width - metric.n_codes].max(axis=1)
        spread = xp.sort(spread[spread > 0])
        if len(spread):
            typical = max(float(spread[len(spread) // 2]), 1e-150)
    scale = 2.0 ** -int(np.frexp(typical)[1])
    # Differences of shares sum to zero, so their absolute sum is at least √2 times their length.
    shares = metric.group > 1
    return Space(
        centre,
        scale,
        1.414 if shares else 1.0,
        metric.n_codes,
        min(float(np.sqrt(metric.penalty)) * scale, CLAMP),
        1e-16 + (1e-15 * width if shares else 1e-158) * scale,
        (width + metric.n_codes + 16) * 2.0**-23,
    )


def principal_axes(sample: Array, space: Space) -> tuple[Array, Array]:
    """One direction a row, the widest first, and the variance along each."""
    # Clipping keeps outliers from claiming the leading axes.
    placed = np.clip((sample - space.centre) * space.scale, -1e3, 1e3)
    if space.n_codes:
        placed[:, -space.n_codes :] = sample[:, -space.n_codes :] % 2 * space.code_step
    placed -= placed.mean(axis=0)
    variances, axes = np.linalg.eigh(placed.T @ placed)
    return np.ascontiguousarray(axes.T[::-1]), variances[::-1]
