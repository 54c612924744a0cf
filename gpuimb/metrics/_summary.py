"""The usual scores of an imbalanced classifier, all at once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.utils.multiclass import unique_labels

from gpuimb._core.arrays import Array
from gpuimb._core.text import aligned
from gpuimb._core.types import Label, PerRow
from gpuimb._interop.placement import host_array
from gpuimb._y.base import OF_LABELS, OF_SCORES
from gpuimb._y.label_sets import label_scores
from gpuimb._y.positive import of_a_score
from gpuimb.metrics._inputs import read_label_matrices, read_predictions


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationSummary:
    """What `classification_summary` returns. Print it for a table.

    With more than two classes, precision, recall, F-measure and the ranking scores are means over
    the classes, each scored against the rest. For a label matrix, every score is a mean over the
    labels.

    Attributes
    ----------
    labels : ndarray
        The classes, sorted.
    pos_label : label or None
        The positive class. None for more than two classes.
    confusion_matrix : ndarray
        Counts, with a row for each true label and a column for each predicted one. For a label
        matrix, one such table for each label.
    accuracy : float
        The share of rows that got the right label.
    precision : float
        The share of the rows called positive that are positive.
    recall : float
        The share of the positive rows that were called positive.
    f_measure : float
        F1, the harmonic mean of precision and recall.
    g_mean : float
        The geometric mean of every class's recall.
    mcc : float
        Matthews' correlation between true and predicted labels: 1 is perfect, and 0 is chance.
    roc_auc : float
        The chance that a positive row scores above a negative one. NaN without scores, or when
        y_true has only one class.
    average_precision : float
        The precision at each positive row's score, averaged. NaN when `roc_auc` is.
    by_label : dict or None
        For a label matrix, each label's own summary.
    """

    labels: Array
    pos_label: Label
    confusion_matrix: Array
    accuracy: float
    precision: float
    recall: float
    f_measure: float
    g_mean: float
    mcc: float
    roc_auc: float
    average_precision: float
    by_label: dict[Any, "ClassificationSummary"] | None = None

    def _label_by_label(self, by_label: dict[Any, "ClassificationSummary"]) -> str:
        shown = [name for name in OF_LABELS + OF_SCORES if not np.isnan(getattr(self, name))]

        def line(label: Any, summary: "ClassificationSummary") -> list[str]:
            size = summary.confusion_matrix[..., 1, :].sum()
            return [
                str(label),
                *(f"{getattr(summary, name):.4f}" for name in shown),
                f"{size:.10g}",
            ]

        lines = [line(*pair) for pair in by_label.items()]
        return aligned([["", *shown, "rows"], *lines, [], line("mean over labels", self)])

    def __repr__(self) -> str:
        if self.by_label is not None:
            return self._label_by_label(self.by_label)
        names = [str(label) for label in self.labels]
        counts = [
            [name, *(f"{count:.10g}" for count in row)]
            for name, row in zip(names, self.confusion_matrix, strict=True)
        ]
        scores = [(name, getattr(self, name)) for name in OF_LABELS + OF_SCORES]
        lines = [[name, f"{value:.4f}"] for name, value in scores if not np.isnan(value)]
        scope = "mean over classes" if self.pos_label is None else f"positive: {self.pos_label}"
        matrix = aligned([["true \\ predicted", *names], *counts])
        return f"{matrix}\n\n{aligned(lines)}\n({scope})"


def _positive(labels: list[Any], y_true: Array, pos_label: Label) -> Any:
    if len(labels) > 2:
        if pos_label is not None:
            raise ValueError(
                f"pos_label needs two classes, and there are {len(labels)}. Leave it out, or "
                "compare y_true and y_pred with that label first."
            )
        return None
    if pos_label is not None and pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not a label. Use one of {labels}.")
    return of_a_score(labels, y_true) if pos_label is None else pos_label


def _check_direction(y_score: PerRow, is_called: Array, positive: Label) -> None:
    scores = host_array(y_score)
    can_tell = scores.shape == is_called.shape and is_called.any() > is_called.all()
    if can_tell and metrics.roc_auc_score(is_called, scores) < 0.1:
        raise ValueError(
            f"y_score is lowest where y_pred is {positive!r}, the positive class, so it is the "
            "other class's. Pass the whole table from predict_proba, or give pos_label."
        )


def _ranking_scores(
    y_true: Array, y_score: PerRow, labels: list[Any], scored: list[Any], weights: Array | None
) -> tuple[float, float]:
    if y_score is None:
        return np.nan, np.nan
    table = host_array(y_score)
    is_column = table.shape == (len(y_true),) and len(labels) <= 2
    if len(np.unique(y_true)) < 2:
        return np.nan, np.nan
    if not is_column and table.shape != (len(y_true), len(labels)):
        raise ValueError(
            f"y_score has shape {table.shape}, for {len(y_true):,} rows and the labels {labels}. "
            "Give a column for each label or, with two classes, the positive class's alone."
        )
    pairs = [
        (y_true == label, table if is_column else table[:, labels.index(label)]) for label in scored
    ]

    def mean(score: Any) -> float:
        return float(np.mean([score(*p, sample_weight=weights) for p in pairs if p[0].any()]))

    return mean(metrics.roc_auc_score), mean(metrics.average_precision_score)


def _of_label_matrices(
    names: Array, true: Array, predicted: Array, y_score: PerRow, weights: Any
) -> ClassificationSummary:
    scores = None if y_score is None else label_scores(y_score)
    if scores is not None and scores.shape != true.shape:
        raise ValueError(f"y_score has shape {scores.shape}. Give it y_true's, {true.shape}.")
    given = {"labels": [0, 1], "pos_label": 1, "sample_weight": weights}
    columns = zip(
        true.T, predicted.T, [None] * len(names) if scores is None else scores.T, strict=True
    )
    parts = [classification_summary(*column, **given) for column in columns]
    table = np.ma.masked_invalid(
        [[getattr(p, name) for name in OF_LABELS + OF_SCORES] for p in parts]
    )
    matrices = np.stack([part.confusion_matrix for part in parts])
    figures: Any = table.mean(axis=0).filled(np.nan).tolist()
    means = ClassificationSummary(names, None, matrices, *figures)
    return replace(means, by_label=dict(zip(names.tolist(), parts, strict=True)))


def classification_summary(
    y_true: PerRow,
    y_pred: PerRow,
    y_score: PerRow = None,
    *,
    labels: Any = None,
    pos_label: Label = None,
    sample_weight: PerRow = None,
) -> ClassificationSummary:
    """The confusion matrix and eight scores, from accuracy to average precision.

    With two classes, precision, recall, F-measure and the ranking scores are the positive
    class's. With more, each class is scored against the rest and the scores are averaged. Given
    matrices of 0 and 1, each label is scored on its own. A precision or recall with nothing to
    divide by is 0.

    Parameters
    ----------
    y_true : array
        Each row's true label, or its row of a label matrix.
    y_pred : array
        The same, as predicted.
    y_score : array or None
        From `predict_proba` or `decision_function`: a column for each label, in sorted order, or
        one value a row for the positive class. The two ranking scores need it.
    labels : list or None
        Every class, such as a model's `classes_`, in case y_true and y_pred lack one.
    pos_label : label or None
        With two classes, the positive one. None is 1 or True where those are the labels, and else
        the rarer.
    sample_weight : array or None
        How much each row counts. None counts them alike.

    >>> summary = classification_summary([0, 0, 0, 1], [0, 0, 1, 1], [0.1, 0.2, 0.6, 0.9])
    >>> summary.confusion_matrix.tolist(), summary.precision, summary.roc_auc
    ([[2, 1], [0, 1]], 0.5, 1.0)
    """
    if matrices := read_label_matrices(y_true, y_pred):
        if labels is not None or pos_label is not None:
            raise ValueError("labels and pos_label are for one class a row. Leave them out.")
        return _of_label_matrices(*matrices, y_score, sample_weight)
    y_true, y_pred, weights = read_predictions(y_true, y_pred, sample_weight)
    classes = unique_labels(y_true, y_pred, *([] if labels is None else [host_array(labels)]))
    positive = _positive(classes.tolist(), y_true, pos_label)
    if positive is not None and y_score is not None:
        _check_direction(y_score, y_pred == positive, positive)
    scored = classes.tolist() if positive is None else [positive]
    # Counted here, because scikit-learn's confusion_matrix warns when there is a single class.
    true, predicted = np.searchsorted(classes, y_true), np.searchsorted(classes, y_pred)
    n = len(classes)
    matrix = np.bincount(true * n + predicted, weights, n * n).reshape(n, n)
    precision, recall, f_measure, _ = metrics.precision_recall_fscore_support(
        y_true, y_pred, labels=scored, average="macro", sample_weight=weights, zero_division=0
    )
    sizes = matrix.sum(axis=1)
    recalls = matrix.diagonal()[sizes > 0] / sizes[sizes > 0]
    varied = len(np.union1d(true, predicted)) > 1
    return ClassificationSummary(
        classes,
        positive,
        matrix,
        float(matrix.trace() / matrix.sum()),
        float(precision),
        float(recall),
        float(f_measure),
        float(np.prod(recalls ** (1 / len(recalls)))),
        float(metrics.matthews_corrcoef(true, predicted, sample_weight=weights)) if varied else 0.0,
        *_ranking_scores(y_true, y_score, classes.tolist(), scored, weights),
    )
