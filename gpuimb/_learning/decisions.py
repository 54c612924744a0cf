"""From the scores of held-out rows to true probabilities, and from those to a rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, Label, Table
from gpuimb._interop.estimators import ranking_method
from gpuimb._interop.placement import host_array, placed_for
from gpuimb._learning.calibration import Calibration, fit_calibration
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.folds import Fold
from gpuimb._learning.goals import best_rule
from gpuimb._learning.thresholds import HeldOut

N_FOLDS = 3


def raw_scores(model: Estimator, X: Table) -> Array:
    """A model's uncalibrated score for the second of two classes, on the host."""
    if len(model.classes_) != 2:
        raise ValueError("The rows that a model learnt from were left with only one class.")
    scores = host_array(getattr(model, str(ranking_method(model)))(placed_for(model, X)))
    return scores.reshape(len(scores), -1)[:, -1]


def scored_out_of_fold(
    data: Dataset, folds: list[Fold], scores_of: Callable[[Dataset, Dataset], Array]
) -> tuple[Array, Array]:
    """The held-out rows of every fold, and what `scores_of(train, test)` gives them."""
    scores = [scores_of(data.part(train), data.part(test)) for train, test in folds]
    return np.concatenate([test for _, test in folds]), np.concatenate(scores)


def _held_out(data: Dataset, rows: Array, scores: Array, y: Array, positive: Label) -> HeldOut:
    weights, groups, costs = (
        None if v is None else v[rows] for v in (data.weights, data.groups, data.costs)
    )
    params = {name: host_array(values)[rows] for name, values in data.params.items()}
    return HeldOut(scores, y == positive, y, weights, groups, costs, params)


class Decision(NamedTuple):
    calibration: Calibration  # of the second class
    threshold: float | None  # on the positive class's probability; None is by expected cost


def learn_decision(
    data: Dataset, rows: Array, scores: Array, model: Estimator, goal: Any, positive: Label
) -> Decision:
    """Learn the calibration and the rule from raw `scores` that such models gave held-
    out `rows`.
    """
    y, second = data.y[rows], np.unique(data.y)[1]
    if len(np.unique(y)) < 2:
        raise ValueError("The held-out rows are all of one class. Add rows, or use other folds.")
    calibration = fit_calibration(
        scores,
        y == second,
        None if data.weights is None else data.weights[rows],
        are_probabilities=ranking_method(model) == "predict_proba",
    )
    probabilities = calibration.table(scores)[:, int(positive == second)]
    return Decision(calibration, best_rule(goal, _held_out(data, rows, probabilities, y, positive)))


def label_thresholds(data: Dataset, rows: Array, scores: Array, goal: Any) -> list[float]:
    """The best threshold for each label of a label matrix, from a column of scores for each."""
    columns = zip(scores.T, data.y[rows].T, strict=True)
    return [best_rule(goal, _held_out(data, rows, *column, 1)) for column in columns]  # type: ignore[misc]


def with_both_outcomes(folds: list[Fold], flags: Array) -> list[Fold]:
    """The folds whose training rows hold both outcomes, and so have something to learn from."""
    if not (usable := [(a, b) for a, b in folds if flags[a].any() > flags[a].all()]):
        raise ValueError(
            "The training rows of every fold are all of one class, as when its rows are all late "
            "or in one group. Add rows of that class, or use fewer folds."
        )
    return usable
