"""A table of scores for each class."""

from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support, recall_score
from sklearn.utils.multiclass import unique_labels

from gpuimb._core import rules
from gpuimb._core.text import aligned
from gpuimb._core.types import PerRow
from gpuimb._interop.placement import host_array
from gpuimb.metrics._inputs import read_label_matrices, read_predictions
from gpuimb.metrics._rates import specificity_score

_RULES = {
    "labels": rules.SEQUENCE | rules.NONE,
    "target_names": rules.SEQUENCE | rules.NONE,
    "digits": rules.integer(0),
    "alpha": rules.number(),
    "output_dict": rules.BOOLEAN,
}


def classification_report_imbalanced(
    y_true: PerRow,
    y_pred: PerRow,
    *,
    labels: Any = None,
    target_names: Any = None,
    sample_weight: PerRow = None,
    digits: int = 2,
    alpha: float = 0.1,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Precision, recall, specificity, F1, G-mean, index of balanced accuracy and size, by class.

    The last line averages over the classes, weighted by their sizes. Given matrices of 0 and 1, it
    has a line for each label, and `labels` are column numbers.

    Parameters
    ----------
    y_true : array
        Each row's true label.
    y_pred : array
        Each row's predicted label.
    labels : list or None
        The classes to list, in order. None is all that occur.
    target_names : list of str or None
        What to call each of those classes. None prints the labels.
    sample_weight : array or None
        How much each row counts. None counts them alike.
    digits : int
        The number of decimal places in the text.
    alpha : float
        How much the index of balanced accuracy favours recall over specificity.
    output_dict : bool
        Return a dict of unrounded figures, and not text.
    zero_division : "warn", 0, 1 or nan
        The precision, recall or F1 of a class with nothing to divide by. "warn" is 0 and a warning.

    >>> print(classification_report_imbalanced([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0]))
                  pre   rec   spe    f1   geo   iba  sup
    <BLANKLINE>
    0            0.75  0.75  0.50  0.75  0.61  0.38    4
    1            0.50  0.50  0.75  0.50  0.61  0.37    2
    <BLANKLINE>
    avg / total  0.67  0.67  0.58  0.67  0.61  0.38    6
    """
    rules.check_values("classification_report_imbalanced", _RULES, locals())
    if matrices := read_label_matrices(y_true, y_pred):
        columns, y_true, y_pred = matrices
        weights = None if sample_weight is None else host_array(sample_weight)
    else:
        y_true, y_pred, weights = read_predictions(y_true, y_pred, sample_weight)
    labels = unique_labels(y_true, y_pred) if labels is None else host_array(labels)
    names = list(map(str, columns[labels] if matrices else labels))
    names = names if target_names is None else list(target_names)
    if len(names) != len(labels):
        raise ValueError(
            f"There are {len(labels)} labels but {len(names)} target_names. Give one for each."
        )
    shared = {"labels": labels, "average": None, "sample_weight": weights}
    precision, recall, f1, support = precision_recall_fscore_support(
        y_true, y_pred, zero_division=zero_division, **shared
    )
    if matrices:  # the recall of each label's absence
        specificity = recall_score(1 - y_true, 1 - y_pred, zero_division=0, **shared)
    else:
        specificity = specificity_score(y_true, y_pred, **shared)
    sensitivity = np.where(support == 0, 0.0, recall)  # whatever zero_division is
    g_mean = np.sqrt(sensitivity * specificity)
    balanced = (1 + alpha * (sensitivity - specificity)) * g_mean**2
    scores = {
        "pre": precision,
        "rec": recall,
        "spe": specificity,
        "f1": f1,
        "geo": g_mean,
        "iba": balanced,
    }
    means = {key: float(np.average(values, weights=support)) for key, values in scores.items()}
    by_class = [
        {key: values[row].item() for key, values in (scores | {"sup": support}).items()}
        for row in range(len(names))
    ]
    if output_dict:
        overall = {f"avg_{key}": mean for key, mean in means.items()}
        overall["total_support"] = support.sum().item()
        return dict(zip(names, by_class, strict=True)) | overall

    def line(name: Any, values: dict[str, Any], size: Any) -> list[str]:
        return [str(name), *(f"{values[key]:.{digits}f}" for key in scores), str(size)]

    body = [line(name, row, row["sup"]) for name, row in zip(names, by_class, strict=True)]
    last = line("avg / total", means, support.sum().item())
    return aligned([["", *scores, "sup"], [], *body, [], last]) + "\n"
