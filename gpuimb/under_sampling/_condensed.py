"""Condensing: keep the rows that a store of the minority and a few drawn rows gets wrong."""

from abc import abstractmethod
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb.extend import Data, Neighbourhood, trusted
from gpuimb.under_sampling._tomek_links import TIES, link_ends
from gpuimb.under_sampling.base import BaseCleaningSampler


class _Ballot:
    """The k-NN vote between one class's stored rows and the minority, as a count.

    A row wins if `needed` stored rows of its class come before the minority row that would
    otherwise decide the vote. That minority row never changes, so it is found once.
    """

    def __init__(self, data: Data, code: int, rows: Array, near: Neighbourhood) -> None:
        self.search, self.rows, k = near.search_of(data), rows, near.k
        self.needed = (k + 1) // 2 if code < data.minority else k // 2 + 1  # ties: the lower label
        rivals = self.search.nearest(rows, data.rows_of(data.minority), k - self.needed + 1)
        self.radius, self.rival = rivals.squared[:, -1], rivals.rows[:, -1]

    def shortfall(self, which: Array | slice, store: Array) -> Array:
        return self.needed - self.search.count_within(
            self.rows[which], store, self.radius[which], self.needed, before=self.rival[which]
        )

    def would_vote(self, which: Array) -> Array:
        """[i, j] is whether row j, once stored, would be one of row i's voters."""
        rows, radius = self.rows[which], self.radius[which][:, None]
        table = self.search.squared_distances(rows, rows)
        return (table < radius) | ((table == radius) & (rows < self.rival[which][:, None]))


class _Condensing(BaseCleaningSampler):
    _rules: ClassVar = {
        "metric": rules.METRIC,
        "n_neighbors": rules.NEIGHBOURS | rules.NONE,
        "n_seeds_S": rules.integer(1, 10**8),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        n_neighbors: NeighbourChoice | None = None,
        n_seeds_S: int = 1,
        n_jobs: int | None = None,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.n_seeds_S = n_seeds_S
        self.n_jobs = n_jobs
        self.metric = metric

    @abstractmethod
    def _store(
        self, data: Data, code: int, drawn: Array, rest: Array, near: Neighbourhood
    ) -> Array:
        """The class's rows to keep, the drawn ones first."""

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        voters = self.n_neighbors or 1
        voters = KNeighborsClassifier(voters) if isinstance(voters, Integral) else voters
        near, rng = (
            Neighbourhood("n_neighbors", voters, self.metric, 0),
            check_random_state(self.random_state),
        )
        near.require(data.sizes[data.minority] + self.n_seeds_S, "minority rows and drawn rows")
        self.estimators_: list[Any] = []

        def condense(code: int, rows: Array) -> Array:
            estimator = clone(near.estimator)
            estimator.classes_ = data.classes[sorted({code, data.minority})]
            self.estimators_.append(estimator)
            drawn = data.xp.asarray(rng.randint(0, len(rows), self.n_seeds_S))
            if code == data.minority:  # a store of one class gets no row wrong
                return rows[drawn]
            undrawn = data.xp.ones(len(rows), bool)
            undrawn[drawn] = False
            return self._store(data, code, rows[drawn], rows[undrawn], near)

        return data.keeping(targets, condense)

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags


def _misjudged(data: Data, code: int, rows: Array, store: Array, near: Neighbourhood) -> Array:
    """The positions among `rows` of those that the user's own classifier gets wrong."""
    if not len(rows):
        return rows
    voters = data.xp.concatenate([data.rows_of(data.minority), store])
    return data.xp.flatnonzero(near.classify(data, rows, voters) != code)


class CondensedNearestNeighbour(_Condensing):
    """Keep only the rows that a nearest-neighbour classifier needs (Hart, 1968).

    It starts from the minority and a few random rows. Then it goes once through each class, and
    keeps every row that a vote among the rows kept so far gets wrong.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    n_neighbors : int, k-NN classifier or None
        How many of the kept rows vote on each row's class. None is 1. A classifier with its own
        metric or weights is fitted and asked as it is, which is much slower.
    n_seeds_S : int
        How many random rows of each class are kept to start with, beside the minority.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    estimators_ : list
        Each class's classifier, with its parameters and `classes_` but no data.

    >>> X, y = [[0], [1], [2], [8], [9]], [0, 0, 0, 0, 1]
    >>> CondensedNearestNeighbour(random_state=0).fit_resample(X, y)[0]
    [[0], [8], [9]]
    """

    def _store(
        self, data: Data, code: int, drawn: Array, rest: Array, near: Neighbourhood
    ) -> Array:
        xp, store = data.xp, drawn
        if not near.is_ours:
            while len(wrong := _misjudged(data, code, rest, store, near)):
                first = int(wrong[0])
                store, rest = xp.concatenate([store, rest[first : first + 1]]), rest[first + 1 :]
            return store

        # Storing a row never turns a right verdict wrong. So a run of rows is judged at once, and
        # only those judged wrong are then decided one by one, among themselves.
        ballot, most = _Ballot(data, code, rest, near), data.search.block_rows
        start, run = 0, 64
        while start < len(rest):
            stop = min(start + run, len(rest))
            shortfall = ballot.shortfall(slice(start, stop), store)
            wrong = xp.flatnonzero(shortfall > 0)
            if len(wrong) > most:
                stop, wrong = start + int(wrong[most]), wrong[:most]
            if len(wrong):
                would_vote, missing = (
                    to_host(ballot.would_vote(start + wrong)),
                    to_host(shortfall[wrong]),
                )
                stored = np.zeros(len(wrong), bool)
                for row in range(len(wrong)):
                    stored[row] = np.count_nonzero(would_vote[row] & stored) < missing[row]
                store = xp.concatenate([store, rest[start + wrong[data.xp.asarray(stored)]]])
            start, run = stop, 2 * run if 4 * len(wrong) < most else run
        return store


class OneSidedSelection(_Condensing):
    """Remove rows far from the class boundary, and then Tomek links (Kubat and Matwin, 1997).

    The minority and a few random rows of each class are kept. So is every row that a
    nearest-neighbour vote among those gets wrong.

    Parameters
    ----------
    sampling_strategy : str, list or callable
        Which classes may lose rows: "auto" (or "not minority"), "majority", "not majority", "all",
        a list of labels, or a function of y that returns a list. The method decides how many rows
        go.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    n_neighbors : int, k-NN classifier or None
        How many of the kept rows vote on each row's class. None is 1. A classifier with its own
        metric or weights is fitted and asked as it is, which is much slower.
    n_seeds_S : int
        How many random rows of each class are kept to start with, beside the minority.
    n_jobs : int or None
        How many CPU threads to use. None follows the `n_threads` setting, which is every core by
        default.
    ties : "first" or "all"
        What to do when several rows are equally near. "first" follows the one with the lowest row
        number. "all" counts every tied link, which on flags or small integers can remove most of a
        class.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    estimators_ : list
        Each class's classifier, with its parameters and `classes_` but no data.

    >>> X, y = [[0], [1], [2], [6], [9], [10]], [0, 0, 0, 0, 1, 1]
    >>> OneSidedSelection(random_state=0).fit_resample(X, y)[0]
    [[0], [6], [9], [10]]
    """

    _rules: ClassVar = {"ties": TIES}
    ties = "all"  # what a sampler that was pickled by 0.1.0 did

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        n_neighbors: NeighbourChoice | None = None,
        n_seeds_S: int = 1,
        n_jobs: int | None = None,
        ties: str = "first",
        metric: str = "euclidean",
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            random_state=random_state,
            n_neighbors=n_neighbors,
            n_seeds_S=n_seeds_S,
            n_jobs=n_jobs,
            metric=metric,
        )
        self.ties = ties

    def _store(
        self, data: Data, code: int, drawn: Array, rest: Array, near: Neighbourhood
    ) -> Array:
        if near.is_ours:
            wrong = _Ballot(data, code, rest, near).shortfall(slice(None), drawn) > 0
        else:
            wrong = _misjudged(data, code, rest, drawn, near)
        return data.xp.concatenate([drawn, rest[wrong]])

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        condensed = super().choose(data, targets)
        left = data.resampled(condensed)
        return condensed.select(
            data.xp.flatnonzero(~(link_ends(left, self.ties) & left.is_any_of(targets)))
        )
