"""Notice held-out rows that are copies of training rows, as after over-sampling too early."""

from functools import partial

import numpy as np

from gpuimb._core.arrays import Array, cast, device_of, move, move_sparse, namespace, to_host
from gpuimb._core.warn import warn
from gpuimb.containers.base import NUMBER_KINDS, Container

_MANY = 0.2  # of the held-out rows
_FEWEST = 20
_MOST_COLUMNS = 16  # rows that agree on so many varied columns are alike


def _mixed(factors: Array, values: Array) -> Array:
    bits = cast(values, np.float64).view(np.uint64)
    bits = (bits ^ bits >> np.uint64(29)) * move(factors, device_of(values))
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


def warn_of_twins(X: Container, y: Array, train: Array, test: Array) -> None:
    """Coarse data has twins by nature, but those often differ in y, and are no leak."""
    digests = _digests(X)
    known, first = np.unique(digests[train], return_index=True)
    places = np.searchsorted(known[:-1], digests[test])
    has_twin = known[places] == digests[test]
    if has_twin.sum() < max(_MANY * len(test), _FEWEST):
        return
    agree = y[test[has_twin]] == y[train[first[places[has_twin]]]]
    if agree.reshape(len(agree), -1).all(axis=1).mean() > 0.99:
        warn(
            f"{has_twin.mean():.0%} of the held-out rows have an identical row among the training "
            "rows, so every score flatters. If X was over-sampled, pass the original rows: the "
            "comparison resamples inside each fold. If rows repeat by nature, give groups."
        )
