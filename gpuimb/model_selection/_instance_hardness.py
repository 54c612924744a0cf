"""Folds that share out the hard rows evenly."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedKFold

from gpuimb._core import rules
from gpuimb._core.arrays import Array, to_host
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._interop.estimators import as_array, clone_for, needs_codes
from gpuimb._interop.fitting import fit_learner
from gpuimb._interop.placement import placed_for, rows_of
from gpuimb._y.classes import read_labels
from gpuimb.containers import open_container


class InstanceHardnessCV(BaseCrossValidator):  # type: ignore[misc]
    """Deal each class's rows into folds in order of hardness, so that scores vary less.

    A row's hardness is its cross-validated probability. Two classes only. The small spread suits
    choosing between models, but it understates how much a score varies on new data.

    Parameters
    ----------
    estimator : classifier
        The model whose `predict_proba` measures hardness.
    n_splits : int
        The number of folds, at least 2.
    pos_label : label or None
        The class whose probability orders the rows. None is the greater label.

    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5], [6], [7]], [0, 0, 0, 0, 1, 1, 1, 1]
    >>> [len(test) for _, test in InstanceHardnessCV(LogisticRegression(), n_splits=2).split(X, y)]
    [4, 4]
    """

    _rules: ClassVar = {
        "estimator": rules.having("fit", "predict_proba"),
        "n_splits": rules.integer(2),
    }

    def __init__(self, estimator: Estimator, *, n_splits: int = 5, pos_label: Label = None) -> None:
        self.estimator = estimator
        self.n_splits = n_splits
        self.pos_label = pos_label

    def split(self, X: Table, y: PerRow, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's training and test rows, as host arrays."""
        rules.check_parameters(self)
        if groups is not None:
            message = "InstanceHardnessCV ignores groups. Use StratifiedGroupKFold to respect them."
            warnings.warn(message, UserWarning, stacklevel=2)
        container = open_container(X)
        labels = read_labels(y, len(container))
        classes, codes = labels.classes.tolist(), to_host(labels.codes)
        if len(classes) != 2:
            raise ValueError(
                f"InstanceHardnessCV needs two classes, not {len(classes)}. Use StratifiedKFold."
            )
        if self.pos_label is not None and self.pos_label not in classes:
            raise ValueError(f"pos_label={self.pos_label!r} is not a label. Use one of {classes}.")
        if min(labels.counts()) < 2:
            raise ValueError("A class has one row, whose hardness cannot be measured. Add rows.")
        positive = 1 if self.pos_label is None else classes.index(self.pos_label)
        taught = codes if needs_codes(self.estimator) else np.asarray(classes)[codes]
        probability = np.empty(len(codes))
        for train, test in StratifiedKFold(self.n_splits).split(codes, codes):
            model = clone_for(self.estimator, labels.classes)
            fit_learner(model, rows_of(X, train), taught[train], None)
            table = model.predict_proba(placed_for(model, rows_of(X, test)))
            probability[test] = to_host(as_array(table))[:, positive]
        folds = np.empty(len(codes), np.int64)
        folds[np.lexsort((probability, codes))] = np.arange(len(codes)) % self.n_splits
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Table = None, y: PerRow = None, groups: Any = None) -> int:
        """The number of folds. The arguments are accepted for scikit-learn's sake, and not read."""
        return self.n_splits
