"""Every split of the rows: to score, calibrate and stop early. Groups and time hold in all."""

import warnings
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit, check_cv

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._interop.placement import place_of, rows_of
from gpuimb._learning.copies import planted_copies
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.splitters import SPLITTERS, dealt_groups
from gpuimb._y import YKind

Fold: TypeAlias = tuple[Array, Array]  # the training rows, and the held-out ones

CV = rules.integer(2) | rules.having("split") | rules.having("__iter__")
_SIDES = 3  # of the groups that span a cut in time, one in so many is held out


def _groups_apart(data: Dataset, train: Array, test: Array, turn: int) -> Fold:
    """Drop rows from a fold in time, so that no group is on both sides of its cut."""
    if data.groups is None:
        return train, test
    spanning = np.random.RandomState(0).permutation(
        np.intersect1d(data.groups[train], data.groups[test])
    )
    is_held = np.arange(len(spanning)) % _SIDES == turn % _SIDES
    return (
        train[~np.isin(data.groups[train], spanning[is_held])],
        test[~np.isin(data.groups[test], spanning[~is_held])],
    )


def _forward(data: Dataset, shares: Array) -> list[Fold]:
    """Each fold holds out the rows between two neighbouring shares of them, in order of time."""
    assert data.times is not None
    times, ordered = data.times, np.sort(data.times)
    starts = np.maximum(ordered[(shares * len(times)).astype(int)], ordered[0] + 1 + data.gap)
    cuts = [*np.unique(starts).tolist(), ordered[-1] + 1]
    return [
        _groups_apart(
            data,
            np.flatnonzero(times < start - data.gap),
            np.flatnonzero((start <= times) & (times < stop)),
            turn,
        )
        for turn, (start, stop) in enumerate(pairwise(cuts))
    ]


def _by_number(numbers: Array, n_folds: int) -> list[Fold]:
    return [(np.flatnonzero(numbers != i), np.flatnonzero(numbers == i)) for i in range(n_folds)]


def _usable(folds: list[Fold]) -> list[Fold]:
    if not (usable := [(train, test) for train, test in folds if len(train) and len(test)]):
        raise ValueError(
            "There are too few groups or distinct times to hold any rows out. Give finer ones."
        )
    return usable


def own_folds(data: Dataset, kind: YKind, n_folds: int, *, shuffle: bool = True) -> list[Fold]:
    """Folds for a model's own use. They are shuffled, since the rows may be sorted."""
    if data.times is not None:
        return _usable(_forward(data, np.arange(1, n_folds + 1) / (n_folds + 1)))
    if data.groups is not None:
        numbers = dealt_groups(kind.strata(data.y), data.groups, n_folds)
        return _usable(_by_number(numbers, n_folds))
    options = {"shuffle": True, "random_state": 0} if shuffle else {}
    return _split_by(SPLITTERS[kind.name](n_folds, **options), data)


def hold_out(data: Dataset, kind: YKind, share: float) -> Fold:
    """One split that holds out about this share of the rows: the latest, if they have times."""
    if data.times is not None:
        return _usable(_forward(data, np.array([1 - share])))[0]
    groups = np.arange(len(data)) if data.groups is None else data.groups
    numbers = dealt_groups(kind.strata(data.y), groups, max(round(1 / share), 2))
    return _usable(_by_number(numbers, 1))[0]


def _split_by(splitter: Any, data: Dataset) -> list[Fold]:
    # scikit-learn's splitters read only X's length, and refuse device data.
    rows = data.X if place_of(data.X) is None or hasattr(splitter, "estimator") else data.y
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|.* ignore[sd] ")
        folds = splitter.split(rows, data.y, data.groups)
        return [(np.asarray(train), np.asarray(test)) for train, test in folds]


def _given_folds(cv: Any, data: Dataset) -> list[Fold]:
    folds = _split_by(check_cv(cv), data)
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    if (times := data.times) is not None and isinstance(cv, TimeSeriesSplit):
        order = np.argsort(times, kind="stable")
        folds = [(order[a], order[b][times[order[b]] > times[order[a[-1]]]]) for a, b in folds]
        return _usable([_groups_apart(data, *fold, turn) for turn, fold in enumerate(folds)])
    for train, test in folds:
        if times is not None and times[test].min() <= times[train].max():
            raise ValueError(
                "cv holds out rows that are no later than some that it trains on. Give cv a number "
                "of folds, or TimeSeriesSplit, and they will go forward in time."
            )
        if data.groups is not None and len(np.intersect1d(data.groups[train], data.groups[test])):
            raise ValueError(
                "cv puts rows of one group on both sides of a fold, so its scores would flatter. "
                "Give cv a number of folds, and time= if they should also go forward in time."
            )
    return folds


def _with_copies_together(cv: Any, data: Dataset, firsts: Array) -> list[Fold]:
    """Folds in which `cv` places the first of each set of copies, and the others follow it."""
    if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
        rows = np.unique(firsts)
        distinct = Dataset(rows_of(data.X, rows), data.y[rows])
        folds = [(rows[train], rows[test]) for train, test in _given_folds(cv, distinct)]
    else:
        folds = _given_folds(cv, data)
    placed = [[np.flatnonzero(np.isin(firsts, side)) for side in fold] for fold in folds]
    return _usable([(train, test) for train, test in placed])


def _with_clock(data: Dataset, folds: list[Fold]) -> Dataset:
    """The data with a time order, if the folds reveal one by always holding out later rows."""
    clocks = (data.times,) if data.times is not None else (data.groups, np.arange(len(data)))
    for times in (clock for clock in clocks if clock is not None):
        if (step := min(times[test].min() - times[train].max() for train, test in folds)) > 0:
            return replace(data, times=times, gap=int(step) - 1)
    return data


def settled(cv: Any, data: Dataset, kind: YKind, *, shuffle: bool) -> tuple[Dataset, list[Fold]]:
    """The folds, and the data with any groups or time order that they or the rows reveal."""
    firsts = None
    if not (data.is_structured or data.is_settled):
        firsts, data = planted_copies(data.X, kind.strata(data.y)), replace(data, is_settled=True)
    grouped = data if firsts is None else replace(data, groups=firsts)
    if rules.integer(2).accepts(cv):
        return grouped, own_folds(grouped, kind, cv, shuffle=shuffle)
    folds = _given_folds(cv, data) if firsts is None else _with_copies_together(cv, data, firsts)
    clocked = _with_clock(data, folds)
    return replace(clocked, groups=grouped.groups), folds
