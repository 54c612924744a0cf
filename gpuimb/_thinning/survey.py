"""The two passes that fit a Sieve. Each batch gives a summary, and summaries merge in any order."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from gpuimb._core.arrays import Array, to_host
from gpuimb._thinning import hashing
from gpuimb._thinning.batches import Batch, batches_of, rows_of
from gpuimb._thinning.cells import TEXT
from gpuimb._thinning.chances import (
    FLOOR,
    MOST_FOR_PILOT,
    SUREST,
    pilot_sizes,
    root_odds,
    scale_for,
)
from gpuimb._thinning.pilot import UNIT, fitted_trees
from gpuimb._thinning.sieve import Roles, Sieve

MOST_CLASSES = 100_000
_N_BUCKETS = 4096
_SAMPLE_CELLS, _FEWEST_OF_A_CLASS = 2**22, 10
_MOST_SCORED = 2_000_000  # rows of a class, which tell how its scores are spread
_BIN, _N_BINS = 32, int(2 * SUREST / UNIT) // 32 + 1


def _first_of_each_class(classes: Array, marks: Array, ties: Array, most: int) -> Array:
    """The places of each class's rows with the least marks. Of rows with one mark, only one."""
    order = np.lexsort((ties, marks, classes))
    classes, marks = classes[order], marks[order]
    is_new = np.r_[True, (classes[1:] != classes[:-1]) | (marks[1:] != marks[:-1])][: len(order)]
    order, classes = order[is_new], classes[is_new]
    return order[np.arange(len(order)) - classes.searchsorted(classes) < most]


@dataclass
class Census:
    """The first pass: the classes' sizes, and each one's rows that are least by the second hash."""

    roles: Roles
    sizes: dict[int, int] = field(default_factory=dict)  # by a label's digest
    labels: dict[int, Any] = field(default_factory=dict)
    classes: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # of the sample's rows
    marks: Array = field(default_factory=lambda: np.empty(0))
    ties: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    values: dict[tuple[Hashable, int], Array] = field(default_factory=dict)
    counts_copies: bool = False
    buckets: Array | int = 0  # how many rows' marks fall in each

    def mean_copies(self) -> float:
        """How many rows are the same as a random one (Alon, Matias and Szegedy, 1996).

        Distinct rows split evenly between two buckets, and copies all fall in one.
        """
        if isinstance(self.buckets, int):
            return 1.0
        gaps = np.diff(self.buckets.reshape(-1, 2)).astype(np.float64)
        return float((gaps**2).sum() / self.buckets.sum())

    @property
    def most_of_a_class(self) -> int:
        n_cells = len(self.sizes) * max(len(self.roles.features), 1)
        return min(max(_SAMPLE_CELLS // n_cells, _FEWEST_OF_A_CLASS), MOST_FOR_PILOT)

    def _count(self, sizes: dict[int, int]) -> None:
        for digest, n in sizes.items():
            self.sizes[digest] = self.sizes.get(digest, 0) + n
        if hashing.MISSING in sizes:
            raise ValueError(
                f"The column {self.roles.label!r} has missing labels. Filter those rows out, or "
                "fill them in."
            )
        if len(self.sizes) > MOST_CLASSES:
            raise ValueError(
                f"The column {self.roles.label!r} has over {MOST_CLASSES:,} distinct labels, which "
                "is the limit. Name the column that holds the classes."
            )

    def add(self, table: Any) -> Self:
        for batch in batches_of(table):
            self._add(batch)
        return self

    def _add(self, batch: Batch) -> None:
        roles, labels = self.roles, batch[self.roles.label]
        classes = to_host(labels.digests)
        present, counts = np.unique(classes, return_counts=True)
        self._count(dict(zip(present.tolist(), counts.tolist(), strict=True)))
        if not self.labels.keys() >= set(present.tolist()):
            first = np.unique(classes, return_index=True)[1].tolist()
            for digest, row in zip(present.tolist(), first, strict=True):
                if digest not in self.labels:
                    self.labels[digest] = labels.value_at(row)
        if not (roles.features or self.counts_copies):
            return
        marks = to_host(hashing.uniform(batch.total(roles.key), roles.pilot_seed))
        if self.counts_copies:
            self.buckets += np.bincount((marks * _N_BUCKETS).astype(int), minlength=_N_BUCKETS)
        if not roles.features:
            return
        # The sample is in order, so a class that is full has its greatest mark last.
        last = self.classes.searchsorted(present) + self.most_of_a_class - 1
        is_full = last < self.classes.searchsorted(present, "right")
        limits = np.where(is_full, np.r_[self.marks, 1][np.minimum(last, len(self.marks))], 1)
        rows = np.flatnonzero(marks <= limits[present.searchsorted(classes)])
        if len(rows):
            chosen = Batch(rows_of(batch.table, rows))
            values = {(n, s): to_host(v) for n in roles.features for s, v in chosen[n].features()}
            ties = np.zeros(len(rows), np.uint64)
            for slot, column in values.items():
                digests = hashing.digests_of_numbers(column) ^ np.uint64(hashing.MISSING)
                ties += hashing.term(digests, hashing.factor_of((str(slot[0]), slot[1])))
            self.merge(Census(roles, {}, {}, classes[rows], marks[rows], ties, values))

    def merge(self, other: Self) -> Self:
        self._count(other.sizes)
        self.labels, self.buckets = other.labels | self.labels, self.buckets + other.buckets
        if not len(other.marks) and not len(self.marks):
            return self

        def joined(slot: tuple[Hashable, int]) -> Array:
            parts = [own.values.get(slot, np.full(len(own.marks), np.nan)) for own in (self, other)]
            return np.concatenate(parts)

        keys = [np.r_[getattr(self, n), getattr(other, n)] for n in ("classes", "marks", "ties")]
        kept = _first_of_each_class(keys[0], keys[1], keys[2], self.most_of_a_class)
        self.values = {slot: joined(slot)[kept] for slot in self.values | other.values}
        self.classes, self.marks, self.ties = (key[kept] for key in keys)
        return self

    def with_pilot(self, sieve: Sieve, rng: np.random.RandomState) -> Sieve:
        """The sieve, with trees that tell the classes that stay whole from those that are cut."""
        # By its default method, NumPy 2.0 overflows on 64-bit digests.
        is_rare = ~np.isin(self.classes, sieve.classes, kind="sort")
        if not is_rare.any():
            is_rare = self.classes == np.uint64(min(sorted(self.sizes), key=self.sizes.__getitem__))
        sides = [np.flatnonzero(side) for side in (is_rare, ~is_rare)]
        sides = [rows[np.argsort(self.marks[rows], kind="stable")] for rows in sides]
        n_distinct = len(sides[1]) / (self.marks[sides[1][-1]] + 2.0**-53)
        sizes = pilot_sizes(len(sides[0]), int(n_distinct))
        seen = np.concatenate([rows[:n] for rows, n in zip(sides, sizes, strict=True)])
        slots = [slot for slot, values in self.values.items() if not np.isnan(values[seen]).all()]
        if not slots:
            return sieve
        slots.sort(key=lambda slot: (slot[1] == TEXT, str(slot[0]), slot[1]))
        table = np.column_stack([self.values[slot][seen] for slot in slots])
        trees = fitted_trees(table, is_rare[seen], sum(slot != TEXT for _, slot in slots), rng)
        last_seen, cut = (
            np.full(len(sieve.classes), -1.0),
            seen[np.isin(self.classes[seen], sieve.classes, kind="sort")],
        )
        np.maximum.at(last_seen, sieve.classes.searchsorted(self.classes[cut]), self.marks[cut])
        read = tuple(slots[column] for column in trees.columns)
        return replace(sieve, trees=trees, slots=read, last_seen=last_seen)


@dataclass
class ScoreCounts:
    """The second pass: how many of each cut class's unseen rows have each score."""

    sieve: Sieve
    sizes: Array
    bins: Array = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Array = field(default_factory=lambda: np.empty(0))

    def add(self, table: Any) -> Self:
        return reduce(type(self).merge, map(self._of, batches_of(table)), self)

    def _of(self, batch: Batch) -> Self:
        sieve, roles = self.sieve, self.sieve.roles
        places, is_cut = map(to_host, sieve.places(batch))
        past_seen = (
            to_host(hashing.uniform(batch.total(roles.key), roles.pilot_seed))
            - sieve.last_seen[places]
        )
        reach = _MOST_SCORED / self.sizes + (sieve.last_seen < 0)
        rows = np.flatnonzero(is_cut & (past_seen > 0) & (past_seen < reach[places]))
        bins = places[rows] * _N_BINS
        if len(rows):
            log_odds = to_host(sieve.log_odds(Batch(rows_of(batch.table, rows))))
            bins += np.clip(log_odds // _BIN + _N_BINS // 2, 0, _N_BINS - 1)
        return replace(self, bins=bins, counts=np.ones(len(bins)))

    def merge(self, other: Self) -> Self:
        self.bins, places = np.unique(np.r_[self.bins, other.bins], return_inverse=True)
        self.counts = np.bincount(places, np.r_[self.counts, other.counts])
        return self

    def scaled_sieve(self) -> Sieve:
        """The sieve, scaled so that each class's chances have the mean that was asked for."""
        sieve, (places, bins) = self.sieve, np.divmod(self.bins, _N_BINS)
        scores = root_odds((bins - _N_BINS // 2 + 0.5) * _BIN * UNIT)
        scales, ends = (
            sieve.mean_chances.copy(),
            places.searchsorted(np.arange(len(sieve.classes) + 1)),
        )
        for place in np.unique(places).tolist():
            own, mean = slice(ends[place], ends[place + 1]), sieve.mean_chances[place]
            counts = self.counts[own]
            scales[place] = scale_for(scores[own], mean * counts.sum(), FLOOR * mean, counts)
        return replace(sieve, scales=scales)
