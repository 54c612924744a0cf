"""Distances between rows of categories."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuimb._core import rules
from gpuimb._core.arrays import Array, move, namespace_on, on_device, to_host
from gpuimb._core.types import PerRow, Table
from gpuimb._interop.placement import on_host, place_of
from gpuimb._y.classes import read_labels
from gpuimb.containers import answer_for

__all__ = ["ValueDifferenceMetric"]


class ValueDifferenceMetric(BaseEstimator):  # type: ignore[misc]
    """Two categories are close when they predict the classes alike (Stanfill and Waltz, 1986).

    In one column, the distance between two categories is the k-norm of the difference between
    their class probabilities. Between rows it is the sum of those distances, each to the power r.
    X holds category codes from 0, as `OrdinalEncoder` gives.

    Parameters
    ----------
    n_categories : "auto" or list of int
        The number of categories in each column. "auto" is its largest code plus 1.
    k : int
        The norm between two categories' class probabilities: 1 sums the absolute differences, and 2
        is Euclidean.
    r : int
        The power that each column's distance is raised to before they are summed.

    Attributes
    ----------
    n_categories_ : ndarray
        The number of categories in each column.
    proba_per_class_ : list of ndarray
        For each column, a table of each category's share of rows in each class. A category that
        never occurred has zeros.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        The columns' names. Set when X is a frame whose column names are all text.

    >>> metric = ValueDifferenceMetric().fit([[0], [0], [1], [2]], [0, 1, 0, 1])
    >>> metric.pairwise([[1]], [[0], [1], [2]])
    array([[1., 0., 4.]])
    """

    _rules: ClassVar = {
        "n_categories": rules.one_of("auto") | rules.SEQUENCE,
        "k": rules.integer(),
        "r": rules.integer(),
    }

    def __init__(self, *, n_categories: Any = "auto", k: int = 1, r: int = 2) -> None:
        self.n_categories = n_categories
        self.k = k
        self.r = r

    def fit(self, X: Table, y: PerRow) -> Self:
        """Count the classes in each category."""
        rules.check_parameters(self)
        codes = self._codes(X, reset=True)
        labels = read_labels(y, len(codes))
        sizes = codes.max(axis=0) + 1
        self.n_categories_ = (
            sizes if isinstance(self.n_categories, str) else np.array(self.n_categories)
        )
        if self.n_categories_.shape != sizes.shape:
            raise ValueError(
                f"n_categories has {len(self.n_categories_)} entries, but X has {len(sizes)} "
                "columns. Give one for each column."
            )
        self._check_known(codes)
        classes, n_classes = to_host(labels.codes), len(labels.classes)
        self.proba_per_class_ = []
        for column, size in zip(codes.T, self.n_categories_, strict=True):
            cells = column * n_classes + classes
            counts = np.bincount(cells, minlength=size * n_classes).reshape(size, n_classes)
            self.proba_per_class_.append(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        return self

    def pairwise(self, X: Table, Y: Any = None) -> Array:
        """The distance from each row of X to each row of Y, or of X. It is built on X's device."""
        check_is_fitted(self)
        device, first = place_of(X), self._check_known(self._codes(X, reset=False))
        second = first if Y is None else self._check_known(self._codes(Y, reset=False))
        with on_device(device):
            distances = namespace_on(device).zeros((len(first), len(second)))
            for column, table in enumerate(self.proba_per_class_):
                (left, rows), (right, others) = (
                    np.unique(codes[:, column], return_inverse=True) for codes in (first, second)
                )
                between = np.linalg.norm(table[left, None] - table[right], self.k, axis=2) ** self.r
                distances += move(between, device)[move(rows, device)][:, move(others, device)]
        return answer_for(X, distances)

    def _codes(self, X: Table, *, reset: bool) -> Array:
        values = validate_data(self, on_host(X), reset=reset, ensure_non_negative=True)
        return values.astype(np.int64)

    def _check_known(self, codes: Array) -> Array:
        for column in np.flatnonzero(codes.max(axis=0) >= self.n_categories_):
            raise ValueError(
                f"Column {column} has the code {codes[:, column].max()}, beyond its "
                f"{self.n_categories_[column]} categories. Fit with a larger n_categories."
            )
        return codes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags
