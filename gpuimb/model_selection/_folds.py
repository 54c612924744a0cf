"""The rows of each fold, preprocessed by a transformer that saw only the training ones."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from gpuimb._core.arrays import Array
from gpuimb._interop.placement import placed_for, rows_of

_TUNING_FOLDS = 3


class Rows(NamedTuple):
    X: Any
    y: Array
    weights: Array | None
    groups: Array | None

    def at(self, rows: Any) -> "Rows":
        rows = np.asarray(rows)
        weights, groups = (None if v is None else v[rows] for v in (self.weights, self.groups))
        return Rows(rows_of(self.X, rows), self.y[rows], weights, groups)


class Split(NamedTuple):
    train: Rows
    test: Rows


def as_rows(X: Any) -> Any:
    """NumPy would pad every document in a list to the length of the longest."""
    is_documents = isinstance(X, list | tuple) and len(X) and isinstance(X[0], str | bytes)
    return np.fromiter(X, object, len(X)) if is_documents else X


def split(data: Rows, train_rows: Any, test_rows: Any, preprocess: Any, estimator: Any) -> Split:
    train, test = data.at(train_rows), data.at(test_rows)
    if preprocess is not None:
        step = clone(preprocess)
        train = train._replace(X=step.fit_transform(placed_for(step, train.X), train.y))
        test = test._replace(X=step.transform(placed_for(step, test.X)))
    return Split(train, test._replace(X=placed_for(estimator, test.X)))


def tuning_splits(train: Rows, preprocess: Any, estimator: Any) -> list[Split]:
    """Folds of a fold's training rows, whose held-out parts choose the threshold."""
    sizes = np.unique(train.y, return_counts=True)[1]
    if len(sizes) < 2 or sizes.min() < _TUNING_FOLDS:
        raise ValueError(
            f"tune_threshold needs {_TUNING_FOLDS} rows of each class in every training fold, and "
            f"one has classes of {sizes.tolist()}. Add rows, or leave tune_threshold out."
        )
    splitter = StratifiedKFold if train.groups is None else StratifiedGroupKFold
    # On sorted rows, a held-out part that was not shuffled would be unlike the rest.
    folds = splitter(_TUNING_FOLDS, shuffle=True, random_state=0).split(
        train.y, train.y, train.groups
    )
    return [split(train, fitted, held, preprocess, estimator) for fitted, held in folds]
