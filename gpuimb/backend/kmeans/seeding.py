"""Greedy k-means++ (Arthur and Vassilvitskii, 2007): each centre is the best of a few draws."""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState

from cpu_fallback.request import Found
from gpuimb._core.arrays import Array, namespace
from gpuimb.backend.kmeans.assignment import Assignment

_BLOCK = 256
_TIED = 1 - 1e-12  # gains are sums, which round differently on each back end


def even_odds(n: int, dtype: np.dtype[np.floating]) -> Array:
    """The running total by which `RandomState.choice` draws among equal weights of this type."""
    totals = np.full(n, dtype.type(1) / dtype.type(n), np.float64).cumsum()
    return totals / totals[-1]


def drawn_evenly(odds: Array, shares: Array) -> Array:
    """`odds.searchsorted(shares, "right")`, which but for rounding is known without a search."""
    rows = np.minimum((shares * len(odds)).astype(np.int64), len(odds) - 1)
    is_off = (odds[rows] <= shares) | (odds[rows - 1] > shares)
    rows[is_off] = odds.searchsorted(shares[is_off], "right")
    return rows


def _drawn_by_weight(blocks: Array, shares: Array) -> Array:
    """Where the running total reaches each share. Only one block's total is run for each."""
    xp = namespace(blocks)
    ends = xp.einsum("ij->i", blocks).cumsum()
    wanted = shares * ends[-1]
    block = (ends < wanted[:, None]).sum(axis=1)
    totals = blocks[block].cumsum(axis=1)
    left = totals[:, -1] - (ends[block] - wanted)
    return block * _BLOCK + (totals < left[:, None]).sum(axis=1)


def seeds(rows: Assignment, k: int, rng: RandomState, advance: Callable[[float], None]) -> Array:
    """Choose `k` of the rows as the first centres."""
    backend, matrix, n = rows.backend, rows.matrix, len(rows.matrix)
    xp = backend.xp
    blocks = xp.zeros((-(-n // _BLOCK), _BLOCK))
    squared = blocks.reshape(-1, 1)[:n]  # to each row's nearest centre so far
    squared[...] = np.inf
    rows.keep(Found.blank(n, 1, xp)._replace(keys=squared))
    rows.forget(xp.zeros(k, bool))
    first = even_odds(n, matrix.dtype).searchsorted(rng.random_sample(1), "right")
    shares = backend.asarray(rng.random_sample((k - 1, 2 + int(np.log(k)))))
    candidates, chosen = backend.asarray(first), xp.empty(k, np.int64)
    for i in range(k):
        if i:
            candidates = xp.minimum(_drawn_by_weight(blocks, shares[i - 1]), n - 1)
        gains = rows.gains(candidates)
        rows.accept(candidates, best := int((gains >= _TIED * gains.max()).argmax()))
        chosen[i] = candidates[best]
        advance(1 / k)
    return backend.fetch(matrix, chosen)
