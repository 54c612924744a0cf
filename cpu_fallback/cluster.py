"""One k-means pass over a tile of rows."""

from typing import Any

import numpy as np
from scipy import sparse

from cpu_fallback import compiler
from cpu_fallback.question import Array
from cpu_fallback.threads import run, spans

_USUAL_PASSES = 30
_STRIPE_ROWS = 2**14  # fixed, so that sums round alike for any number of threads


def _plain_step(
    values: Array, centres: Array, weights: Array | None, labels: Array, sums: Array
) -> None:
    if weights is not None:
        distances = [np.square(values - centre) @ weights for centre in centres]
        labels[:] = np.argmin(distances, axis=0)
    offsets = values - centres[labels]
    for cluster in np.unique(labels):
        members = offsets[labels == cluster]
        sums[:, cluster] = members.sum(axis=0), np.square(members).sum(axis=0)


def sparse_step(rows: Any, centres: Array, weights: Array | None, labels: Array, xp: Any) -> Array:
    """With the squares multiplied out, so that only stored values are touched.

    `rows` has the two passes over those, as `_SparseRows` has, on any device.
    """
    if weights is not None:
        rows.assign(-2 * centres * weights, (xp.square(centres) * weights).sum(axis=1), labels)
    firsts, seconds = rows.cluster_sums(labels, len(centres))
    sums = firsts - xp.bincount(labels, minlength=len(centres))[:, None] * centres
    return xp.stack([sums, xp.maximum(seconds - centres * (firsts + sums), 0)])


class _SparseRows:
    def __init__(self, csr: Any) -> None:
        self.csr = csr.astype(np.float64)

    def assign(self, slopes: Array, offsets: Array, labels: Array) -> None:
        labels[:] = (offsets + self.csr @ slopes.T).argmin(axis=1)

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
        return sparse_step(_SparseRows(values), centres, weights, labels, np)
    stripes = spans(len(values), _STRIPE_ROWS)
    sums = np.zeros((len(stripes), 2, *centres.shape))
    seconds = len(values) * centres.size * 4e-9
    if not compiler.pays(f"cluster-{values.dtype}", seconds, _USUAL_PASSES * seconds):
        _plain_step(values, centres, weights, labels, sums[0])
        return sums[0]
    from cpu_fallback.jit_cluster import assign_and_sum
    from cpu_fallback.jit_options import frozen

    assign = weights is not None
    factors = np.ones(values.shape[1]) if weights is None else weights

    def work(span: slice) -> None:
        scratch, out = np.empty(values.shape[1]), sums[span.start // _STRIPE_ROWS]
        assign_and_sum(frozen(values[span]), centres, factors, assign, scratch, labels[span], out)

    run(work, stripes, n_threads)
    return sums.sum(axis=0)
