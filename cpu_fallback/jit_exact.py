"""The defining float64 distance, compiled."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from cpu_fallback.jit_options import OPTIONS, kernel
from cpu_fallback.question import Array, Metric


def _dense_distance(first: Any, i: Any, second: Any, j: Any, metric: Any) -> Any:
    n_numeric = first.shape[1] - metric.n_codes
    total = 0.0
    if metric.group == 1:
        for column in range(n_numeric):
            difference = np.float64(first[i, column]) - np.float64(second[j, column])
            total += difference * difference
    else:
        for start in range(0, n_numeric, metric.group):
            run = 0.0
            for column in range(start, start + metric.group):
                run += abs(np.float64(first[i, column]) - np.float64(second[j, column]))
            total += run * run
    mismatches = 0
    for column in range(n_numeric, first.shape[1]):
        mismatches += first[i, column] != second[j, column]
    return total + metric.penalty * mismatches


def _sparse_distance(first: Any, i: Any, second: Any, j: Any, metric: Any) -> Any:
    # Columns that both rows lack would add 0.0, so this equals the dense sum bit for bit.
    a_data, a_columns, a_starts = first
    b_data, b_columns, b_starts = second
    a, a_stop, b, b_stop = a_starts[i], a_starts[i + 1], b_starts[j], b_starts[j + 1]
    total = 0.0
    while a < a_stop or b < b_stop:
        use_a = b == b_stop or (a < a_stop and a_columns[a] <= b_columns[b])
        use_b = a == a_stop or (b < b_stop and b_columns[b] <= a_columns[a])
        difference = (np.float64(a_data[a]) if use_a else 0.0) - (
            np.float64(b_data[b]) if use_b else 0.0
        )
        total += difference * difference
        a += use_a
        b += use_b
    return total


def distance(first: Any, i: int, second: Any, j: int, metric: Metric) -> float:
    """Between row `i` and row `j` of two arrays or two CSR triples. For use inside kernels."""
    raise TypeError("distance() can only be called from compiled code")


@overload(distance, jit_options=OPTIONS)
def _choose_distance(first: Any, i: Any, second: Any, j: Any, metric: Any) -> Any:
    return _dense_distance if isinstance(first, types.Array) else _sparse_distance


def surely_beyond(first: Any, i: int, second: Any, j: int, metric: Metric, key: float) -> bool:
    """A shortcut for wide rows, whose defining sum is slow because it must go in order."""
    raise TypeError("surely_beyond() can only be called from compiled code")


@overload(surely_beyond, jit_options={**OPTIONS, "fastmath": {"reassoc", "contract"}})
def _choose_shortcut(first: Any, i: Any, second: Any, j: Any, metric: Any, key: Any) -> Any:
    def dense(first: Any, i: Any, second: Any, j: Any, metric: Any, key: Any) -> Any:
        width, total = first.shape[1] - metric.n_codes, 0.0
        if width < 48 or key == np.inf:
            return False
        ours, theirs = first[i], second[j]
        for column in range(width):
            total += (np.float64(ours[column]) - np.float64(theirs[column])) ** 2
        return total * (1 - width * 2.0**-50) > key + 1e-300

    def sparse(first: Any, i: Any, second: Any, j: Any, metric: Any, key: Any) -> Any:
        return False

    return dense if isinstance(first, types.Array) else sparse


@kernel
def distance_table(first: Array, second: Array, columns: Array, metric: Metric, out: Array) -> None:
    """All pairs. `columns` is `second` transposed, which lets many sums advance side by side."""
    for i in range(len(first)):
        row = out[i]
        if metric.n_codes or metric.group > 1:
            for j in range(len(second)):
                row[j] = distance(first, i, second, j, metric)
            continue
        row[:] = 0.0
        for column in range(first.shape[1]):
            value, others = first[i, column], columns[column]
            for j in range(len(row)):
                row[j] += (value - others[j]) * (value - others[j])
