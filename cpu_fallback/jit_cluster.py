"""The k-means pass, compiled."""

import numpy as np

from cpu_fallback.jit_options import loose_kernel
from cpu_fallback.question import Array


@loose_kernel
def assign_and_sum(
    values: Array,
    centres: Array,
    weights: Array,
    assign: bool,
    row: Array,
    labels: Array,
    sums: Array,
) -> None:
    for i in range(len(values)):
        for j in range(len(row)):
            row[j] = values[i, j]
        if assign:
            best, best_distance = 0, np.inf
            for cluster in range(len(centres)):
                centre, total = centres[cluster], 0.0
                for j in range(len(row)):
                    offset = row[j] - centre[j]
                    total += weights[j] * offset * offset
                best = cluster if total < best_distance else best
                best_distance = min(total, best_distance)
            labels[i] = best
        centre, firsts, seconds = centres[labels[i]], sums[0, labels[i]], sums[1, labels[i]]
        for j in range(len(row)):
            offset = row[j] - centre[j]
            firsts[j] += offset
            seconds[j] += offset * offset
