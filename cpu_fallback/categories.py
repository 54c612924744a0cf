"""Categories as numbers, for whatever knows only Euclidean distance.

A category is one of `n_buckets` indicator columns, chosen by its code. Two rows in different
buckets are then the metric's penalty further apart. With fewer buckets than levels some
categories share one, so a distance can come out too short but never too long.
"""

from types import ModuleType

import numpy as np

from cpu_fallback.request import Array, Metric


def indicators(
    codes: Array, metric: Metric, n_buckets: int, xp: ModuleType = np
) -> tuple[Array, float]:
    """Which of the `n_codes * n_buckets` columns each code sets, and the value that it sets."""
    columns = codes.astype(np.int64) % n_buckets + xp.arange(metric.n_codes) * n_buckets
    return columns, (metric.penalty / 2) ** 0.5


def width_with_indicators(width: int, metric: Metric, n_buckets: int) -> int:
    return width + (n_buckets - 1) * metric.n_codes


def with_indicators(values: Array, metric: Metric, n_buckets: int, xp: ModuleType = np) -> Array:
    """Float64 rows whose codes are spread into indicators."""
    n_numeric = values.shape[1] - metric.n_codes
    columns, height = indicators(values[:, n_numeric:], metric, n_buckets, xp)
    out = xp.zeros((len(values), width_with_indicators(values.shape[1], metric, n_buckets)))
    out[:, :n_numeric] = values[:, :n_numeric]
    out[xp.arange(len(values))[:, None], n_numeric + columns] = height
    return out
