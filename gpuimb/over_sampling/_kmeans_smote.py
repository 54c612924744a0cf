"""k-means SMOTE."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array, tally, to_host
from gpuimb._core.recipe import Block
from gpuimb._interop.estimators import without_device_state
from gpuimb._sampling.data import Data
from gpuimb._sampling.inner_models import cluster_labels, embedded
from gpuimb._sampling.votes import largest_remainder
from gpuimb.cluster import _default_kmeans
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, NoSeedsError


@dataclass
class _Shared:
    kmeans: Any
    clusters: Array | None = None


class KMeansSMOTE(BaseSMOTE):
    """SMOTE inside the clusters that a class holds, more where it is sparse (Douzas et al., 2018).

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors
        As in `SMOTE`.
    n_jobs : int or None
        Threads. None follows the config.
    kmeans_estimator : int, clusterer or None
        An int is a number of clusters. The default clusterer is scikit-learn's MiniBatchKMeans on
        the CPU, and on a GPU cuML's KMeans or, without cuML, `WKMeans(beta=0)`.
    cluster_balance_threshold : "auto" or float
        The least share of a cluster that the class must hold. "auto" is 0.5 for two classes, which
        a rare class seldom reaches.
    density_exponent : "auto" or float
        A cluster's weight is its mean pairwise distance to this power, over its size.
    ensure_counts : bool
        As in `SMOTE`. It also rounds the clusters' quotas to the exact total, and falls back on
        plain SMOTE when no cluster qualifies.

    Attributes
    ----------
    kmeans_estimator_, nn_k_ : estimator
    cluster_balance_threshold_ : "auto" or float

    >>> X, y = [[0], [1], [2], [3], [4], [20], [21], [22]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> len(KMeansSMOTE(kmeans_estimator=2, random_state=0).fit_resample(X, y)[1])
    10
    """

    _rules: ClassVar = {
        "kmeans_estimator": rules.integer() | rules.having("fit", "predict") | rules.NONE,
        "cluster_balance_threshold": rules.one_of("auto") | rules.number(),
        "density_exponent": rules.one_of("auto") | rules.number(),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 2,
        n_jobs: int | None = None,
        kmeans_estimator: Any = None,
        cluster_balance_threshold: Any = "auto",
        density_exponent: Any = "auto",
        ensure_counts: bool = False,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.n_jobs = n_jobs
        self.kmeans_estimator = kmeans_estimator
        self.cluster_balance_threshold = cluster_balance_threshold
        self.density_exponent = density_exponent
        self.ensure_counts = ensure_counts
        self.metric = metric

    def _prepare(self, data: Data, needed: bool) -> _Shared:
        if hasattr(self.kmeans_estimator, "fit"):
            kmeans = clone(self.kmeans_estimator)
        else:
            n_clusters = self.kmeans_estimator or 8
            kmeans = _default_kmeans(
                data, "minibatch_kmeans", n_clusters=n_clusters, random_state=self.random_state
            )
        self.kmeans_estimator_ = kmeans
        single = kmeans.n_clusters == 1
        self.cluster_balance_threshold_ = -np.inf if single else self.cluster_balance_threshold
        return _Shared(kmeans)

    def _clusters(self, data: Data, shared: _Shared) -> Array:
        kmeans = shared.kmeans
        # With an int seed every class would get the same clusters.
        if shared.clusters is None or not isinstance(getattr(kmeans, "random_state", 0), Integral):
            shared.clusters = cluster_labels(data, embedded(data.features), kmeans)
            if not hasattr(self.kmeans_estimator, "fit"):
                fitted = "cluster_centers_", "labels_"
                self.kmeans_estimator_ = without_device_state(kmeans, fitted)
        return shared.clusters

    def _log_sparsity(self, data: Data, rows: Array) -> float:
        """A logarithm, because the exponent reaches the hundreds."""
        n, exponent = len(rows), self.density_exponent
        mean_distance = to_host(data.search.distance_sums(rows, rows)).sum() / (n * n - n)
        if exponent == "auto":
            exponent = math.log(n, 1.6) ** 1.8 * 0.16
        return float(exponent * math.log(max(mean_distance, 1e-300)) - math.log(n))

    def _grow(self, deficit: Deficit, shared: _Shared) -> list[Block]:
        data, clusters = deficit.data, self._clusters(deficit.data, shared)
        own_clusters, n_clusters = clusters[deficit.rows], shared.kmeans.n_clusters
        sizes = to_host(tally(clusters, n_clusters))
        shares = to_host(tally(own_clusters, n_clusters)) / np.maximum(sizes, 1)
        threshold = self.cluster_balance_threshold_
        if threshold == "auto":
            threshold = deficit.n / sum(self.sampling_strategy_.values()) / 2
        # shares * sizes, rounding and all, is how imbalanced-learn counts the class's rows.
        accepted = np.flatnonzero((shares >= threshold) & (shares * sizes >= deficit.k + 1))
        if not len(accepted):
            raise NoSeedsError(
                f"it needs a share of {threshold:.3g} and {deficit.k + 1} rows in some cluster, "
                f"and its best share among {n_clusters} clusters is {shares.max():.3g}. Lower "
                "cluster_balance_threshold, or raise kmeans_estimator's number of clusters",
                RuntimeError,
            )
        groups = [deficit.rows[own_clusters == cluster] for cluster in accepted.tolist()]
        logs = np.array([self._log_sparsity(data, g) for g in groups] if len(groups) > 1 else [0.0])
        weights = np.exp(logs - logs.max())
        if self.ensure_counts:
            quotas = largest_remainder(weights, deficit.n)
        else:
            quotas = np.maximum(np.ceil(deficit.n * (weights / weights.sum())), 1).astype(int)
        pairs = zip(groups, quotas.tolist(), strict=True)
        return [
            self._smote(deficit, rows, quota, deficit.neighbours(rows, rows))
            for rows, quota in pairs
            if quota
        ]
