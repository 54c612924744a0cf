"""Which sampler should I use, if any?"""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from gpuimb._core import rules
from gpuimb._core.arrays import Array, namespace_on, on_device, to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._interop.fitting import checked_weights, fit_learner, weight_keyword
from gpuimb._interop.placement import host_array, on_host, place_of, placed_for, rows_of
from gpuimb._interop.samplers import chained_samplers, resample
from gpuimb.containers import open_container
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._scoring import read_scoring, scores_of

_BASELINE = "no resampling"
_RULES = {
    "samplers": rules.instance(list, tuple, Mapping) | rules.having("fit_resample"),
    "estimator": rules.having("fit", "predict"),
    "scoring": rules.instance(str, list, tuple, Mapping) | rules.CALLABLE | rules.NONE,
}


class _Rows(NamedTuple):
    X: Any
    y: Array
    weights: Array | None

    def at(self, rows: Array) -> "_Rows":
        weights = None if self.weights is None else self.weights[rows]
        return _Rows(rows_of(self.X, rows), self.y[rows], weights)


def _named(samplers: Any) -> dict[str, Any]:
    if isinstance(samplers, Mapping):
        named = {str(name): sampler for name, sampler in samplers.items()}
    else:
        samplers = samplers if isinstance(samplers, list | tuple) else [samplers]
        kinds, seen, named = [type(s).__name__ for s in samplers], Counter[str](), {}
        for kind, sampler in zip(kinds, samplers, strict=True):
            seen[kind] += 1
            named[f"{kind}-{seen[kind]}" if kinds.count(kind) > 1 else kind] = sampler
    for name, sampler in named.items():
        if name == _BASELINE or not hasattr(sampler, "fit_resample"):
            raise ValueError(
                f"samplers has {name!r}: {sampler!r}. Give only objects with fit_resample. The "
                f"baseline, {_BASELINE!r}, is always included."
            )
        if hasattr(sampler, "steps"):
            chained_samplers(sampler)
    return {_BASELINE: None} | named


def _positive(classes: list[Any], sizes: list[int], pos_label: Any) -> Any:
    if len(classes) < 2:
        raise ValueError("y has only one class, so there is nothing to compare. Give two or more.")
    if pos_label is not None and (len(classes) > 2 or pos_label not in classes):
        raise ValueError(
            f"pos_label={pos_label!r} must be one of two classes, but y has {classes}. Omit it."
        )
    if pos_label is None and len(classes) == 2:
        return classes[int(sizes[1] <= sizes[0])]
    return pos_label


def _now(X: Any) -> float:
    """A device finishes its work after the call that asked for it has returned."""
    if (device := place_of(X)) is not None:
        with on_device(device):
            namespace_on(device).cuda.get_current_stream().synchronize()
    return time.perf_counter()


def _fitted(sampler: Any, estimator: Any, train: _Rows) -> tuple[Any, list[float]]:
    """The model, and its resampling time, fitting time and number of rows."""
    X, y, weights = train
    start = middle = _now(X)
    if sampler is not None:
        values = {} if weights is None else {"sample_weight": weights}
        X, y, values = resample(clone(sampler), placed_for(sampler, X), y, values)
        weights, middle = values.get("sample_weight"), _now(X)
    model = fit_learner(clone(estimator), X, host_array(y), weights)
    return model, [middle - start, _now(X) - middle, len(y)]


def compare_samplers(
    samplers: Any,
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> SamplerComparison:
    """Cross-validate an estimator after each sampler, and with no resampling as the baseline.

    All get the same folds, and only training rows are resampled. An error with a sampler is
    recorded for that fold. An error in the baseline is raised, since no sampler caused it.

    Parameters
    ----------
    samplers : list of samplers, or dict from a name to a sampler
        A pipeline of samplers counts as one.
    estimator : classifier
        Give it a seed, or its own randomness adds to the differences.
    cv : int, splitter or list of (train, test) rows
        An int is that many stratified folds, not shuffled.
    scoring : None, name, list of names, scorer, or dict from a name to either
        A name is a score of `gpuimb.metrics.classification_summary`, or else one of
        scikit-learn's scorers. None is f_measure, g_mean and mcc, with roc_auc and
        average_precision if the estimator gives scores.
    pos_label : label or None
        With two classes, the one that the summary's scores are about. None is the rarer.
    groups : array or None
        For the splitter.
    sample_weight : array or None
        Weights follow their rows into the fit, and weigh the test rows too.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.over_sampling import SMOTE
    >>> X, y = make_classification(500, weights=[0.9], class_sep=0.5, random_state=0)
    >>> result = compare_samplers([SMOTE(random_state=0)], LogisticRegression(), X, y)
    >>> result.names, bool(result.difference("g_mean")[1] > 0)
    (('no resampling', 'SMOTE'), True)
    """
    rules.check_values("compare_samplers", _RULES, locals())
    named, scorers = _named(samplers), read_scoring(scoring, estimator)
    container = open_container(X)
    if container.is_distributed:
        raise NotImplementedError(
            "compare_samplers needs its rows in one process, and X is a Dask collection. Compare "
            "on a sample that fits in memory."
        )
    labels = read_labels(y, len(container))
    classes = labels.classes.tolist()
    positive = _positive(classes, labels.counts(), pos_label)
    data = _Rows(
        X,
        np.asarray(classes)[to_host(labels.codes)],
        checked_weights(sample_weight, len(container)),
    )
    if sample_weight is not None:
        weight_keyword(estimator)
    splitter = check_cv(cv, data.y, classifier=True)
    # scikit-learn's splitters read only X's length, and refuse device data.
    rows = X if container.device is None or hasattr(splitter, "estimator") else data.y
    folds = list(splitter.split(rows, data.y, on_host(groups)))
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")

    shape = len(named), len(folds)
    scores = {metric: np.full(shape, np.nan) for metric in scorers}
    costs, failures = np.full((3, *shape), np.nan), {}
    for fold, (train_rows, test_rows) in enumerate(folds):
        train, test = data.at(np.asarray(train_rows)), data.at(np.asarray(test_rows))
        test = test._replace(X=placed_for(estimator, test.X))
        for row, (name, sampler) in enumerate(named.items()):
            try:
                model, cost = _fitted(sampler, estimator, train)
                found = scores_of(model, *test, scorers, positive)
            except Exception as error:
                if sampler is None:
                    raise
                failures[name, fold] = f"{type(error).__name__}: {error}"
                continue
            costs[:, row, fold] = cost
            for metric, value in found.items():
                scores[metric][row, fold] = value
    test_ratio = float(np.mean([len(test) / len(train) for train, test in folds]))
    return SamplerComparison(
        tuple(named), scores, costs[0], costs[1], costs[2], failures, test_ratio
    )
