"""Folds that each get their share of a label matrix, or of a quantity."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.random import RandomState
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move_sparse
from gpuimb._core.types import PerRow, Seed, Table
from gpuimb._core.votes import interleaved
from gpuimb._inputs.groups import group_codes
from gpuimb._interop.samplers import length_of
from gpuimb._y.base import open_y
from gpuimb._y.label_sets import read_label_sets
from gpuimb._y.quantities import read_numbers

_LABELS_IN_A_KEY = 52  # as many as a float's bits


def dealt_groups(strata: Array, groups: Array, n_folds: int) -> Array:
    """Each row's fold. Groups are dealt to and fro, those with rare rows first."""
    groups = np.unique(groups, return_inverse=True)[1]
    rarest = np.full(groups.max() + 1, strata.max())
    np.minimum.at(rarest, groups, strata)
    n_rare, sizes = np.bincount(groups, strata == rarest[groups]), np.bincount(groups)
    order = np.lexsort((np.random.RandomState(0).permutation(len(sizes)), -sizes, -n_rare, rarest))
    laps, places = np.divmod(order.argsort(), n_folds)
    return np.where(laps % 2, n_folds - 1 - places, places)[groups]


class _EvenKFold(BaseCrossValidator):  # type: ignore[misc]
    __metadata_request__split: ClassVar = {"groups": True}
    _rules: ClassVar = {
        "n_splits": rules.integer(2),
        "shuffle": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Seed = None):
        self.n_splits, self.shuffle, self.random_state = n_splits, shuffle, random_state
        rules.check_parameters(self)
        if random_state is not None and not shuffle:
            raise ValueError("random_state does nothing unless shuffle=True. Set that, or omit it.")

    @abstractmethod
    def _folds(self, y: PerRow, n_rows: int | None, rng: RandomState | None) -> Array:
        """Each row's fold. `rng` is None unless the rows are shuffled."""

    @abstractmethod
    def _of_groups(self, y: PerRow, members: Any) -> Any:
        """A y with a row for each group. `members` has a row of flags for each, which is sparse."""

    def get_n_splits(self, X: Table = None, y: PerRow = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(
        self, X: Table, y: PerRow = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's training rows and held-out rows. No group is on both sides."""
        rng = check_random_state(self.random_state) if self.shuffle else None
        codes: Array | slice = slice(None)
        if groups is None:
            folds = self._folds(y, length_of(X), rng)
        else:
            codes = group_codes(groups, len(open_y(y, length_of(X))))
            members = sparse.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))
            folds = self._folds(self._of_groups(y, members), None, rng)
        if len(folds) < self.n_splits:
            units = "rows" if groups is None else "groups"
            raise ValueError(f"n_splits={self.n_splits}, and y has {len(folds)} {units}. Lower it.")
        folds = folds[codes]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _shared_out(n: int, lacks: Array, room: Array) -> Array:
    """How many of n rows each fold gets, if each goes where most is lacking, or else to room."""
    low, high = np.floor(lacks.min()) - n, np.ceil(lacks.max())
    while high - low > 1:  # the level that the lacks come down to
        middle = (low + high) // 2
        is_enough = np.maximum(np.ceil(lacks - middle), 0).sum() >= n
        low, high = (middle, high) if is_enough else (low, middle)
    counts = np.maximum(np.ceil(lacks - high), 0).astype(np.int64)
    counts[np.lexsort((counts - room, counts - lacks))[: n - counts.sum()]] += 1
    return counts


class MultilabelStratifiedKFold(_EvenKFold):
    """Folds that each get their share of every label (Sechidis, Tsoumakas and Vlahavas, 2011).

    The rows of the rarest label are placed first, in the folds that lack it most, so a label with
    `n_splits` rows or more reaches nearly every fold. y is a matrix of 0 and 1, dense or sparse.

    Parameters
    ----------
    n_splits : int
        The number of folds, at least 2.
    shuffle : bool
        Whether rows with the same labels are placed in random order, and not in their own.
    random_state : int, RandomState or None
        The seed, with `shuffle`.

    >>> y = np.array([[1, 0], [1, 0], [1, 1], [0, 1]])
    >>> [y[test].sum(axis=0).tolist() for _, test in MultilabelStratifiedKFold(2).split(y, y)]
    [[1, 1], [2, 1]]
    """

    def _of_groups(self, y: PerRow, members: Any) -> Any:
        return (members @ move_sparse(read_label_sets(y).flags, None)).sign()

    def _folds(self, y: PerRow, n_rows: int | None, rng: RandomState | None) -> Array:
        flags = move_sparse(read_label_sets(y, n_rows).flags, None)
        (n, n_labels), k, left = flags.shape, self.n_splits, flags.getnnz(axis=0)
        # Rows with like labels are dealt out one after another, which evens out those labels too.
        commonest, bits = np.argsort(-left, kind="stable")[:_LABELS_IN_A_KEY], np.zeros(n_labels)
        bits[commonest] = 0.5 ** np.arange(len(commonest))
        order = np.lexsort((np.arange(n) if rng is None else rng.permutation(n), flags @ bits))
        flags, folds = flags[order], np.full(n, -1)
        by_label, lacks, room = flags.tocsc(), np.tile(left / k, (k, 1)), np.full(k, n / k)

        def place(rows: Array, lacking: Array) -> None:
            counts = _shared_out(len(rows), lacking, room)
            folds[rows] = interleaved(counts, np.full(k, 0.5) if rng is None else rng.rand(k))
            borne = flags[rows]
            cells = np.repeat(folds[rows], np.diff(borne.indptr)) * n_labels + borne.indices
            placed = np.bincount(cells, minlength=lacks.size).reshape(lacks.shape)
            lacks[:], left[:], room[:] = lacks - placed, left - placed.sum(axis=0), room - counts

        while left.any():
            label = np.where(left, left, n + 1).argmin()
            rows = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
            place(rows[folds[rows] < 0], lacks[:, label])
        place(np.flatnonzero(folds < 0), room)
        return folds[np.argsort(order)]


class QuantileKFold(_EvenKFold):
    """Folds that each get their share of a quantity's whole range, its tails included.

    y is sorted, and each run of `n_splits` values gives one to each fold.

    Parameters
    ----------
    n_splits : int
        The number of folds, at least 2.
    shuffle : bool
        Whether each run is dealt out at random, and not forward and backward in turn.
    random_state : int, RandomState or None
        The seed, with `shuffle`.

    >>> y = np.array([1, 2, 3, 4, 50, 60])
    >>> [y[test].tolist() for _, test in QuantileKFold(2).split(y, y)]
    [[1, 4, 50], [2, 3, 60]]
    """

    def _of_groups(self, y: PerRow, members: Any) -> Any:
        return members @ read_numbers(y)[1] / members.getnnz(axis=1)

    def _folds(self, y: PerRow, n_rows: int | None, rng: RandomState | None) -> Array:
        values, k = read_numbers(y, n_rows)[1], self.n_splits
        n, turns = len(values), np.tile(np.arange(k), (-(-len(values) // k), 1))
        turns[1::2] = turns[1::2, ::-1].copy()
        turns = turns if rng is None else rng.rand(*turns.shape).argsort(axis=1)
        # The short run is in the middle, so that both tails reach every fold.
        middle = len(turns) // 2 * k
        dealt, folds = (
            np.delete(turns, np.arange(middle, middle + turns.size - n)),
            np.empty(n, int),
        )
        folds[np.lexsort((np.arange(n) if rng is None else rng.permutation(n), values))] = dealt
        return folds


SPLITTERS: dict[str, Any] = {
    "classes": StratifiedKFold,
    "label sets": MultilabelStratifiedKFold,
    "quantities": QuantileKFold,
}
