"""Sensitivity, specificity and the scores made from them."""

import warnings
from collections.abc import Callable, Collection
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import mean_absolute_error, multilabel_confusion_matrix
from sklearn.utils.multiclass import unique_labels

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Label, PerRow
from gpuimb._interop.placement import host_array, on_host
from gpuimb.metrics._inputs import read_predictions

_AVERAGE = rules.one_of("binary", "micro", "macro", "weighted") | rules.NONE
_LABELS = rules.SEQUENCE | rules.NONE


def _rate(hits: Array, cases: Array, name: str, lacking: str, warn: bool) -> Array:
    if warn and not cases.all():
        warnings.warn(
            f"{name} is undefined, and counted as 0, for a label with no true {lacking}. Choose "
            "the labels to score with `labels`.",
            UndefinedMetricWarning,
            stacklevel=3,
        )
    return hits / np.where(cases == 0, 1, cases)


def _labels_scored(present: Array, labels: Any, pos_label: Label, average: str | None) -> Array:
    if average != "binary":
        if pos_label not in (None, 1):
            warnings.warn(
                f"pos_label={pos_label!r} counts only when average='binary'. To score that class "
                f"alone, pass labels=[{pos_label!r}].",
                UserWarning,
                stacklevel=3,
            )
        return present if labels is None else host_array(labels)
    if len(present) > 2:
        raise ValueError(
            f"average='binary' needs two classes, and there are {len(present)}. Choose 'macro', "
            "'weighted', 'micro' or None."
        )
    if len(present) == 2 and pos_label not in present.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not a label. Use one of {present.tolist()}.")
    return present[[label == pos_label for label in present.tolist()]]


def sensitivity_specificity_support(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    labels: Any = None,
    pos_label: Label = 1,
    average: str | None = None,
    warn_for: Collection[str] = ("sensitivity", "specificity"),
    sample_weight: PerRow = None,
) -> tuple[Any, Any, Any]:
    """Each class's true positive rate, true negative rate and size, against all other classes.

    Parameters
    ----------
    y_true : array
        Each row's true label.
    y_pred : array
        Each row's predicted label.
    labels : list or None
        The classes to score, in order, unless `average` is "binary". None is all that occur.
    pos_label : label
        The class that `average="binary"` scores.
    average : "binary", "micro", "macro", "weighted" or None
        How the classes, each scored against the rest, become one figure. "binary" scores only
        `pos_label`. "macro" is the plain mean over the classes, and "weighted" weighs each by its
        size. "micro" adds up their counts before dividing. None gives an array, by class.
    warn_for : collection of str
        Which of "sensitivity" and "specificity" warn when they are undefined, and so counted as 0.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    Returns
    -------
    sensitivity : float or ndarray
        The share of a class's rows that were given its label.
    specificity : float or ndarray
        The share of the other rows that were not.
    support : ndarray or None
        Each class's size, if `average` is None.

    >>> sensitivity_specificity_support([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0])
    (array([0.75, 0.5 ]), array([0.5 , 0.75]), array([4, 2]))
    """
    checks = {"average": _AVERAGE, "labels": _LABELS, "warn_for": rules.SEQUENCE}
    rules.check_values("sensitivity_specificity_support", checks, locals())
    y_true, y_pred, weights = read_predictions(y_true, y_pred, sample_weight)
    scored = _labels_scored(unique_labels(y_true, y_pred), labels, pos_label, average)
    if average == "binary" and not len(scored):
        return 0.0, 0.0, 0
    tables = multilabel_confusion_matrix(y_true, y_pred, labels=scored, sample_weight=weights)
    if average == "micro":
        tables = tables.sum(axis=0, keepdims=True)
    (tn, fp), (fn, tp) = tables.transpose(1, 2, 0)
    support = tp + fn
    sensitivity = _rate(tp, support, "Sensitivity", "rows", "sensitivity" in warn_for)
    specificity = _rate(tn, tn + fp, "Specificity", "negatives", "specificity" in warn_for)
    if average is None:
        return sensitivity, specificity, support
    shares = support if average == "weighted" else None
    if shares is not None and not shares.any():
        return 0.0, 0.0, None
    means = [float(np.average(rate, weights=shares)) for rate in (sensitivity, specificity)]
    return means[0], means[1], None


def sensitivity_score(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    labels: Any = None,
    pos_label: Label = 1,
    average: str | None = "binary",
    sample_weight: PerRow = None,
) -> Any:
    """The share of a class's rows that were given its label: the true positive rate, or recall.

    Parameters
    ----------
    y_true : array
        Each row's true label.
    y_pred : array
        Each row's predicted label.
    labels : list or None
        The classes to score, in order, unless `average` is "binary". None is all that occur.
    pos_label : label
        The class that `average="binary"` scores.
    average : "binary", "micro", "macro", "weighted" or None
        How the classes, each scored against the rest, become one figure. "binary" scores only
        `pos_label`. "macro" is the plain mean over the classes, and "weighted" weighs each by its
        size. "micro" adds up their counts before dividing. None gives an array, by class.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> sensitivity_score([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0])
    0.5
    """
    return sensitivity_specificity_support(**locals(), warn_for=["sensitivity"])[0]


def specificity_score(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    labels: Any = None,
    pos_label: Label = 1,
    average: str | None = "binary",
    sample_weight: PerRow = None,
) -> Any:
    """The share of the rows outside a class that were not given its label: the true negative rate.

    Parameters
    ----------
    y_true : array
        Each row's true label.
    y_pred : array
        Each row's predicted label.
    labels : list or None
        The classes to score, in order, unless `average` is "binary". None is all that occur.
    pos_label : label
        The class that `average="binary"` scores.
    average : "binary", "micro", "macro", "weighted" or None
        How the classes, each scored against the rest, become one figure. "binary" scores only
        `pos_label`. "macro" is the plain mean over the classes, and "weighted" weighs each by its
        size. "micro" adds up their counts before dividing. None gives an array, by class.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> specificity_score([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0])
    0.75
    """
    return sensitivity_specificity_support(**locals(), warn_for=["specificity"])[1]


def geometric_mean_score(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    labels: Any = None,
    pos_label: Label = 1,
    average: str | None = "multiclass",
    sample_weight: PerRow = None,
    correction: float = 0.0,
) -> Any:
    """The G-mean: the geometric mean of every class's sensitivity.

    Parameters
    ----------
    y_true : array
        Each row's true label.
    y_pred : array
        Each row's predicted label.
    labels : list or None
        The classes to score, in order, unless `average` is "binary". None is all that occur.
    pos_label : label
        The class that `average="binary"` scores.
    average : "multiclass", "binary", "micro", "macro", "weighted" or None
        "multiclass" is the n-th root of the product of n classes' sensitivities, so one class that
        is never found makes it 0. The rest are the square root of sensitivity times specificity,
        each averaged first: "binary" takes only `pos_label`'s, "macro" the plain mean over the
        classes, "weighted" the mean by their sizes, and "micro" their summed counts. None gives an
        array, by class.
    sample_weight : array or None
        How much each row counts. None counts them alike.
    correction : float
        With "multiclass", what stands in for a sensitivity of 0, which would zero the score.

    >>> round(geometric_mean_score([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0]), 3)
    0.612
    """
    checks = {"average": _AVERAGE | rules.one_of("multiclass"), "correction": rules.number(0)}
    rules.check_values("geometric_mean_score", checks, locals())
    shared = {"labels": labels, "sample_weight": sample_weight}
    if average != "multiclass":
        sensitivity, specificity, _ = sensitivity_specificity_support(
            y_true, y_pred, pos_label=pos_label, average=average, warn_for=["specificity"], **shared
        )
        return (sensitivity * specificity) ** 0.5
    recalls = sensitivity_score(y_true, y_pred, average=None, **shared)
    recalls = np.where(recalls == 0, correction, recalls)
    return float(np.exp(np.log(recalls).mean())) if recalls.all() else 0.0


def make_index_balanced_accuracy(
    *, alpha: float = 0.1, squared: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that scales a score by 1 + alpha (sensitivity - specificity).

    After García, Mollineda and Sánchez, 2009. The score must take `y_true` and `y_pred`.

    Parameters
    ----------
    alpha : float
        How much to favour finding the positives over leaving the negatives alone. 0 favours
        neither.
    squared : bool
        Whether the score is squared before it is scaled.

    >>> balanced = make_index_balanced_accuracy(alpha=0.5)(geometric_mean_score)
    >>> round(balanced([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0], average="binary"), 3)
    0.328
    """
    checks = {"alpha": rules.number(), "squared": rules.BOOLEAN}
    rules.check_values("make_index_balanced_accuracy", checks, locals())

    def decorate(score: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(score)
        def balanced(*arguments: Any, **keywords: Any) -> Any:
            if not {"y_true", "y_pred"} <= signature(score).parameters.keys():
                raise AttributeError(
                    f"{score.__name__} does not take y_true and y_pred. The index of balanced "
                    "accuracy needs a score of predicted labels."
                )
            call = signature(score).bind(*arguments, **keywords)
            call.apply_defaults()
            for name in {"y_true", "y_pred", "sample_weight", "labels"} & call.arguments.keys():
                call.arguments[name] = on_host(call.arguments[name])
            value = score(*call.args, **call.kwargs)
            known = signature(sensitivity_specificity_support).parameters
            shared = {name: given for name, given in call.arguments.items() if name in known}
            if shared.get("average") == "multiclass":
                shared["average"] = "macro"
            elif score.__name__ in ("accuracy_score", "jaccard_score"):
                shared["average"] = "binary"
            sensitivity, specificity, _ = sensitivity_specificity_support(**shared)
            return (1 + alpha * (sensitivity - specificity)) * (value**2 if squared else value)

        return balanced

    return decorate


def macro_averaged_mean_absolute_error(
    y_true: PerRow, y_pred: PerRow, *, sample_weight: PerRow = None
) -> float:
    """For ordered classes: each true class's mean absolute error, averaged over the classes.

    Parameters
    ----------
    y_true : array
        Each row's true label, as a number.
    y_pred : array
        Each row's predicted label, as a number.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> macro_averaged_mean_absolute_error([1, 1, 1, 3], [1, 1, 1, 2])
    0.5
    """
    y_true, y_pred, weights = read_predictions(y_true, y_pred, sample_weight)
    unique_labels(y_true, y_pred)  # refuses continuous values
    weights = np.ones(len(y_true)) if weights is None else weights
    errors = [
        mean_absolute_error(y_true[rows], y_pred[rows], sample_weight=weights[rows])
        for rows in (y_true == label for label in np.unique(y_true))
    ]
    return float(np.mean(errors))
