"""All that a fitted StreamingUnderSampler knows, and what that says of a batch's rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, cast, namespace, to_host
from gpuimb._thinning import hashing
from gpuimb._thinning.batches import Batch, batches_of, rows_of, with_weights
from gpuimb._thinning.chances import FLOOR, root_odds
from gpuimb._thinning.pilot import UNIT, Trees


@dataclass(frozen=True)
class Roles:
    """What each column is for, and the seeds of the two hashes."""

    label: Hashable
    key: tuple[Hashable, ...]  # the columns that are hashed
    features: tuple[Hashable, ...]
    weight: str
    keeping_seed: int
    pilot_seed: int


@dataclass(frozen=True)
class Sieve:
    """The arrays have an entry for each class that is cut, in the order of their digests.

    A scale turns a score into a chance. The pilot learnt from the rows whose second hash is at most
    `last_seen`, and knows them too well, so those get the mean chance.
    """

    roles: Roles
    classes: Array
    mean_chances: Array
    scales: Array = field(default_factory=lambda: np.empty(0))
    last_seen: Array = field(default_factory=lambda: np.empty(0))
    trees: Trees | None = None
    slots: tuple[tuple[Hashable, int], ...] = ()  # the column and slot of each that the trees read

    def reads(self, names: list[Hashable]) -> list[Hashable]:
        """The columns that it needs of a table that has these."""
        roles = self.roles
        needed = [roles.label, *roles.key, *(name for name, _ in self.slots)]
        return list(dict.fromkeys(needed + [roles.weight] * (roles.weight in names)))

    def places(self, batch: Batch, rows: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Each row's place among `classes`, and whether it has one."""
        xp = namespace(digests := batch[self.roles.label].digests[rows])
        classes = xp.asarray(self.classes)
        places = xp.searchsorted(classes[:-1], digests)
        return places, classes[places] == digests

    def log_odds(self, batch: Batch) -> Array:
        assert self.trees is not None
        return self.trees.of_columns([batch[name].feature(slot) for name, slot in self.slots])

    def _weights_so_far(self, batch: Batch) -> Array | None:
        if (name := self.roles.weight) not in batch.names:
            return None
        cells = batch[name]
        weights = cells.feature(0)
        if cells.kind == "vector" or bool(
            ((weights != weights) & (cells.digests != hashing.MISSING)).any()
        ):
            raise refusal_of_weights(name)
        return weights

    def _chances(self, batch: Batch, totals: Array, rows: Array | slice) -> Array:
        xp = namespace(totals)
        places, is_cut = self.places(batch, rows)
        chances = xp.asarray(self.mean_chances)[places]
        if self.trees is not None:
            scaled = xp.asarray(self.scales)[places] * root_odds(self.log_odds(batch)[rows] * UNIT)
            marks = hashing.uniform(totals[rows], self.roles.pilot_seed)
            is_seen = marks <= xp.asarray(self.last_seen)[places]
            chances = xp.where(is_seen, chances, xp.minimum(xp.maximum(scaled, FLOOR * chances), 1))
        return xp.where(is_cut, chances, 1.0)

    def _kept_in(self, batch: Batch) -> tuple[Array, Array]:
        roles, old = self.roles, self._weights_so_far(batch)
        mixed = totals = batch.total(roles.key)
        if old is not None:  # or thinning twice would keep the same rows, and weigh them twice
            with np.errstate(over="ignore"):  # in float32, since engines' last bits can differ
                digests = hashing.digests_of_numbers(cast(old, np.float32))
            mixed = totals + hashing.term(digests ^ np.uint64(1), hashing.GOLDEN)
        xp, draws = namespace(totals), hashing.uniform(mixed, roles.keeping_seed)
        if not len(self.classes):
            rows, chances = xp.arange(len(draws)), xp.ones(len(draws))
        elif self.trees is None:  # most rows are of the largest class, and plainly out
            largest = self.mean_chances.argmin()
            is_other = batch[roles.label].digests != self.classes[largest]
            rows = xp.flatnonzero(is_other | (draws < self.mean_chances[largest]))
            chances = self._chances(batch, totals, rows)
        else:
            rows, chances = xp.arange(len(draws)), self._chances(batch, totals, slice(None))
        stays = draws[rows] < chances
        rows, chances = rows[stays], chances[stays]
        return to_host(rows), to_host((1.0 if old is None else old[rows]) / chances)

    def kept(self, table: Any) -> tuple[Array, Array]:
        """The positions of the rows that stay, and their weights."""
        rows, weights, first = [np.empty(0, np.int64)], [np.empty(0)], 0
        for batch in batches_of(table):
            own, own_weights = self._kept_in(batch)
            rows.append(first + own)
            weights.append(own_weights)
            first += len(batch.table)
        return np.concatenate(rows), np.concatenate(weights)

    def thinned(self, table: Any) -> Any:
        rows, weights = self.kept(table)
        return with_weights(rows_of(table, rows), self.roles.weight, weights)


def refusal_of_weights(name: str) -> TypeError:
    return TypeError(
        f"The table's column {name!r} would be multiplied by the new weights, but it does not hold "
        "numbers. Give weight another name."
    )
