"""Scores as scorers, for a search."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._inputs.pairing import paired
from gpuimb._interop.costs import read_costs
from gpuimb._interop.estimators import last_step
from gpuimb._interop.placement import host_array
from gpuimb._y.positive import of_a_model


def _positive_of(model: Estimator, y: PerRow, is_required: bool) -> Any:
    model = last_step(getattr(model, "best_estimator_", model))
    for name in "pos_label_", "pos_label":
        if (label := getattr(model, name, None)) is not None:
            return label
    labels, true = host_array(model.classes_).tolist(), host_array(y)
    return of_a_model(labels, [int((true == c).sum()) for c in labels], is_required=is_required)


def _score(
    function: Callable[..., float],
    options: dict[str, Any],
    estimator: Estimator,
    X: Table,
    y: PerRow,
    sample_weight: PerRow = None,
    pos_label: Label = None,
) -> float:
    X, y, *_ = paired(X, y)
    known, given = signature(function).parameters, options | {"sample_weight": sample_weight}
    has_costs = "false_negative" in known
    if given.setdefault("pos_label", pos_label) is None:
        given["pos_label"] = _positive_of(estimator, y, has_costs)
    if has_costs:
        costs = read_costs(X, given["false_negative"], given["false_positive"])
        given["false_negative"], given["false_positive"] = costs.T
    if "y_score" not in known:
        return function(y, estimator.predict(X), **given)
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    scores = host_array(getattr(estimator, method)(X))
    return function(y, scores if scores.ndim == 2 else np.c_[-scores, scores], **given)


def scorer_for(score: Callable[..., float], **options: Any) -> Callable[..., float]:
    """A scorer, called as `scorer(model, X, y)`, for `GridSearchCV`, Optuna or `compare_samplers`.

    It is about the model's own positive class. Unlike `make_scorer`, it reads costs from X, so they
    follow their rows into each fold.

    Parameters
    ----------
    score : function
        `recall_at_fpr`, `precision_at_k` or `savings_score`.
    **options : any
        That function's own. A cost is a number, the name of one of X's columns, or a function of X.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.metrics import savings_score
    >>> X, y = [[0], [1], [2], [3], [8], [9]], ["legit"] * 4 + ["fraud"] * 2
    >>> savings = scorer_for(savings_score, false_negative=100, false_positive=5)
    >>> savings(LogisticRegression().fit(X, y), X, y)
    1.0
    """
    signature(score).bind(None, None, **options)
    return partial(_score, score, options)
