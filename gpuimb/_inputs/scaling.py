"""Put numeric columns on a common scale, for the search only."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, cast, device_of, move, namespace, to_host
from gpuimb.backend.matrix import Matrix

_SAMPLE_ROWS = 100_000
_KNOTS = 1001
_NORMAL_QUARTILES = 1.349  # how many standard deviations lie between them


def _present_values(matrix: Matrix, n_numeric: int) -> list[Array]:
    """Each numeric column's, sorted. Of a long table, those of evenly spaced rows."""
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
