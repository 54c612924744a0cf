"""What the SMOTE family shares: the loop over classes, `ensure_counts`, and interpolation."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, owners
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed
from gpuimb._core.warn import once_for_all, warn
from gpuimb.extend import Blend, Data, Neighbourhood, Take, trusted
from gpuimb.over_sampling.base import BaseOverSampler

Draws: TypeAlias = Callable[[], tuple[Array, Array]]  # see Data.draws


class Surroundings:
    """What lies around the rows of the classes that grow. Each search serves them all."""

    def __init__(self, data: Data, codes: Iterable[int]) -> None:
        self.data, self._codes = data, list(codes)
        self._tables: dict[tuple[str, bool], Array] = {}

    @cached_property
    def rows(self) -> Array:
        return self.data.xp.flatnonzero(self.data.is_any_of(self._codes))

    def of(self, table: Array, rows: Array) -> Array:
        """From a table with an entry for each of `self.rows`, those for some of them."""
        return (
            table if len(rows) == len(table) else table[self.data.xp.searchsorted(self.rows, rows)]
        )

    def nearest(self, near: Neighbourhood, rows: Array, k: int, *, enemies: bool = False) -> Array:
        """Some rows' k nearest rows of any class, or with `enemies` of other classes than their
        own.
        """
        data, key = self.data, (near.metric or near.name, enemies)
        if key not in self._tables or self._tables[key].shape[1] < k:
            search = near.enemies if enemies else near.nearest
            self._tables[key] = search(data, self.rows, data.rows, min(near.k, len(data) - 1)).rows
        return self.of(self._tables[key], rows)[:, :k]


@dataclass
class Deficit:
    """One class that is `n` rows short."""

    data: Data
    code: int
    rows: Array
    n: int
    near: Neighbourhood
    k: int
    around: Surroundings

    @property
    def name(self) -> str:
        return self.data.name(self.code)

    def neighbours(self, sources: Array, among: Array | None = None) -> Array:
        """Each source's k nearest rows of its own class, or among some of those."""
        self.check_size()
        return self.near.nearest(
            self.data, sources, self.rows if among is None else among, self.k
        ).rows

    def draws(self, rng: RandomState, high: int, n: int) -> Draws:
        """Start a class's random draws.

        They wait for a user's own search, which may share the stream.
        """
        if self.near.is_ours:
            return self.data.draws(rng, high, n)
        return lambda: self.data.draws(rng, high, n)()

    def check_size(self) -> None:
        if (size := len(self.rows)) <= self.k:
            lower = f"Lower {self.near.name} to {size - 1}, or set" if size > 1 else "Set"
            raise ValueError(f"{_too_few(self.name, size, self.near)}. {lower} ensure_counts=True.")

    def n_enemies(self, neighbours: Array) -> Array:
        """Per row of a neighbour table, how many are of another class."""
        return (self.data.codes[neighbours] != self.code).sum(axis=1)


def _too_few(name: str, size: int, near: Neighbourhood) -> str:
    return f"{name} has {size} row{'s' * (size != 1)}, too few for {near.name}={near.k}"


class NoSourcesError(Exception):
    """The method found no row to start from. `error` is raised, if given, unless ensure_counts."""

    def __init__(self, cause: str, error: type[Exception] | None) -> None:
        super().__init__(cause)
        self.error = error


class BaseSMOTE(BaseOverSampler):
    _rules: ClassVar = {
        "k_neighbors": rules.NEIGHBOURS,
        "metric": rules.METRIC,
        "ensure_counts": rules.BOOLEAN,
    }
    _neighbours_names = "k_neighbors", "nn_k_"
    _grows_every_class = True  # or else a tiny class is an error only if it turns out to

    random_state: Seed
    ensure_counts: bool

    @abstractmethod
    def _grow(self, deficit: Deficit, shared: Any) -> list[Block]:
        """The new rows of one class. `shared` is what `_prepare` returned."""

    def _prepare(self, data: Data, deficits: list[Deficit]) -> Any:
        """Reset the fitted attributes and, if any class is short, do the work that all share."""

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        parameter, attribute = self._neighbours_names
        near = Neighbourhood(parameter, getattr(self, parameter), self.metric)
        setattr(self, attribute, near.estimator)
        short = {code: n for code, n in targets.items() if n}
        around = Surroundings(data, short)
        with once_for_all():
            deficits = [
                Deficit(data, code, data.rows_of(code), n, near, self._k(data, code, near), around)
                for code, n in short.items()
            ]
            for deficit in deficits if self._grows_every_class else ():
                deficit.check_size()
            shared = self._prepare(data, deficits)
            blocks = [block for deficit in deficits for block in self._grow_one(deficit, shared)]
        return data.recipe(Take(slice(0, len(data))), *blocks)

    def _k(self, data: Data, code: int, near: Neighbourhood) -> int:
        size = data.sizes[code]
        if size > near.k or not self.ensure_counts:
            return near.k
        remedy = f"uses {size - 1} for it" if size > 1 else "copies its one row"
        problem = _too_few(data.name(code), size, near)
        warn(f"{type(self).__name__}: {problem}, so ensure_counts {remedy}.")
        return size - 1

    def _grow_one(self, deficit: Deficit, shared: Any) -> list[Block]:
        if deficit.k == 0:
            return [Take(deficit.rows[deficit.data.xp.zeros(deficit.n, np.int64)])]
        try:
            return self._grow(deficit, shared)
        except NoSourcesError as cause:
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
        sources: Array,
        n: int,
        neighbours: Array | None = None,
        reach: float = 1.0,
    ) -> Blend:
        """`n` rows, each between a random source and a random one of its neighbours."""
        rng = check_random_state(self.random_state)  # an int seed starts afresh each time
        drawn = deficit.draws(rng, len(sources) * deficit.k, n)
        neighbours = deficit.neighbours(sources) if neighbours is None else neighbours
        pairs, gap = drawn()
        return self._blend(deficit, sources, neighbours, pairs, gap if reach == 1 else reach * gap)

    def _spread_counts(
        self, deficit: Deficit, neighbours: Array, counts: Array, slots: Array, gap: Array
    ) -> Blend:
        """`counts[i]` rows from the class's row i, each toward the neighbour in a drawn slot."""
        pairs = owners(deficit.data.xp.asarray(counts)) * deficit.k + slots
        return self._blend(deficit, deficit.rows, neighbours, pairs, gap)

    def _blend(
        self, deficit: Deficit, sources: Array, neighbours: Array, pairs: Array, gap: Array
    ) -> Blend:
        """New rows from drawn pairs, each a place in the flattened table of the sources'
        neighbours.
        """
        data = deficit.data
        pairs = data.xp.asarray(pairs)
        which = pairs // neighbours.shape[1]
        donors = self._donors(data, neighbours, which) if data.features.n_categories else None
        return Blend(sources[which], neighbours.ravel()[pairs], data.xp.asarray(gap), donors)

    def _donors(self, data: Data, neighbours: Array, which: Array) -> Array:
        """Each category is the commonest among the source's neighbours. A tie: the nearest."""
        donors: Any = data.features.commonest(neighbours)
        return donors[which]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.may_miss = (
            "The method rounds its shares, or lacks sources. Set ensure_counts=True to make it up."
        )
        return tags
