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


def _sparse_step(values: Any, centres: Array, weights: Array | None, labels: Array) -> Array:
    """With the squares multiplied out, so that only stored values are touched."""
    values = values.astype(np.float64)
    if weights is not None:
        distances = np.square(centres) @ weights - 2 * (values @ (centres * weights).T)
        labels[:] = distances.argmin(axis=1)
    n = len(labels)
    members = sparse.csr_matrix((np.ones(n), (labels, np.arange(n))), (len(centres), n))
    firsts, seconds = ((members @ rows).toarray() for rows in (values, values.power(2)))
    sums = firsts - np.bincount(labels, minlength=len(centres))[:, None] * centres
    return np.stack([sums, np.maximum(seconds - centres * (firsts + sums), 0)])


def cluster_step(
    values: Array, centres: Array, weights: Array | None, labels: Array, n_threads: int
) -> Array:
    """Assign `labels` by weighted distance, or keep them if `weights` is None.

    Returns, per cluster and column, the sum and the sum of squares of row minus centre.
    """
    if sparse.issparse(values):
        return _sparse_step(values, centres, weights, labels)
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
