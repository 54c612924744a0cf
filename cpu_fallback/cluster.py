"""One k-means pass over a tile of rows."""

import numpy as np

from cpu_fallback.question import Array
from cpu_fallback.threads import run, spans

PLAIN_CELLS = 2**19  # of rows x columns x clusters, bearing in mind that there are many passes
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


def cluster_step(
    values: Array, centres: Array, weights: Array | None, labels: Array, n_threads: int
) -> Array:
    """Assign `labels` by weighted distance, or keep them if `weights` is None.

    Returns, per cluster and column, the sum and the sum of squares of row minus centre.
    """
    stripes = spans(len(values), _STRIPE_ROWS)
    sums = np.zeros((len(stripes), 2, *centres.shape))
    if len(values) * centres.size <= PLAIN_CELLS:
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
