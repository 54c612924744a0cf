"""Fit scikit-learn's AdaBoost of stumps from one sort, where it would sort in every round.

The result is the model that its own `fit` gives. The weights are updated on the host by the same
arithmetic, and a round that rounding or its random order of columns would decide is left to it.
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_random_state

from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._core.types import Estimator, Table
from gpuimb._core.warn import warn
from gpuimb._interop.answers import as_trees_read, device_of_rows, is_boosted_trees
from gpuimb._interop.fitting import fit_learner
from gpuimb._interop.placement import rows_of
from gpuimb._learning.coded import able_to_learn
from gpuimb.backend.choice import backend_on, choose_device
from gpuimb.backend.stumps import Cut, SortedColumns

_EPSILON = float(np.finfo(np.float64).eps)
_LEAST_GAP = 2e-7  # scikit-learn takes values within 1e-7, added in float32, to be equal


def fit_member(learner: Estimator, X: Table, codes: Array, weights: Array | None) -> Any:
    """Fit any seeded learner, and give what answers for it: a draw may have missed a class."""
    if not _is_boosted_stumps(learner) or hasattr(X, "indptr"):
        return fit_learner(able_to_learn(learner, codes), X, codes, weights)
    weights = np.ones(len(codes)) if weights is None else weights
    if len(np.unique(codes[weights > 0])) < 2:
        return fit_learner(learner, X, codes, weights)
    classes, places = np.unique(codes, return_inverse=True)
    _fit_to_a_toy(learner, classes, X.shape[1])
    with on_device(device_of_rows(X)):
        X = as_trees_read(X)
    backend = backend_on(choose_device(device_of_rows(X))[0])
    with on_device(backend.device):
        rows = np.flatnonzero(weights)  # a tree leaves out the rows that weigh nothing
        weighed = X if len(rows) == len(codes) else rows_of(X, rows)
        columns = SortedColumns(backend, weighed, places[rows])
        _boost(learner, _Stumps(learner[0], columns, X, places, rows), weights / weights.sum())
    return learner


def _is_boosted_stumps(learner: Estimator) -> bool:
    if not is_boosted_trees(learner) or learner.estimator is None:
        return is_boosted_trees(learner)
    given = learner.estimator.get_params()
    usual = DecisionTreeClassifier(max_depth=1, random_state=given["random_state"]).get_params()
    return type(learner.estimator) is DecisionTreeClassifier and all(
        np.array_equal(given[name], value) for name, value in usual.items()
    )


def _fit_to_a_toy(booster: Any, classes: Array, n_columns: int) -> None:
    """Fit a booster to toy rows, which checks its parameters and leaves objects to fill in."""
    places = np.arange(len(classes)).repeat(2)
    X = np.zeros((len(places), n_columns), np.float32)
    X[:, 0] = places
    booster.fit(X, classes[places], sample_weight=(places < 2) * 1.0)


class _Stumps:
    """Fits one stump after another to the same rows."""

    def __init__(
        self, pattern: Any, columns: SortedColumns, X: Array, places: Array, rows: Array
    ) -> None:
        self.pattern, self.columns, self.X = pattern, columns, X
        self.places, self.rows, self.weighed_places = places, rows, places[rows]
        self.rounding = 4 * len(rows) * _EPSILON  # of a running sum of weights that total 1

    @cached_property
    def host_X(self) -> Array:
        return to_host(self.X)

    def fitted(self, weights: Array, seed: int) -> tuple[Any, Array]:
        """A stump, and which rows it gets wrong."""
        weighed, n_classes = weights[self.rows], len(self.pattern.classes_)
        cut = self.columns.best_cut(weighed)
        if cut and cut.lead > self.rounding and _LEAST_GAP < cut.above - cut.below < np.inf:
            side = np.ones(len(weighed), np.int64)
            side[cut.left_rows] = 0
            cells = side * n_classes + self.weighed_places
            sums = np.bincount(cells, weighed, 2 * n_classes).reshape(2, n_classes)
            ranked = np.sort(sums, axis=1)
            if (ranked[:, -1] - ranked[:, -2]).min() > self.rounding:
                wrong = np.zeros(len(weights), bool)
                wrong[self.rows] = sums.argmax(axis=1)[side] != self.weighed_places
                return self._built(cut, sums, seed), wrong
        labels = self.pattern.classes_[self.places]
        stump = clone(self.pattern).set_params(random_state=seed).fit(self.host_X, labels, weights)
        return stump, stump.predict(self.host_X) != labels

    def _built(self, cut: Cut, sums: Array, seed: int) -> Any:
        """A scikit-learn stump, made from the state that a tree pickles: the only way to set its
        nodes.
        """
        kind, arguments, state = self.pattern.tree_.__reduce__()
        sums = np.vstack([sums.sum(axis=0), sums])
        shares = sums / sums.sum(axis=1, keepdims=True)
        n_rows, n_left, nodes = len(self.rows), len(cut.left_rows), state["nodes"].copy()
        nodes["feature"][0], nodes["threshold"][0] = cut.column, cut.below / 2 + cut.above / 2
        nodes["missing_go_to_left"] = n_left > n_rows - n_left, 0, 0
        nodes["impurity"] = 1 - (shares**2).sum(axis=1)
        nodes["n_node_samples"] = n_rows, n_left, n_rows - n_left
        nodes["weighted_n_node_samples"] = sums.sum(axis=1)
        stump = copy(self.pattern)
        stump.random_state, stump.tree_ = seed, kind(*arguments)
        stump.tree_.__setstate__(state | {"nodes": nodes, "values": shares[:, None].copy()})
        return stump


def _boost(booster: Any, stumps: _Stumps, weights: Array) -> None:
    """Boost stumps by SAMME (Zhu et al., 2009)."""
    rng, n_classes = check_random_state(booster.random_state), booster.n_classes_
    booster.estimators_, ignored = [], weights == 0
    votes = booster.estimator_weights_ = np.zeros(booster.n_estimators)
    errors = booster.estimator_errors_ = np.ones(booster.n_estimators)
    for stage in range(booster.n_estimators):
        weights = np.maximum(weights, _EPSILON)
        weights[ignored] = 0.0
        stump, wrong = stumps.fitted(weights, rng.randint(2**31 - 1))
        error = (wrong * weights).sum() / weights.sum()
        if error >= 1 - 1 / n_classes:
            if not stage:
                raise ValueError(
                    "The first stump is no better than chance, so there is nothing to boost. "
                    "Use a stronger estimator, such as a deeper tree."
                )
            return
        booster.estimators_.append(stump)
        votes[stage], errors[stage] = 1.0, error
        if error == 0:
            return
        votes[stage] = booster.learning_rate * (np.log((1 - error) / error) + np.log(n_classes - 1))
        with np.errstate(divide="ignore", over="ignore"):
            weights = np.exp(np.log(weights) + votes[stage] * wrong)
        if not np.isfinite(total := weights.sum()):
            warn(f"AdaBoost's weights overflowed in round {stage + 1}. Lower learning_rate.")
            return
        weights /= total
