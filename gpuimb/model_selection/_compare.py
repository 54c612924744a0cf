"""Which sampler should I use, if any?"""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from gpuimb._core import rules
from gpuimb._core.arrays import Array, namespace_on, on_device, to_host
from gpuimb._inputs.labels import read_labels
from gpuimb._inputs.pairing import paired
from gpuimb._interop.estimators import parts_of
from gpuimb._interop.fitting import checked_weights, fit_learner, weight_keyword
from gpuimb._interop.parallel import in_parallel
from gpuimb._interop.placement import host_array, place_of, placed_for
from gpuimb._interop.samplers import resample, warn_of_inner_tuning
from gpuimb.base import is_sampler
from gpuimb.containers import is_streamed, open_container
from gpuimb.model_selection._candidates import Candidate, read_candidates
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._folds import Rows, Split, as_rows, split, tuning_splits
from gpuimb.model_selection._scoring import read_scoring, scores_of
from gpuimb.model_selection._threshold import (
    at_threshold,
    best_threshold,
    positive_scores,
    read_tuning,
)

_RULES = {
    "samplers": rules.instance(list, tuple, Mapping) | rules.having("fit_resample"),
    "estimator": rules.having("fit", "predict"),
    "scoring": rules.instance(str, list, tuple, Mapping) | rules.CALLABLE | rules.NONE,
    "weighted": rules.BOOLEAN,
    "tune_threshold": rules.instance(str) | rules.CALLABLE | rules.NONE,
    "preprocess": rules.having("fit_transform", "transform") | rules.NONE,
    "n_jobs": rules.N_JOBS,
}


class _Trial(NamedTuple):
    candidate: Candidate
    fold: Split
    tuning_folds: list[Split]


class _Outcome(NamedTuple):
    scores: dict[str, float]
    costs: list[float]
    threshold: float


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


def _fitted(candidate: Candidate, train: Rows) -> tuple[Any, list[float]]:
    """The model, and its resampling time, fitting time and number of rows."""
    (sampler, estimator), (X, y, weights, _) = candidate, train
    start = middle = _now(X)
    if sampler is not None:
        values = {} if weights is None else {"sample_weight": weights}
        X, y, values = resample(clone(sampler), placed_for(sampler, X), y, values)
        weights, middle = values.get("sample_weight"), _now(X)
    model = fit_learner(clone(estimator), X, host_array(y), weights)
    return model, [middle - start, _now(X) - middle, len(y)]


def _tuned(trial: _Trial, tuning: Any, positive: Any) -> float:
    """Each training row is scored by a model that never saw it, before or after resampling."""
    scores = [
        positive_scores(_fitted(trial.candidate, train)[0], test.X, positive)
        for train, test in trial.tuning_folds
    ]
    tests = [test for _, test in trial.tuning_folds]
    weights: Array | None = None
    if trial.fold.train.weights is not None:
        weights = np.concatenate([np.asarray(test.weights) for test in tests])
    y = np.concatenate([test.y for test in tests])
    return best_threshold(tuning, np.concatenate(scores), y, weights, positive)


def _run(scorers: dict[str, Any], tuning: Any, positive: Any, trial: _Trial) -> _Outcome | str:
    """The outcome, or the text of an error that a sampler may have caused."""
    (train, test), threshold = trial.fold, np.nan
    try:
        model, costs = _fitted(trial.candidate, train)
        if tuning is not None:
            threshold = _tuned(trial, tuning, positive)
            model = at_threshold(model, test.X, threshold, positive)
        scores = scores_of(model, test.X, test.y, test.weights, scorers, positive)
    except Exception as error:
        if trial.candidate.sampler is None:
            raise
        return f"{type(error).__name__}: {error}"
    return _Outcome(scores, costs, threshold)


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
    weighted: bool = False,
    tune_threshold: Any = None,
    preprocess: Any = None,
    n_jobs: int | None = None,
) -> SamplerComparison:
    """Should I resample? Cross-validate an estimator after each sampler, and with no resampling.

    All candidates get the same folds, and only training rows are resampled. An error with a sampler
    is recorded for that fold. An error with no sampler is raised, since no sampler caused it.

    For a fair answer set `weighted` and `tune_threshold`. Much of what resampling does is to move
    the threshold between the classes, which can be done directly.

    Parameters
    ----------
    samplers : list of samplers, or dict from a name to a sampler
        What to compare with no resampling. A pipeline of samplers counts as one. List the plainest
        first, since `best` prefers them in this order.
    estimator : classifier
        What is fitted after each sampler. Give it a seed, or its own randomness adds to the
        differences.
    X : array, frame or sparse matrix
        The rows. With `preprocess`, whatever that takes, such as a list of documents.
    y : array, or the name of one of X's columns
        One label for each row.
    cv : int, splitter or list of (train, test) rows
        The folds. An int is that many stratified folds, not shuffled.
    scoring : None, name, list of names, scorer, or dict from a name to either
        What to measure. A name is a score of `gpuimb.metrics.classification_summary`, or else one
        of scikit-learn's scorers. None is f_measure, g_mean and mcc, with roc_auc and
        average_precision if the estimator gives scores.
    pos_label : label or None
        With two classes, the one that the summary's scores and the threshold are about. None is the
        rarer.
    groups : array or None
        One value for each row, such as a patient's number, for a splitter that keeps groups
        together. The folds that tune a threshold keep them together too.
    sample_weight : array or None
        One weight for each row. Weights follow their rows into the fit, and weigh the held-out
        rows.
    weighted : bool
        Add the candidate "balanced weights": no resampling, and every class weighs the same in
        total.
    tune_threshold : name, scorer or None
        For two classes, a score of predicted labels, such as "f_measure", "balanced_accuracy" or a
        name from `scoring`. Each candidate's threshold is the one that maximises it in a three-fold
        cross-validation inside the fold's training rows, so there are four times as many fits. A
        scorer is shown labels and weights, but no columns. None keeps the estimator's own
        `predict`.
    preprocess : transformer or None
        Fitted on each fold's training rows and applied before the sampler: a scaler, an encoder or
        TF-IDF, for instance.
    n_jobs : int or None
        How many fits run at once, in processes, or in threads for device data. -1 is one for each
        core, and None is 1.

    Returns
    -------
    SamplerComparison
        Print it for a table, and call its `best` for a model to fit.

    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from gpuimb.over_sampling import SMOTE
    >>> X, y = make_classification(500, weights=[0.9], class_sep=0.5, random_state=0)
    >>> result = compare_samplers([SMOTE(random_state=0)], LogisticRegression(), X, y)
    >>> result.names, bool(result.difference("g_mean")[1] > 0)
    (('no resampling', 'SMOTE'), True)
    """
    rules.check_values("compare_samplers", _RULES, locals())
    named, scorers = (
        read_candidates(samplers, estimator, weighted),
        read_scoring(scoring, estimator),
    )
    if any(map(is_sampler, parts_of(preprocess))):
        raise ValueError(
            "preprocess holds a sampler, and must keep every row. Move it to samplers."
        )
    if any(candidate.sampler is not None for candidate in named.values()):
        warn_of_inner_tuning(estimator, "Give the plain classifier, and set tune_threshold.")
    if is_streamed(X):
        raise NotImplementedError(
            "compare_samplers needs its rows in memory, and X is a Dask collection or a LazyFrame. "
            "Compare on a sample that fits."
        )
    X, y, *_ = paired(as_rows(X), y)
    container = open_container(X)
    labels = read_labels(y, len(container))
    classes = labels.classes.tolist()
    positive = _positive(classes, labels.counts(), pos_label)
    data = Rows(
        X,
        np.asarray(classes)[to_host(labels.codes)],
        checked_weights(sample_weight, len(container)),
        None if groups is None else host_array(groups),
    )
    if sample_weight is not None:
        weight_keyword(estimator)
    tuning = None
    if tune_threshold is not None:
        tuning = read_tuning(tune_threshold, scorers, estimator, data)
    splitter = check_cv(cv, data.y, classifier=True)
    # scikit-learn's splitters read only X's length, and refuse device data.
    rows = X if container.device is None or hasattr(splitter, "estimator") else data.y
    folds = list(splitter.split(rows, data.y, data.groups))
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")

    def trials() -> Iterator[_Trial]:
        for train, test in folds:
            fold = split(data, train, test, preprocess, estimator)
            inner = [] if tuning is None else tuning_splits(data.at(train), preprocess, estimator)
            yield from (_Trial(candidate, fold, inner) for candidate in named.values())

    names, shape = tuple(named), (len(named), len(folds))
    scores = {metric: np.full(shape, np.nan) for metric in scorers}
    costs, thresholds, failures = np.full((3, *shape), np.nan), np.full(shape, np.nan), {}
    run = partial(_run, scorers, tuning, positive)
    for turn, outcome in enumerate(in_parallel(run, trials(), container.device, n_jobs)):
        fold, row = divmod(turn, len(names))
        if isinstance(outcome, str):
            failures[names[row], fold] = outcome
            continue
        costs[:, row, fold], thresholds[row, fold] = outcome.costs, outcome.threshold
        for metric, value in outcome.scores.items():
            scores[metric][row, fold] = value
    return SamplerComparison(
        names,
        scores,
        costs[0],
        costs[1],
        costs[2],
        failures,
        test_ratio=float(np.mean([len(test) / len(train) for train, test in folds])),
        thresholds=None if tuning is None else thresholds,
        estimators=tuple(candidate.as_estimator(preprocess) for candidate in named.values()),
        pos_label=positive,
    )
