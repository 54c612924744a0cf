"""WKSMOTE."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, root_sums, tally, to_host
from gpuimb._core.recipe import Block
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb._core.votes import largest_remainder
from gpuimb._core.warn import warn
from gpuimb.cluster import WKMeans
from gpuimb.extend import Data, Neighbourhood, Neighbours
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, Draws

_LOPSIDED = 0.9


class _Seeds(NamedTuple):
    """What was worked out for the rows of one class."""

    rows: Array
    is_border: Array
    weights: Array
    counts: Array


@dataclass
class _Scope:
    """Where neighbours are looked for: in each query's cluster, unless that has too few."""

    data: Data  # whose features set the distance
    clusters: Array | None  # None to look among all rows
    rng: np.random.RandomState
    tables: dict[tuple[bool, int], Neighbours] = field(default_factory=dict)
    begun: dict[int, Draws] = field(default_factory=dict)

    def draws(self, deficit: Deficit) -> Draws:
        """A class's random draws.

        They need no search, so the first's start during the clustering.
        """
        if deficit.code not in self.begun:
            self.begun[deficit.code] = deficit.draws(self.rng, deficit.k, deficit.n)
        return self.begun[deficit.code]

    def nearest(
        self,
        near: Neighbourhood,
        queries: Array,
        references: Array,
        k: int,
        enemies: bool = False,
    ) -> Neighbours:
        """Each query's nearest references, which include it.

        With `enemies`, only other classes count.
        """
        data, xp, search = self.data, self.data.xp, near.enemies if enemies else near.nearest
        if self.clusters is None:
            return search(data, queries, references, k)
        found = Neighbours(xp.empty((len(queries), k)), xp.empty((len(queries), k), np.int64))
        of_queries, of_references = self.clusters[queries], self.clusters[references]
        widened = xp.zeros(len(queries), bool)
        for cluster in to_host(xp.unique(of_queries)).tolist():
            asking = xp.flatnonzero(of_queries == cluster)
            local = references[of_references == cluster]
            own_class = tally(data.codes[local], len(data.sizes))[data.codes[queries[asking]]]
            widened[asking] = len(local) - (own_class if enemies else 1) < k
            if len(asking := asking[~widened[asking]]):
                found.squared[asking], found.rows[asking] = search(data, queries[asking], local, k)
        if len(asking := xp.flatnonzero(widened)):
            found.squared[asking], found.rows[asking] = search(data, queries[asking], references, k)
        return found

    def around(self, deficit: Deficit, k: int, *, enemies: bool) -> Neighbours:
        """One class's neighbours, from a search that serves all the classes that grow."""
        if (enemies, k) not in self.tables:
            asked = deficit.near, deficit.around.rows, self.data.rows, k, enemies
            self.tables[enemies, k] = self.nearest(*asked)
        return Neighbours(*(deficit.around.of(t, deficit.rows) for t in self.tables[enemies, k]))

    def n_enemies(self, deficit: Deficit, enemies: Neighbours, own: Neighbours) -> Array:
        """How many of each row's k nearest are of other classes, read off the two lists where it
        can be.
        """
        xp, rows, k = self.data.xp, deficit.rows, deficit.k
        if len(rows) < len(deficit.around.rows):  # each class could need a search of its own
            return deficit.n_enemies(self.around(deficit, k, enemies=False).rows)
        counts, is_known = xp.zeros(len(rows), np.int64), xp.zeros(len(rows), bool)
        if deficit.near.is_ours and enemies.rows.shape[1] >= k:
            theirs, ours = ([t[:, :k] for t in enemies], [t[:, ::-1] for t in own])
            wins = (theirs[0] < ours[0]) | ((theirs[0] == ours[0]) & (theirs[1] < ours[1]))
            counts, is_known = wins.sum(axis=1), ~is_known
            if self.clusters is not None:
                listed = self.clusters[xp.concatenate([theirs[1], ours[1]], axis=1)]
                is_known = (listed == self.clusters[rows, None]).all(axis=1)
        if len(asking := xp.flatnonzero(~is_known)):
            found = self.nearest(deficit.near, rows[asking], self.data.rows, k)
            counts[asking] = deficit.n_enemies(found.rows)
        return counts


class WKSMOTE(BaseSMOTE):
    """SMOTE that shares new rows between border and safe regions, by nearness to other classes.

    After Zhang Zhonglin, Zhao Zhemei and Ma Haiyun, "A weighted oversampling method that optimises
    the distribution of synthetic samples". The formulas are reconstructed from the paper's prose.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(WKSMOTE(), classifier)`.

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
        A row is on the border when at least half of this many nearest rows are of other classes.
        Its partners are this many nearest rows of its own class. An object such as scikit-learn's
        `NearestNeighbors` counts the row itself, so its `n_neighbors` is one more.
    p_neighbors : int
        A row's weight is 1 over the sum of its distances to this many nearest rows of other
        classes.
    n_clusters : int
        How many clusters `gpuimb.cluster.WKMeans` makes.
    beta : float
        WKMeans's exponent on its feature weights: over 1, or negative. The nearer to 1, the more
        one feature dominates. 0 is plain k-means.
    neighborhood : "cluster", "weighted" or "global"
        Where neighbours are looked for: inside each row's cluster; everywhere, by WKMeans's
        weighted distance; or everywhere by plain distance, with no clustering.
    region_weights : "inverse_count" or "border_first"
        Which region gets the larger share of the new rows: the one with fewer rows, or always the
        border.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    clusterer_ : WKMeans or None
        The fitted clusterer, if there was one.
    border_mask_ : ndarray
        Whether each input row is on the border. False outside the classes that grew.
    row_weights_ : ndarray
        Each input row's weight. Zero outside the classes that grew.
    row_counts_ : ndarray
        How many new rows each input row seeded.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.

    >>> X, y = [[0], [1], [2], [3], [4], [20], [21], [24]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> sampler = WKSMOTE(k_neighbors=2, p_neighbors=2, neighborhood="global")
    >>> _ = sampler.fit_resample(X, y)
    >>> sampler.row_counts_
    array([0, 0, 0, 0, 0, 1, 1, 0])
    """

    _rules: ClassVar = {
        "p_neighbors": rules.integer(),
        "n_clusters": WKMeans._rules["n_clusters"],
        "beta": WKMeans._rules["beta"],
        "neighborhood": rules.one_of("cluster", "weighted", "global"),
        "region_weights": rules.one_of("inverse_count", "border_first"),
    }

    def __init__(
        self,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 5,
        p_neighbors: int = 5,
        n_clusters: int = 5,
        beta: float = 8.0,
        neighborhood: str = "cluster",
        region_weights: str = "inverse_count",
        ensure_counts: bool = False,
        *,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.p_neighbors = p_neighbors
        self.n_clusters = n_clusters
        self.beta = beta
        self.neighborhood = neighborhood
        self.region_weights = region_weights
        self.ensure_counts = ensure_counts
        self.metric = metric

    def _for_each_row(self, part: str, dtype: type) -> Array:
        values: Array = np.zeros(self._n_rows, dtype)
        for seeds in self._seeds:
            values[seeds.rows] = getattr(seeds, part)
        return values

    # Few callers read these, and on many rows they would take much of the host's time to build.
    @cached_property
    def border_mask_(self) -> Array:
        """Whether each input row is on the border."""
        return self._for_each_row("is_border", bool)

    @cached_property
    def row_weights_(self) -> Array:
        """Each input row's weight as a seed."""
        return self._for_each_row("weights", np.float64)

    @cached_property
    def row_counts_(self) -> Array:
        """How many new rows each input row seeded."""
        return self._for_each_row("counts", np.int64)

    def _prepare(self, data: Data, deficits: list[Deficit]) -> _Scope:
        for name in "border_mask_", "row_weights_", "row_counts_":
            self.__dict__.pop(name, None)
        self._n_rows, self._seeds = len(data), list[_Seeds]()
        self.clusterer_: WKMeans | None = None
        scope = _Scope(data, None, check_random_state(self.random_state))
        if self.neighborhood == "global" or not deficits:
            return scope
        n_clusters = min(self.n_clusters, len(data)) if self.ensure_counts else self.n_clusters
        self.clusterer_ = WKMeans(n_clusters, beta=self.beta, random_state=self.random_state)
        first = next((deficit for deficit in deficits if deficit.k), None)
        clusters = data.models.cluster(self.clusterer_, lambda: first and scope.draws(first))
        if self.neighborhood == "cluster":
            return replace(scope, clusters=clusters)
        factors = self.clusterer_._factors(self.clusterer_.feature_weights_)
        return replace(scope, data=data.weighted(factors))

    def _grow(self, deficit: Deficit, scope: _Scope) -> list[Block]:
        data, rows, k = deficit.data, deficit.rows, deficit.k
        p = self._usable_p(len(data) - len(rows))
        drawn = scope.draws(deficit)

        enemies = scope.around(deficit, p, enemies=True)
        partners = scope.nearest(deficit.near, rows, rows, k)
        border = to_host(2 * scope.n_enemies(deficit, enemies, partners) >= k)
        reach = to_host(root_sums(enemies.squared))
        reach[reach == 0] = reach[reach > 0].min() if reach.any() else 1.0
        weights = 1 / reach

        counts = np.zeros(len(rows), np.int64)
        for region, quota in zip((border, ~border), self._quotas(deficit, border), strict=True):
            if quota:
                counts[region] = largest_remainder(weights[region], quota)

        self._seeds.append(_Seeds(to_host(rows), border, weights, counts))
        return [self._spread_counts(deficit, partners.rows, counts, *drawn())]

    def _usable_p(self, n_others: int) -> int:
        if n_others < self.p_neighbors:
            problem = (
                f"WKSMOTE: p_neighbors={self.p_neighbors}, but other classes have {n_others} rows"
            )
            if not self.ensure_counts:
                raise ValueError(f"{problem}. Lower p_neighbors, or set ensure_counts=True.")
            warn(f"{problem}, so ensure_counts uses those.")
        return min(self.p_neighbors, n_others)

    def _quotas(self, deficit: Deficit, border: Array) -> list[int]:
        """How many new rows the border gets, and how many the safe region."""
        n_border, n_safe = int(border.sum()), int((~border).sum())
        shares = [n_safe, n_border] if n_border and n_safe else [n_border, n_safe]
        if self.region_weights == "border_first" and n_border:
            shares.sort(reverse=True)
        if n_border and shares[1] > _LOPSIDED * sum(shares):
            warn(
                f"WKSMOTE: the {n_safe:,} safe rows of {deficit.name} give "
                f"{shares[1] / sum(shares):.0%} of its new rows, and its {n_border:,} border rows "
                "the rest. Set region_weights='border_first' to favour the border."
            )
        quotas: list[int] = largest_remainder(shares, deficit.n).tolist()
        return quotas

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.may_miss = ""
        return tags
