"""k-means SMOTE."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import sklearn.cluster  # noqa: F401 (the default model loads now, and not during a call)
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array, cast, tally, to_host
from gpuimb._core.recipe import Block
from gpuimb._core.types import Estimator, NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import largest_remainder
from gpuimb.extend import Data, Search
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, NoSourcesError

_MOST_IN_FLOAT32 = 10_000  # rows in a cluster. The peer's table of more would take gigabytes
_CELLS_AT_ONCE = 2**19


def _exact_sum(search: Search, rows: Array) -> Any:
    return to_host(search.distance_sums(rows, rows)).sum()


def _sum_in_float32(search: Search, rows: Array) -> Any:
    """The sum of all distances between these rows, rounded as imbalanced-learn rounds it.

    A high power of it sets a quota, which its last bit can change. NumPy adds by halves.
    """
    n = len(rows)

    def total(start: int, size: int) -> Any:
        if size > _CELLS_AT_ONCE:
            half = size // 16 * 8
            return total(start, half) + total(start + half, size - half)
        table = search.squared_distances(rows[start // n : -(-(start + size) // n)], rows)
        cells = to_host(cast(table, np.float32)).ravel()[start % n :][:size]
        return np.sqrt(cells, out=cells).sum()

    with np.errstate(over="ignore"):
        found = total(0, n * n)
    return found if 0 < found < np.inf else _exact_sum(search, rows)


@dataclass
class _Clustering:
    kmeans: Estimator
    clusters: Array | None = None


class KMeansSMOTE(BaseSMOTE):
    """Cluster the rows, and apply SMOTE inside the clusters that suit (Douzas et al., 2018).

    A cluster suits if the class holds enough of it. Clusters in which the class is spread thinly
    get more of the new rows.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(KMeansSMOTE(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    k_neighbors : int or neighbours object
        A new row's partner is drawn from this many nearest rows of its source's class. An object
        such as scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one
        more.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    kmeans_estimator : int, clusterer or None
        A number of clusters (None is 8), or a clusterer. The default clusterer is scikit-learn's
        MiniBatchKMeans, which gpuimb fits itself, from the same random draws. On a GPU it is cuML's
        KMeans, if that is installed. Clusters are Euclidean whatever the `metric`.
    cluster_balance_threshold : "auto" or float
        A cluster gets new rows only if the class holds at least this share of it. "auto" is 0.5 for
        two classes, which a rare class seldom reaches.
    density_exponent : "auto" or float
        How strongly sparse clusters are favoured. A cluster's weight is the mean distance between
        its rows to this power, divided by its size.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors. It also rounds the clusters' quotas to the exact total, and uses plain SMOTE if
        no cluster qualifies.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    kmeans_estimator_ : estimator
        The fitted clusterer.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.
    cluster_balance_threshold_ : "auto" or float
        The threshold that was used.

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
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 2,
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

    def _prepare(self, data: Data, deficits: list[Deficit]) -> _Clustering:
        if hasattr(self.kmeans_estimator, "fit"):
            kmeans = clone(self.kmeans_estimator)
        else:
            own = {"n_clusters": self.kmeans_estimator or 8, "random_state": self.random_state}
            kmeans = data.models.default("minibatch_kmeans", **own)
        self.kmeans_estimator_ = kmeans
        single = kmeans.n_clusters == 1
        self.cluster_balance_threshold_ = -np.inf if single else self.cluster_balance_threshold
        return _Clustering(kmeans)

    def _clusters(self, data: Data, shared: _Clustering) -> Array:
        kmeans = shared.kmeans
        # With an int seed every class would get the same clusters.
        if shared.clusters is None or not isinstance(getattr(kmeans, "random_state", 0), Integral):
            if hasattr(self.kmeans_estimator, "fit"):
                shared.clusters = data.models.cluster(kmeans)
            else:
                data.models._fit_default(kmeans)
                shared.clusters = data.models.attribute(kmeans, "labels_")
                fitted = "cluster_centers_", "labels_"
                self.kmeans_estimator_ = data.models.portable(kmeans, *fitted)
        return shared.clusters

    def _weights(self, data: Data, groups: list[Array]) -> Array:
        """Each cluster's share of the new rows, by how thinly the class is spread in it."""
        if len(groups) == 1:
            return np.ones(1)
        search, sizes = data.search_by("euclidean"), [len(rows) for rows in groups]
        is_float32 = search.dtype == np.float32 and max(sizes) <= _MOST_IN_FLOAT32
        add_up = _sum_in_float32 if is_float32 else _exact_sum
        means = [add_up(search, rows) / (n * n - n) for rows, n in zip(groups, sizes, strict=True)]
        exponents = [
            math.log(n, 1.6) ** 1.8 * 0.16
            if self.density_exponent == "auto"
            else self.density_exponent
            for n in sizes
        ]
        with np.errstate(all="ignore"):
            weights = np.array([m**e / n for m, e, n in zip(means, exponents, sizes, strict=True)])
            if (
                not np.finfo(weights.dtype).tiny < weights.sum() < np.inf
            ):  # exponents reach hundreds
                logs = exponents * np.log(np.maximum(np.array(means, np.float64), 1e-300)) - np.log(
                    sizes
                )
                weights = np.exp(logs - logs.max())
        return (weights / weights.sum()).astype(np.float64)

    def _grow(self, deficit: Deficit, shared: _Clustering) -> list[Block]:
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
            raise NoSourcesError(
                f"it needs a share of {threshold:.3g} and {deficit.k + 1} rows in some cluster, "
                f"and its best share among {n_clusters} clusters is {shares.max():.3g}. Lower "
                "cluster_balance_threshold, or raise kmeans_estimator's number of clusters",
                RuntimeError,
            )
        groups = [deficit.rows[own_clusters == cluster] for cluster in accepted.tolist()]
        weights = self._weights(data, groups)
        if self.ensure_counts:
            quotas = largest_remainder(weights, deficit.n)
        else:
            quotas = np.maximum(np.ceil(deficit.n * weights), 1).astype(int)
        pairs = zip(groups, quotas.tolist(), strict=True)
        return [
            self._smote(deficit, rows, quota, deficit.neighbours(rows, rows))
            for rows, quota in pairs
            if quota
        ]
