"""What the SMOTE family shares: the loop over classes, `ensure_counts`, and interpolation."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Blend, Block, Recipe, Take
from gpuimb._core.warn import warn
from gpuimb._inputs.tables import category_codes
from gpuimb._sampling.data import Data
from gpuimb._sampling.neighbourhood import Neighbourhood
from gpuimb._sampling.votes import is_most_common
from gpuimb.over_sampling.base import BaseOverSampler


@dataclass
class Deficit:
    """One class that is `n` rows short."""

    data: Data
    code: int
    rows: Array
    n: int
    near: Neighbourhood
    k: int

    @property
    def name(self) -> str:
        return self.data.name(self.code)

    def neighbours(self, seeds: Array, among: Array | None = None) -> Array:
        """Each seed's k nearest rows, by default of its own class."""
        return self.near.nearest(
            self.data, seeds, self.rows if among is None else among, self.k
        ).rows

    def n_strangers(self, neighbours: Array) -> Array:
        """Per row of a neighbour table, how many are of another class."""
        return (self.data.codes[neighbours] != self.code).sum(axis=1)


class NoSeedsError(Exception):
    """The method found no row to start from. `error` is raised, if given, unless ensure_counts."""

    def __init__(self, cause: str, error: type[Exception] | None) -> None:
        super().__init__(cause)
        self.error = error


def neighbours_categories(data: Data, neighbours: Array) -> list[Array]:
    """For each categorical column, the table of the neighbours' codes."""
    rows = data.xp.unique(neighbours)
    codes = data.backend.fetch(category_codes(data.features), rows).astype(np.int32)
    places = data.xp.searchsorted(rows, neighbours)
    return [codes[:, column][places] for column in range(codes.shape[1])]


class BaseSMOTE(BaseOverSampler):
    _rules: ClassVar = {
        "k_neighbors": rules.NEIGHBOURS,
        "metric": rules.METRIC,
        "ensure_counts": rules.BOOLEAN,
    }
    _neighbours_names = "k_neighbors", "nn_k_"

    random_state: Any
    ensure_counts: bool

    @abstractmethod
    def _grow(self, deficit: Deficit, shared: Any) -> list[Block]:
        """The new rows of one class. `shared` is what `_prepare` returned."""

    def _prepare(self, data: Data, needed: bool) -> Any:
        """Reset the fitted attributes and, if any class is short, do the work that all share."""

    def _missed_target(self) -> str:
        return "The method rounds its shares, or lacks seeds. Set ensure_counts=True to make it up."

    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        parameter, attribute = self._neighbours_names
        near = Neighbourhood(parameter, getattr(self, parameter), self.metric)
        setattr(self, attribute, near.estimator)
        deficits = [
            Deficit(data, code, data.rows_of(code), n, near, self._usable_k(data, code, near))
            for code, n in targets.items()
            if n
        ]
        shared = self._prepare(data, bool(deficits))
        blocks = [block for deficit in deficits for block in self._grow_one(deficit, shared)]
        return data.recipe(Take(slice(0, len(data))), *blocks)

    def _usable_k(self, data: Data, code: int, near: Neighbourhood) -> int:
        size = data.sizes[code]
        if size > near.k:
            return near.k
        problem = f"{data.name(code)} has {size} rows, too few for {near.name}={near.k}"
        if not self.ensure_counts:
            lower = f"Lower {near.name} to {size - 1}, or set" if size > 1 else "Set"
            raise ValueError(f"{type(self).__name__}: {problem}. {lower} ensure_counts=True.")
        remedy = f"uses {size - 1} for it" if size > 1 else "copies its one row"
        warn(f"{type(self).__name__}: {problem}, so ensure_counts {remedy}.")
        return size - 1

    def _grow_one(self, deficit: Deficit, shared: Any) -> list[Block]:
        if deficit.k == 0:
            return [Take(deficit.rows[deficit.data.xp.zeros(deficit.n, np.int64)])]
        try:
            return self._grow(deficit, shared)
        except NoSeedsError as cause:
            problem = f"{type(self).__name__} cannot grow {deficit.name}: {cause}"
            if self.ensure_counts:
                warn(f"{problem}. ensure_counts uses plain SMOTE for it.")
                return [self._smote(deficit, deficit.rows, deficit.n)]
            problem += ". Use SMOTE, or set ensure_counts=True to fall back on it."
            if cause.error is not None:
                raise cause.error(problem) from None
            warn(problem)
            deficit.data.explained.add(deficit.code)
            return []

    def _smote(
        self,
        deficit: Deficit,
        seeds: Array,
        n: int,
        *,
        among: Array | None = None,
        reach: float = 1.0,
    ) -> Blend:
        """`n` rows, each between a random seed and a random one of its neighbours."""
        neighbours = deficit.neighbours(seeds, among)
        # A device is still searching while these are drawn. An int seed starts afresh each time.
        rng = check_random_state(self.random_state)
        narrowest = np.int32 if neighbours.size < 2**31 else np.int64  # the draws are the same
        pairs, gap = rng.randint(0, neighbours.size, n, narrowest), rng.random_sample(n)
        return self._blend(deficit, seeds, neighbours, pairs, gap if reach == 1 else reach * gap)

    def _spread_counts(
        self, deficit: Deficit, neighbours: Array, counts: Array, rng: np.random.RandomState
    ) -> Blend:
        """`counts[i]` rows from the class's row i, each toward a random one of its neighbours."""
        pairs = np.repeat(np.arange(len(counts)) * deficit.k, counts)
        pairs += rng.randint(0, deficit.k, len(pairs))
        return self._blend(deficit, deficit.rows, neighbours, pairs, rng.random_sample(len(pairs)))

    def _blend(
        self, deficit: Deficit, seeds: Array, neighbours: Array, pairs: Array, gap: Array
    ) -> Blend:
        """A pair is a place in the flattened table of the seeds' neighbours."""
        data = deficit.data
        pairs = data.backend.asarray(pairs)
        which = pairs // neighbours.shape[1]
        donors = self._donors(data, neighbours, which) if data.features.metric.n_codes else None
        return Blend(seeds[which], neighbours.ravel()[pairs], data.backend.asarray(gap), donors)

    def _donors(self, data: Data, neighbours: Array, which: Array) -> Array:
        """Each category is the commonest among the seed's neighbours. The nearest breaks a tie."""
        seeds = data.xp.arange(len(neighbours))
        donors = [
            neighbours[seeds, is_most_common(codes).argmax(axis=1)]
            for codes in neighbours_categories(data, neighbours)
        ]
        return data.xp.stack(donors, axis=1)[which]
