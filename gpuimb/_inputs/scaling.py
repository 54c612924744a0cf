"""Put numeric columns on a common scale, for the search only."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuimb._core.arrays import (
    Array,
    cast,
    device_of,
    down_columns,
    move,
    namespace,
    spans,
    to_host,
)
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Matrix

_SAMPLE_ROWS = 100_000
_KNOTS = 1001
_NORMAL_QUARTILES = 1.349  # how many standard deviations lie between them


def _column_sums(*tables: Array) -> Array:
    return namespace(tables[0]).stack([down_columns("sum", t, dtype=np.float64) for t in tables])


def _counts_and_sums(values: Array) -> Array:
    present = values == values
    return _column_sums(present, namespace(values).where(present, values, 0))


def _offsets_and_squares(centre: Array, values: Array) -> Array:
    offsets = cast(values, np.float64) - move(centre, device_of(values))
    offsets = namespace(values).where(offsets == offsets, offsets, 0.0)
    return _column_sums(offsets, offsets * offsets)


def moments(matrix: Matrix) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over the values that are present, in two passes.

    Both are cut to 30 bits, so that sums which round differently on two back ends agree.
    """
    counts, sums = matrix.totals(_counts_and_sums)
    counts = np.maximum(counts, 1)
    error, square = matrix.totals(partial(_offsets_and_squares, sums / counts)) / counts
    mean, variance = sums / counts + error, square - error**2
    is_constant = variance <= square * 2.0**-40  # all that is left is the first mean's rounding
    mantissa, exponent = np.frexp(np.sqrt(np.where(is_constant, 0.0, variance)))
    grid = np.ldexp(1.0, np.maximum(exponent - 10, -1000))
    spread = np.ldexp(np.rint(mantissa * 2**30), exponent - 30)
    return np.where(spread > 0, np.rint(mean / grid) * grid, mean), spread


def spread_as_numpy_has_it(backend: Backend, matrix: Matrix, rows: Array) -> Array:
    """Each column's standard deviation, on the host, with NumPy's order of operations."""
    parts = spans(len(rows), max(1, 2**21 // matrix.shape[1]))
    mean = squares = backend.xp.zeros(matrix.shape[1], matrix.dtype)
    for part in parts:
        mean = backend.running_sum(backend.fetch(matrix, rows[part]), mean)
    centre = cast(backend.asarray(to_host(mean) / len(rows)), np.float64)
    for part in parts:
        offsets = cast(backend.fetch(matrix, rows[part]), np.float64) - centre
        offsets = cast(cast(offsets, matrix.dtype), np.float64)
        squares = backend.running_sum(cast(offsets * offsets, matrix.dtype), squares)
    return np.sqrt(to_host(squares) / len(rows))


def _present_values(matrix: Matrix, n_numeric: int) -> list[Array]:
    """Each numeric column's sorted values, without NaN. A long table is sampled evenly."""
    rows = np.arange(0, len(matrix), -(-len(matrix) // _SAMPLE_ROWS))
    columns = to_host(matrix.gather(rows))[:, :n_numeric].T.astype(np.float64)
    return [np.sort(column[~np.isnan(column)]) for column in columns]


def quartile_units(matrix: Matrix, n_numeric: int, spread: Array) -> tuple[Array, Array]:
    """Each column's median, and a spread that a few huge values do not sway.

    Where over half of a column is one value, its standard deviation `spread` stands.
    """
    centre, unit = np.zeros(len(spread)), spread.copy()
    for slot, values in enumerate(_present_values(matrix, n_numeric)):
        if len(values):
            low, centre[slot], high = np.percentile(values, [25, 50, 75])
            unit[slot] = (high - low) / _NORMAL_QUARTILES or spread[slot]
    return centre, unit


class Ranks(NamedTuple):
    """For each column, some of its values and their ranks, which have a standard deviation of 1."""

    knots: list[tuple[Array, Array]]

    @classmethod
    def of(cls, matrix: Matrix, n_numeric: int) -> "Ranks":
        knots = []
        for values in _present_values(matrix, n_numeric):
            values = values if len(values) else np.zeros(1)
            at = np.unique(values[np.linspace(0, len(values) - 1, _KNOTS).astype(np.int64)])
            ranks = (values.searchsorted(at) + values.searchsorted(at, "right")) / len(values) - 1
            # One more knot, so that every value has one on its right.
            knots.append((np.append(at, np.inf), np.append(ranks, ranks[-1]) * 3**0.5))
        return cls(knots)

    def applied_to(self, matrix: Matrix) -> Matrix:
        return matrix.mapped(partial(_ranked, self), matrix.shape[1], np.float64)


def _ranked(ranks: Ranks, rows: Array) -> Array:
    xp, out = namespace(rows), cast(rows, np.float64).copy()
    for slot, knots in enumerate(ranks.knots):
        at, rank = (move(array, device_of(rows)) for array in knots)
        values = out[:, slot]
        left = xp.clip(xp.searchsorted(at, values, side="right") - 1, 0, len(at) - 2)
        share = xp.maximum(values - at[left], 0) / (at[left + 1] - at[left])
        out[:, slot] = rank[left] + share * (rank[left + 1] - rank[left])
    return out
