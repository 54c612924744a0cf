"""From the scores of held-out rows to true probabilities, and from those to a rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, Label, Table
from gpuimb._interop.estimators import ranking_method
from gpuimb._interop.placement import host_array, placed_for
from gpuimb._learning.calibration import Calibration, fit_calibration, fit_to_probabilities
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.folds import Fold
from gpuimb._learning.goals import best_rule
from gpuimb._learning.scales import probed_rows, rescaled
from gpuimb._learning.thresholds import HeldOut

N_FOLDS = 3
# A comparison's winner may be fitted on other rows, and then its probes are not the same ones.
N_PROBES, N_CARRIED_PROBES = 1000, 4000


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


def probed_among(train: Array, n_rows: int, n_probes: int = N_CARRIED_PROBES) -> Array:
    probes = np.unique(probed_rows(n_rows, n_probes))
    return probes[np.isin(probes, train)]


def by_probe(rows: Array, scores: Array, n_rows: int, n_probes: int = N_CARRIED_PROBES) -> Array:
    """Each probe's score, from those of some probed rows. The others' are NaN."""
    probes = probed_rows(n_rows, n_probes)
    is_seen, spread = np.isin(probes, rows), np.full(n_probes, np.nan)
    spread[is_seen] = scores[rows.searchsorted(probes[is_seen])]
    return spread


def seen_scores(
    model: Estimator, data: Dataset, n_probes: int, train: Array | None = None
) -> Array:
    """Each probe's raw score from a model that was fitted on these rows, or else on all."""
    train = np.arange(len(data)) if train is None else train
    rows = probed_among(train, len(data), n_probes)
    scores = raw_scores(model, data.part(rows).X) if len(rows) else np.empty(0)
    return by_probe(rows, scores, len(data), n_probes)


class FoldScores(NamedTuple):
    rows: Array  # that were held out
    scores: Array  # of those rows
    seen: Array  # of the probed rows


def on_one_scale(folds: list[FoldScores], wanted: Array, model: Estimator) -> tuple[Array, Array]:
    """The held-out rows, and their scores on the scale of a model that gave the probes `wanted`."""
    kind = {"are_probabilities": ranking_method(model) == "predict_proba"}
    scores = [rescaled(fold.scores, fold.seen, wanted, **kind) for fold in folds]
    return np.concatenate([fold.rows for fold in folds]), np.concatenate(scores)


def _held_out(data: Dataset, rows: Array, scores: Array, y: Array, positive: Label) -> HeldOut:
    weights, groups, costs = (
        None if v is None else v[rows] for v in (data.weights, data.groups, data.costs)
    )
    params = {name: host_array(values)[rows] for name, values in data.params.items()}
    return HeldOut(scores, y == positive, y, weights, groups, costs, params)


class Decision(NamedTuple):
    calibration: Calibration  # of the second class
    threshold: float | None  # on the positive class's probability; None is by expected cost
    seen: Array | None = None  # the probes' scores on the calibration's scale, if it is carried
    is_weighted: bool = False

    def carried_to(self, model: Estimator, data: Dataset) -> "Decision":
        """The same decision, for a model that was fitted on these rows."""
        if self.seen is None:
            return self
        own, floors = seen_scores(model, data, len(self.seen)), self.calibration.floors
        if (as_learnt := rescaled(own, own, self.seen, are_probabilities=bool(floors))) is own:
            return self
        targets = self.calibration.table(as_learnt)[:, 1]
        return self._replace(calibration=fit_to_probabilities(own, targets, None, floors))


def learn_decision(
    data: Dataset, rows: Array, scores: Array, model: Estimator, goal: Any, positive: Label
) -> Decision:
    """Learn the calibration and the rule from the raw `scores` of held-out `rows`."""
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
    threshold = best_rule(goal, _held_out(data, rows, probabilities, y, positive))
    return Decision(calibration, threshold, is_weighted=data.weights is not None)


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
