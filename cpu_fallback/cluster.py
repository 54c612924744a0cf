"""One k-means pass over a tile of rows."""

from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from cpu_fallback import native
from cpu_fallback.request import Array
from cpu_fallback.threads import run, spans

_STRIPE_ROWS = 2**14  # fixed, so that sums round alike for any number of threads


def _in_order(table: Array, axis: int) -> Array:
    """Sum along an axis one term after another, which `sum` does not promise."""
    return np.cumsum(table, axis).take(-1, axis)


def _plain_step(
    values: Array, centres: Array, weights: Array | None, labels: Array, sums: Array
) -> None:
    if weights is not None:
        terms = ((values - centre) * weights * (values - centre) for centre in centres)
        labels[:] = np.argmin([_in_order(columns, 1) for columns in terms], axis=0)
    offsets = values - centres[labels]
    for cluster in np.unique(labels):
        members = offsets[labels == cluster]
        sums[:, cluster] = _in_order(members, 0), _in_order(np.square(members), 0)


def sparse_step(
    rows: Any, centres: Array, weights: Array | None, labels: Array, xp: ModuleType
) -> Array:
    """One k-means pass over sparse rows. It expands the squares, to touch only stored values.

    `rows` has the two passes over those, as `_HostSparseRows` has, on any device.
    """
    if weights is not None:
        rows.assign(centres, weights, labels)
    firsts, seconds = rows.cluster_sums(labels, len(centres))
    sums = firsts - xp.bincount(labels, minlength=len(centres))[:, None] * centres
    return xp.stack([sums, xp.maximum(seconds - centres * (firsts + sums), 0)])


class _HostSparseRows:
    def __init__(self, csr: Any) -> None:
        self.csr = csr.astype(np.float64, copy=False)

    def assign(self, centres: Array, weights: Array, labels: Array) -> None:
        distances = np.square(centres) @ weights - 2 * (self.csr @ (centres * weights).T)
        labels[:] = distances.argmin(axis=1)

    def cluster_sums(self, labels: Array, n_clusters: int) -> Array:
        csr, size = self.csr, n_clusters * self.csr.shape[1]
        cells = np.repeat(labels.astype(np.int64) * csr.shape[1], np.diff(csr.indptr)) + csr.indices
        sums = [np.bincount(cells, values, size) for values in (csr.data, np.square(csr.data))]
        return np.reshape(sums, (2, n_clusters, -1))


def cluster_step(
    values: Array, centres: Array, weights: Array | None, labels: Array, n_threads: int
) -> Array:
    """Assign `labels` by weighted distance, or keep them if `weights` is None.

    Returns, per cluster and column, the sum and the sum of squares of row minus centre.
    """
    if sparse.issparse(values):
        return sparse_step(_HostSparseRows(values), centres, weights, labels, np)
    size = max(_STRIPE_ROWS, 8 * len(centres))  # each stripe has sums of its own
    stripes = spans(len(values), size)
    sums = np.zeros((len(stripes), 2, *centres.shape))
    kernels, values = native.kernels(), np.ascontiguousarray(values)

    def work(span: slice) -> None:
        rows, out = values[span], sums[span.start // size]
        if kernels is None:
            _plain_step(rows, centres, weights, labels[span], out)
            return
        shape = *rows.shape, rows.dtype == np.float64
        kernels.cluster_step(rows, *shape, centres, len(centres), weights, labels[span], out)

    run(work, stripes, n_threads)
    return sums.sum(axis=0)
