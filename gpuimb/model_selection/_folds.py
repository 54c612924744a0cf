"""The rows of each fold, preprocessed by a transformer that saw only the training ones."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.text import listed, plain_label
from gpuimb._core.warn import warn
from gpuimb._interop.placement import place_of, placed_for, rows_of
from gpuimb._targets import About, TargetKind

INNER_FOLDS = 3
Fold = tuple[Array, Array]


class Dataset(NamedTuple):
    X: Any
    y: Array
    weights: Array | None
    groups: Array | None
    costs: Array | None
    params: dict[str, Any]  # those that have a value for each row

    def at(self, rows: Any) -> "Dataset":
        rows = np.asarray(rows)
        weights, groups, costs = (None if v is None else v[rows] for v in self[2:5])
        params = {name: rows_of(values, rows) for name, values in self.params.items()}
        return Dataset(rows_of(self.X, rows), self.y[rows], weights, groups, costs, params)


class Split(NamedTuple):
    train: Dataset
    test: Dataset


def as_rows(X: Any) -> Any:
    """NumPy would pad every document in a list to the length of the longest."""
    is_documents = isinstance(X, list | tuple) and len(X) and isinstance(X[0], str | bytes)
    return np.fromiter(X, object, len(X)) if is_documents else X


def split(data: Dataset, train_rows: Any, test_rows: Any, preprocess: Any) -> Split:
    train, test = data.at(train_rows), data.at(test_rows)
    if preprocess is None:
        return Split(train, test)
    step = clone(preprocess)
    train = train._replace(X=step.fit_transform(placed_for(step, train.X), train.y))
    return Split(train, test._replace(X=step.transform(placed_for(step, test.X))))


def outer_folds(cv: Any, data: Dataset, kind: TargetKind) -> list[Fold]:
    splitter = kind.splitter(cv) if rules.integer(2).accepts(cv) else check_cv(cv)
    # scikit-learn's splitters read only X's length, and refuse device data.
    rows = data.X if place_of(data.X) is None or hasattr(splitter, "estimator") else data.y
    kept_in = kind.never_held_out(data.y)
    has_lone_rows = kept_in is not None and bool(kept_in.any())
    with warnings.catch_warnings():
        if has_lone_rows:
            warnings.filterwarnings("ignore", "The least populated class")
        folds = [tuple(map(np.asarray, fold)) for fold in splitter.split(rows, data.y, data.groups)]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    if kept_in is None or not has_lone_rows:
        return [(train, test) for train, test in folds]
    warn(
        f"Each of the classes {listed([repr(plain_label(c)) for c in data.y[kept_in]])} has one "
        "row, which cannot be both learnt and scored. Those rows are never held out."
    )
    return [(np.union1d(train, test[kept_in[test]]), test[~kept_in[test]]) for train, test in folds]


class InnerFolds(NamedTuple):
    """Splits a fold's training rows as the outer folds split all rows, to choose a threshold."""

    kind: TargetKind
    times: Array | None  # for each row, if every fold holds out later ones than it trains on
    gap: int

    @classmethod
    def like(cls, folds: list[Fold], data: Dataset, kind: TargetKind) -> "InnerFolds":
        clocks = [] if data.groups is None else [np.unique(data.groups, return_inverse=True)[1]]
        for times in *clocks, np.arange(len(data.y)):
            if (gap := min(times[test].min() - times[train].max() for train, test in folds)) > 0:
                return cls(kind, times, int(gap) - 1)
        return cls(kind, None, 0)

    def for_all_rows(self, data: Dataset) -> Any:
        """For a model's own use later, when it is given no groups: blocks are the next best."""
        is_ordered = self.times is not None or data.groups is not None
        return self.kind.splitter(5, **({} if is_ordered else {"shuffle": True, "random_state": 0}))

    def _folds(self, train: Dataset, rows: Array) -> list[Fold]:
        if self.times is not None:
            times = self.times[rows]
            parts = [
                part for part in np.array_split(np.unique(times), INNER_FOLDS + 1) if len(part)
            ]
            return [
                (np.flatnonzero(times < part[0] - self.gap), np.flatnonzero(np.isin(times, part)))
                for part in parts[1:]
            ]
        if train.groups is None:
            # On sorted rows, a held-out part that was not shuffled would be unlike the rest.
            splitter = self.kind.splitter(INNER_FOLDS, shuffle=True, random_state=0)
        else:
            splitter = (StratifiedGroupKFold if train.y.ndim == 1 else GroupKFold)(INNER_FOLDS)
        return list(splitter.split(train.y, train.y, train.groups))

    def splits(self, data: Dataset, rows: Array, about: About, preprocess: Any) -> list[Split]:
        train = data.at(rows)
        flags = self.kind.positives(train.y, about).reshape(len(rows), -1)
        n_positive = int(flags.sum(axis=0).max())
        if flags.shape[1] == 1 and min(n_positive, len(rows) - n_positive) < INNER_FOLDS:
            raise ValueError(
                f"tune_threshold needs {INNER_FOLDS} rows of each class in every training fold, "
                f"and one has {n_positive} positive rows of {len(rows)}. Add rows, or omit it."
            )
        folds = [(a, b) for a, b in self._folds(train, rows) if flags[a].any() > flags[a].all()]
        if not folds:
            raise ValueError(
                "The early rows of a training fold are all of one class, so no threshold can be "
                "tuned on the later ones. Use fewer folds, or leave tune_threshold out."
            )
        return [split(train, fitted, held, preprocess) for fitted, held in folds]
