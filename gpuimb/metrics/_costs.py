"""Scores in which some rows matter more than others."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._interop.costs import checked_costs, savings
from gpuimb._interop.fitting import checked_weights
from gpuimb._y.positive import of_a_score
from gpuimb._y.quantities import numbers_of
from gpuimb._y.relevance import fitted_relevance, relevance_at
from gpuimb.metrics._inputs import read_predictions


def savings_score(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    false_negative: Any,
    false_positive: Any,
    pos_label: Label = None,
    sample_weight: PerRow = None,
) -> float:
    """The share of the loss that a model's decisions save (Bahnsen et al., 2014).

    The loss without a model is that of calling every row negative, or every row positive if that
    is cheaper. 1 is perfect, 0 is no better than that, and a negative score is worse.

    Parameters
    ----------
    y_true : array
        Each row's true label, of two.
    y_pred : array
        Each row's predicted label.
    false_negative : number or array
        What it costs to miss a positive row, for all rows or for each.
    false_positive : number or array
        What a false alarm costs, for all rows or for each.
    pos_label : label or None
        The positive class. None is 1 or True where those are the labels, and else one that has
        under 40% of the rows.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> amounts = [10, 10, 10, 30, 70]
    >>> savings_score([0, 0, 0, 1, 1], [0, 0, 1, 0, 1], false_negative=amounts, false_positive=45)
    0.25
    """
    y_true, y_pred, weights = read_predictions(y_true, y_pred, sample_weight)
    labels = {*np.unique(y_true).tolist(), *np.unique(y_pred).tolist()}
    if pos_label is None:
        pos_label = of_a_score(sorted(labels), y_true, is_required=len(labels) <= 2)
    if len(labels | {pos_label}) > 2:
        raise ValueError(
            f"savings_score takes two classes, of which pos_label={pos_label!r} is one, and the "
            f"labels are {labels}. Compare them with the positive label first."
        )
    given = {"false_negative": false_negative, "false_positive": false_positive}
    costs = np.stack([checked_costs(cost, len(y_true), name) for name, cost in given.items()], 1)
    return savings(y_true == pos_label, y_pred == pos_label, costs, weights)


def sera(
    y_true: PerRow, y_pred: PerRow, *, relevance: Any = None, sample_weight: PerRow = None
) -> float:
    """The squared error, summed with each row's relevance as its weight (Ribeiro and Moniz, 2020).

    Lower is better. It judges a regressor on the rare values most, and on every relevant one.

    Parameters
    ----------
    y_true : array
        Each row's true value.
    y_pred : array
        Each row's prediction.
    relevance : None, "adjusted", callable, list of (value, relevance) pairs, or array
        How much each value of y matters, from 0 to 1. None goes by the box plot of y_true, and
        "adjusted" by one that allows for skew. To go by the training rows, pass a value for each
        row: `gpuimb.regression.relevance(y_train, at=y_true)`.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> sera([1, 5, 9], [2, 7, 6], relevance=[(1, 0), (9, 1)])
    11.0
    """
    y_true, y_pred = numbers_of(y_true, "y_true"), numbers_of(y_pred, "y_pred")
    if len(y_true) != len(y_pred):
        raise ValueError(f"y_true has {len(y_true):,} rows and y_pred {len(y_pred):,}. Pair them.")
    if np.ndim(relevance) == 1:
        given = numbers_of(relevance, "relevance")
        scores = relevance_at(lambda _: given, y_true)
    else:
        scores = relevance_at(fitted_relevance(relevance, y_true), y_true)
    weights = checked_weights(1.0 if sample_weight is None else sample_weight, len(y_true))
    return float(np.sum(weights * scores * (y_true - y_pred) ** 2))


def _fitted_parts(model: Estimator) -> Iterator[Any]:
    yield model
    inner = (vars(model).get(name) for name in ("sampler_", "estimator_", "best_estimator_"))
    for part in *inner, *(step for _, step in getattr(model, "steps", ())):
        if hasattr(part, "__dict__"):
            yield from _fitted_parts(part)


def neg_sera(estimator: Estimator, X: Table, y: PerRow, sample_weight: PerRow = None) -> float:
    """A scorer for scikit-learn's searches: minus `sera`, by the training rows' relevance.

    That comes from the model's own regression sampler or `WeightedRegressor`. In
    `compare_samplers`, name it as "neg_sera", which works for any model.

    >>> from sklearn.dummy import DummyRegressor
    >>> from gpuimb.compose import WeightedRegressor
    >>> model = WeightedRegressor(DummyRegressor()).fit([[0]] * 6, [2, 2, 2, 2, 2, 50])
    >>> round(neg_sera(model, [[0], [0]], [2, 50]))
    -400
    """
    for part in _fitted_parts(estimator):
        if (curve := vars(part).get("relevance_")) is not None:
            return -sera(y, estimator.predict(X), relevance=curve, sample_weight=sample_weight)
    raise ValueError(
        f"This {type(estimator).__name__} holds no regression sampler, so its training rows' "
        "relevance is unknown. Use make_scorer(sera, greater_is_better=False, relevance=...)."
    )
