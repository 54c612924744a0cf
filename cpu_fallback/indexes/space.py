"""The float32 coordinates in which candidates are filtered. No answer is read from them.

Rows are centred, scaled by a power of two, clamped and perhaps rotated, and categories become
indicators. Rounding aside, distances there are never longer than the true ones, so a row that is
too far there is too far in truth.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from cpu_fallback import native
from cpu_fallback.categories import with_indicators
from cpu_fallback.request import Array, Metric, Rows
from cpu_fallback.threads import single_threaded_blas

UNCLAMPED = 1e26  # a squared length under this involves no clamped value
_SAMPLE_ROWS, _SAMPLE_CELLS = 1024, 2**16
# BLAS's threads, once woken, spin for a tenth of a second on the cores that a search needs. Turning
# them off is slow the first time, so up to this width we keep to calls that leave them asleep.
_NARROW = 64
_BUCKETS = 2  # for a category: more columns would cost the tree more than they rule out


class Space(NamedTuple):
    centre: Array
    scale: float
    stretch: float  # a further factor on coordinates, for metrics that exceed the Euclidean one
    metric: Metric
    floor: float  # an absolute allowance, as a distance, for underflow in float32 and float64
    rounding: float  # a relative allowance for a float32 sum over the columns

    def record(self) -> Any:
        """This space as the struct that the kernels read."""
        sizes = {"width": len(self.centre), "n_codes": self.metric.n_codes}
        return native.Space(**self._asdict(), **sizes, indicator=(self.metric.penalty / 2) ** 0.5)


def sample_of(rows: Rows, metric: Metric) -> Array:
    size = min(max(_SAMPLE_CELLS // rows.source.shape[1], 256), _SAMPLE_ROWS)
    sample = rows.source[rows.positions[:: -(-len(rows.positions) // size)]]
    return (
        with_indicators(sample, metric, _BUCKETS) if metric.n_codes else sample.astype(np.float64)
    )


def fit_space(sample: Array, metric: Metric) -> Space:
    """Centre and scale by medians, so that a few huge values cost the other rows no precision."""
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


def _gram(table: Array) -> Array:
    """The table's transpose times itself. Only the lower half is sure to be filled."""
    if (kernels := native.kernels()) is None or table.shape[1] > _NARROW:
        return table.T @ table
    kernels.gram(table, *table.shape, out := np.zeros((table.shape[1],) * 2))
    return out


def principal_axes(sample: Array, space: Space, n: int | None = None) -> tuple[Array, Array]:
    """One direction a row, the widest first, and the variance along each. `n` is how many."""
    # Clipping keeps outliers from claiming the leading axes.
    placed = np.clip((sample - space.centre) * space.scale, -1e3, 1e3)
    placed -= placed.mean(axis=0)
    is_wide = placed.shape[1] > _NARROW
    with single_threaded_blas(is_wide):
        if n is None or placed.shape[1] <= 8 * n:
            variances, axes = eigh(_gram(placed), driver="evd" if is_wide else "ev")
        else:  # among the directions that a few rows, and one step of power iteration, suggest
            starts = np.resize(placed, (2 * n, placed.shape[1]))
            basis = np.linalg.qr(placed.T @ (placed @ starts.T))[0]
            variances, axes = np.linalg.eigh(_gram(placed @ basis))
            axes = basis @ axes
    return np.ascontiguousarray(axes.T[::-1][:n]), variances[::-1][:n]
