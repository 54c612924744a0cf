"""Lloyd's k-means and the mini-batch one (Sculley, 2010), with scikit-learn's default settings."""

from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from cpu_fallback.request import NO_ROW
from gpuimb._core.arrays import Array, cast, spans, tally, to_host
from gpuimb.backend.base import Backend
from gpuimb.backend.building.resampled import Selected
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.kmeans.assignment import assignment_of, nearest_centres, step_to
from gpuimb.backend.kmeans.seeding import drawn_evenly, even_odds, seeds
from gpuimb.backend.matrix import Dense, Matrix

_MOST_ROUNDS, _TOLERANCE = 300, 1e-4
_LISTED = 2  # centres that a row keeps track of
_BATCH_ROWS, _MOST_EPOCHS, _PATIENCE, _STARVED = 1024, 100, 10, 0.01


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    n_iter: int


def _mean_variance(backend: Backend, matrix: Matrix) -> float:
    first = cast(backend.fetch(matrix, slice(0, 1)), np.float64)
    step = backend.cluster_step(matrix, first, None, backend.xp.zeros(len(matrix), np.int32))
    return float((step.squares / len(matrix) - (step.sums / len(matrix)) ** 2).mean())


def _with_no_cluster_empty(labels: Array, squared: Array, k: int, backend: Backend) -> Array:
    """Each empty cluster takes one of the rows that are farthest from their centres."""
    xp = backend.xp
    if not len(empty := xp.flatnonzero(xp.bincount(labels, minlength=k) == 0)) or not squared.any():
        return labels
    farthest = np.argpartition(to_host(squared), -len(empty))[::-1][: len(empty)]
    labels = labels.copy()
    labels[backend.asarray(farthest.copy())] = empty
    return labels


def _means(backend: Backend, matrix: Matrix, centres: Array, labels: Array, stale: Array) -> Array:
    """New centres for the clusters that a mask calls stale. An empty one stays where it is."""
    xp, rows = backend.xp, backend.xp.flatnonzero(stale[labels])
    old, places = cast(centres[stale], np.float64), (xp.cumsum(stale) - 1)[labels[rows]]
    parts = spans(len(rows), max(2 * matrix.runs()[0].stop, 8 * len(old)))
    sums = sum(
        backend.cluster_step(Selected(matrix, rows[p]), old, None, places[p]).sums for p in parts
    )
    return cast(old + sums / xp.maximum(tally(places, len(old)), 1)[:, None], matrix.dtype)


def lloyd(backend: Backend, matrix: Matrix, k: int, rng: RandomState) -> Clustering:
    xp, rows = backend.xp, assignment_of(backend, matrix)
    with backend.progress.stage("first centres") as advance:
        centres = seeds(rows, k, rng, advance)
    tolerance = _TOLERANCE * _mean_variance(backend, matrix)
    with backend.progress.stage("clustering") as advance:
        rows.keep(lists := nearest_centres(backend, matrix, rows.rows, centres, _LISTED))
        members, stale, n_iter, shift = None, xp.ones(k, bool), 0, np.inf
        while n_iter < _MOST_ROUNDS and shift > tolerance:
            n_iter, before = n_iter + 1, members
            members = _with_no_cluster_empty(lists.ids[:, 0].copy(), lists.keys[:, 0], k, backend)
            if before is not None:
                stale, changed = xp.zeros(k, bool), xp.flatnonzero(members != before)
                if not len(changed):
                    break
                stale[members[changed]] = stale[before[changed]] = True
            moved = _means(backend, matrix, centres, members, stale)
            shift = float(xp.square(cast(moved - centres[stale], np.float64)).sum())
            centres[stale] = moved
            rows.forget(stale)
            rows.offer(moved, xp.flatnonzero(stale))
            if len(lost := xp.flatnonzero(lists.ids[:, 0] == NO_ROW)):
                found = nearest_centres(backend, matrix, lost, centres, _LISTED)
                lists.keys[lost], lists.ids[lost] = found.keys, found.ids
            advance(1 / _MOST_ROUNDS)
    labels = lists.ids[:, 0].astype(np.int32)
    return Clustering(centres, labels, float(lists.keys[:, 0].sum()), n_iter)


def _nearest_by_products(batch: Array, centres: Array) -> Array:
    """Each row's centre, rounded as in scikit-learn: one that differed would change every later
    batch.
    """
    lengths = np.einsum("ij,ij->i", centres, centres)
    parts = spans(len(batch), 256)  # too few rows for BLAS to wake its threads
    return np.concatenate([(lengths - 2 * (batch[p] @ centres.T)).argmin(axis=1) for p in parts])


def _absorb(batch: Array, labels: Array, centres: Array, counts: Array) -> None:
    """Make each centre the mean of all the rows that it has had, adding them in order."""
    k, n = len(centres), len(centres) + len(batch)
    owners = np.concatenate([np.arange(k), labels])
    adding = sparse.csc_array((np.ones(n, batch.dtype), owners, np.arange(n + 1)), (k, n))
    sums = adding @ np.concatenate([centres * counts[:, None], batch])
    counts += (new := np.bincount(labels, minlength=k).astype(counts.dtype))
    centres[new > 0] = sums[new > 0] * (1 / counts[new > 0, None])


def _restart_starved(batch: Array, centres: Array, counts: Array, rng: RandomState) -> None:
    starved = counts < _STARVED * counts.max()
    if starved.sum() > len(batch) / 2:
        starved[np.argsort(counts)[len(batch) // 2 :]] = False
    if starved.any():
        centres[starved] = batch[rng.choice(len(batch), starved.sum(), replace=False)]
        counts[starved] = counts[~starved].min()


def mini_batch(
    backend: Backend, matrix: Matrix, k: int, rng: RandomState, *, draws_by_weight: bool
) -> Clustering:
    """A batch is too small to repay a GPU, so the host moves the centres."""
    n, size = len(matrix), min(_BATCH_ROWS, len(matrix))
    n_seeding = min(3 * (size if 3 * size >= k else k), n)
    rng.randint(0, n, n_seeding)  # rows on which several starts would be compared
    sample = rng.randint(0, n, n_seeding) if n_seeding < n else np.arange(n)
    start = assignment_of(CpuBackend(), Dense(to_host(matrix.gather(sample))))
    centres, counts = seeds(start, k, rng, lambda share: None), np.zeros(k, matrix.dtype)
    odds, memory = even_odds(n, matrix.dtype), min(2 * size / (n + 1), 1)
    level, lowest, n_level, n_since_restart = 0.0, np.inf, 0, 0
    with backend.progress.stage("clustering") as advance:
        for step in range(_MOST_EPOCHS * n // size):
            drawn = (
                drawn_evenly(odds, rng.random_sample(size))
                if draws_by_weight
                else rng.randint(0, n, size)
            )
            batch = to_host(matrix.gather(drawn))
            offsets = batch - centres[labels := _nearest_by_products(batch, centres)]
            inertia = np.einsum("ij,ij->i", offsets, offsets).mean(dtype=np.float64)
            n_since_restart += size
            is_due = n_since_restart >= 10 * k or not counts.all()
            _absorb(batch, labels, centres, counts)
            if is_due:
                _restart_starved(batch, centres, counts, rng)
                n_since_restart = 0
            level = inertia if step <= 1 else level * (1 - memory) + inertia * memory
            lowest, n_level = (level, 0) if level < lowest and step else (lowest, n_level + 1)
            advance(size / n)
            if n_level >= _PATIENCE:
                break
    last = step_to(backend, matrix, backend.asarray(centres.astype(np.float64)))
    return Clustering(centres, last.labels, float(last.squares.sum()), -(-(step + 1) * size // n))
