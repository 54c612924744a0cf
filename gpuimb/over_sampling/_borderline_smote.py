"""Borderline-SMOTE 1 and 2."""

from typing import Any, ClassVar

from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Block
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb.extend import Blend, Data, Neighbourhood
from gpuimb.over_sampling._family import BaseSMOTE, Deficit, NoSourcesError


def danger_and_noise(
    deficit: Deficit, rows: Array, wide: Neighbourhood, lenient: bool
) -> tuple[Array, Array]:
    """Two masks: rows with at least half of their m nearest in other classes, and with
    all of them.
    """
    data = deficit.data
    m = min(wide.k, len(data) - 1) if lenient else wide.k
    wide.require(len(data) - 1, "other rows", m)
    enemies = deficit.n_enemies(deficit.around.nearest(wide, rows, m))
    return (2 * enemies >= m) & (enemies < m), enemies == m


class BorderlineSMOTE(BaseSMOTE):
    """SMOTE from the rows near the class boundary only (Han, Wang and Mao, 2005).

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(BorderlineSMOTE(), classifier)`.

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
    m_neighbors : int or neighbours object
        How many nearest rows decide whether a row is on the border. It is, and is said to be in
        danger, when at least half but not all of them are of other classes. An object such as
        scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one more.
    kind : "borderline-1" or "borderline-2"
        Whether partners are of the source's class only, or of any class. A new row goes at most
        half way to a partner of another class.
    alpha : float or None
        The paper's Borderline-2: this share of partners comes from the source's nearest rows of its
        own class, and the rest from its nearest rows of other classes.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors. It also uses plain SMOTE if no row is in danger.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    in_danger_indices : dict
        For each label, the row numbers of the rows in danger.
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.
    nn_m_ : estimator
        The settings of the search for the border, as an unfitted scikit-learn object.

    >>> X, y = [[0], [2], [4], [6], [8], [5], [7], [9]], [0, 0, 0, 0, 0, 1, 1, 1]
    >>> len(BorderlineSMOTE(k_neighbors=1, m_neighbors=4).fit_resample(X, y)[1])
    10
    """

    _rules: ClassVar = {
        "m_neighbors": rules.NEIGHBOURS,
        "kind": rules.one_of("borderline-1", "borderline-2"),
        "alpha": rules.number(0, 1) | rules.NONE,
    }
    _grows_every_class = False

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 5,
        m_neighbors: NeighbourChoice = 10,
        kind: str = "borderline-1",
        alpha: float | None = None,
        ensure_counts: bool = False,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.m_neighbors = m_neighbors
        self.kind = kind
        self.alpha = alpha
        self.ensure_counts = ensure_counts
        self.metric = metric

    def _prepare(self, data: Data, deficits: list[Deficit]) -> Neighbourhood:
        if self.alpha is not None and self.kind != "borderline-2":
            raise ValueError("alpha belongs to Borderline-2. Set kind='borderline-2', or drop it.")
        wide = Neighbourhood("m_neighbors", self.m_neighbors, self.metric)
        self.nn_m_ = wide.estimator
        self.in_danger_indices: dict[Any, Array] = {}
        return wide

    def _grow(self, deficit: Deficit, wide: Neighbourhood) -> list[Block]:
        data = deficit.data
        danger, noise = danger_and_noise(deficit, deficit.rows, wide, self.ensure_counts)
        sources = deficit.rows[danger]
        if not len(sources):
            raise NoSourcesError(
                f"none of its {len(deficit.rows):,} rows is on a border: {int(noise.sum()):,} "
                "are surrounded by other classes and the rest are well separated from them",
                None,
            )
        self.in_danger_indices[data.classes[deficit.code]] = to_host(sources)
        if self.kind == "borderline-1":
            return [self._smote(deficit, sources, deficit.n)]
        if self.alpha is not None:
            return self._by_shares(deficit, sources, round(self.alpha * deficit.n))
        deficit.near.require(len(data) - 1, "other rows", deficit.k)
        anyone = deficit.around.nearest(deficit.near, sources, deficit.k)
        new = self._smote(deficit, sources, deficit.n, anyone)
        foreign = data.xp.flatnonzero(data.codes[new.partner] != deficit.code)
        shorter = check_random_state(self.random_state).uniform(0, 0.5, len(foreign))
        new.gap[foreign] *= data.xp.asarray(shorter)
        return [new]

    def _by_shares(self, deficit: Deficit, sources: Array, n_own: int) -> list[Block]:
        rng, k = check_random_state(self.random_state), len(deficit.data) - len(deficit.rows)
        others = deficit.around.nearest(deficit.near, sources, min(deficit.k, k), enemies=True)

        def toward(neighbours: Array, n: int, reach: float) -> Blend:
            pairs = rng.randint(0, neighbours.size, n)
            return self._blend(deficit, sources, neighbours, pairs, rng.uniform(0, reach, n))

        return [
            toward(deficit.neighbours(sources), n_own, 1.0),
            toward(others, deficit.n - n_own, 0.5),
        ]
