"""Notice rows that were copied before they were split, as after over-sampling too early."""

from functools import partial

import numpy as np

from gpuimb._core.arrays import Array, cast, device_of, move, move_sparse, namespace, to_host
from gpuimb._core.types import Table
from gpuimb.containers import open_container
from gpuimb.containers.base import NUMBER_KINDS, Container

_FAR_MORE = 1.25  # times the copies of each row that the most varied class has
_FEWEST = 10  # copies
_MOST_COLUMNS = 16  # rows that agree on so many varied columns are alike


def _mixed(factors: Array, values: Array) -> Array:
    bits = cast(values, np.float64).view(np.uint64)
    bits = (bits ^ bits >> np.uint64(29)) * move(factors, device_of(values))
    bits ^= bits >> np.uint64(32)  # or rows of small whole numbers would collide
    return (
        namespace(values).right_shift(bits.sum(axis=1), np.uint64(12))[:, None].astype(np.float64)
    )


def _digests(X: Container) -> Array:
    kinds, rng = X.kinds(), np.random.RandomState(0)
    numeric = [j for j, kind in enumerate(kinds) if kind in NUMBER_KINDS]
    named = [j for j, kind in enumerate(kinds) if kind in ("text", "categorical", "time")]
    digests = sum(to_host(X.levels(j).codes) * rng.rand() for j in named[:_MOST_COLUMNS])
    if not numeric:
        return np.asarray(digests) if named else np.arange(len(X))
    matrix, everything = X.matrix(None if len(numeric) == len(kinds) else numeric), slice(0, len(X))
    if matrix.is_sparse:
        return move_sparse(matrix.gather_sparse(everything), None) @ rng.rand(matrix.shape[1])
    mix = partial(_mixed, rng.randint(2**63, size=matrix.shape[1], dtype=np.uint64) | np.uint64(1))
    return to_host(matrix.mapped(mix, 1, np.float64).gather(everything))[:, 0] * 2.0**-52 + digests


def planted_copies(X: Table, strata: Array) -> Array | None:
    """For each row, the first that is the same, if some class has far more copies than the rest.

    Coarse or clipped data repeats by nature, and new rows will repeat it too. That is no leak. It
    shows in rows that other classes have too, or in a few rows that have all the copies.
    """
    digests = _digests(open_container(X))
    order = np.lexsort((digests, strata))
    starts = np.flatnonzero(np.r_[True, np.diff([digests[order], strata[order]]).any(axis=0)])
    firsts, copies = order[starts], np.diff(starts, append=len(order))
    _, places, n_classes = np.unique(digests[firsts], return_inverse=True, return_counts=True)
    repeats = np.where(n_classes[places] == 1, copies, 1)
    rows, distinct, repeated = (
        np.bincount(strata[firsts], w) for w in (repeats, None, repeats > 1)
    )
    usual = rows[distinct.argmax()] / distinct.max()
    is_planted = (rows > _FAR_MORE * usual * distinct) & (repeated >= np.maximum(distinct / 10, 3))
    if not (is_planted & (rows - distinct >= _FEWEST)).any():
        return None
    first_of = np.empty(len(order), np.int64)
    first_of[order] = np.repeat(firsts, copies)
    return first_of
