"""Scores of a ranking at the one point that a budget allows."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Label, PerRow
from gpuimb._interop.placement import host_array
from gpuimb._y.positive import of_a_score
from gpuimb.metrics._inputs import read_predictions


def _read(
    y_true: PerRow, y_score: PerRow, pos_label: Label, weights: Any
) -> tuple[Array, Array, Any]:
    table = host_array(y_score)
    is_table = table.ndim == 2 and table.shape[1] == 2
    y_true, scores, weights = read_predictions(y_true, table[:, 1] if is_table else table, weights)
    if n_missing := int((scores != scores).sum()):
        raise ValueError(f"y_score is NaN in {n_missing:,} rows. Score those rows, or drop them.")
    labels = np.unique(y_true).tolist()
    if len(labels) != 2 or pos_label not in (None, *labels):
        raise ValueError(
            f"y_true must have two classes, with any pos_label among them, and it has {labels}."
        )
    positive = of_a_score(labels, y_true) if pos_label is None else pos_label
    is_positive, is_first = y_true == positive, positive == labels[0]
    # scikit-learn's scorers pass the second class's scores unless they are told otherwise.
    if is_first and pos_label is None and not is_table and roc_auc_score(is_positive, scores) < 0.5:
        raise ValueError(
            f"y_score is lower for {positive!r}, the rarer class, so it seems to be the other's. "
            "Pass the whole table from predict_proba, or give pos_label."
        )
    return is_positive, table[:, 0] if is_table and is_first else scores, weights


def recall_at_fpr(
    y_true: PerRow,
    y_score: PerRow,
    fpr: float = 0.01,
    *,
    pos_label: Label = None,
    sample_weight: PerRow = None,
) -> float:
    """The share of positive rows found by the lowest threshold that keeps to a false-positive rate.

    Parameters
    ----------
    y_true : array
        Each row's true label, of two.
    y_score : array
        The positive class's score for each row, or a column for each label in sorted order.
    fpr : float
        The largest share of the negative rows that may be flagged.
    pos_label : label or None
        The positive class. None is 1 or True where those are the labels, and else the rarer.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> recall_at_fpr([0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.5, 0.8, 0.3, 0.7], 0.25)
    0.5
    """
    rules.check_values("recall_at_fpr", {"fpr": rules.number(0, 1)}, {"fpr": fpr})
    is_positive, scores, weights = _read(y_true, y_score, pos_label, sample_weight)
    rates, recalls, _ = roc_curve(
        is_positive, scores, sample_weight=weights, drop_intermediate=False
    )
    return float(recalls[rates <= fpr + 1e-12].max())


def precision_at_k(
    y_true: PerRow,
    y_score: PerRow,
    k: float = 100,
    *,
    pos_label: Label = None,
    sample_weight: PerRow = None,
) -> float:
    """The share of positive rows among the k that score highest.

    Rows that tie for the last places share them, so the rows' order does not matter.

    Parameters
    ----------
    y_true : array
        Each row's true label, of two.
    y_score : array
        The positive class's score for each row, or a column for each label in sorted order.
    k : int or float
        How many rows are reviewed: a count, or as a float a share of the rows.
    pos_label : label or None
        The positive class. None is 1 or True where those are the labels, and else the rarer.
    sample_weight : array or None
        How many rows each row stands for. None is one.

    >>> precision_at_k([0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.5, 0.8, 0.3, 0.7], 2)
    0.5
    """
    is_positive, scores, weights = _read(y_true, y_score, pos_label, sample_weight)
    each = np.ones(len(scores)) if weights is None else weights
    rule = rules.integer(1, int(each.sum())) | rules.number(0, 1, above=True)
    rules.check_values("precision_at_k", {"k": rule}, {"k": k})
    budget = k if isinstance(k, Integral) else k * each.sum()
    levels = np.unique(-scores.astype(np.float64), return_inverse=True)[1] + 1
    reviewed, found = (np.cumsum(np.bincount(levels, w)) for w in (each, each * is_positive))
    return float(np.interp(budget, reviewed, found) / budget)
