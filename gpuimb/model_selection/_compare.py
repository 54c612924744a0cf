"""Which sampler should I use, if any?"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpuimb._core import rules
from gpuimb._core.progress import Progress
from gpuimb._core.text import listed, plain_label
from gpuimb._core.types import Estimator, Label, PerRow, Table
from gpuimb._core.warn import warn
from gpuimb._inputs.pairing import paired, without_columns
from gpuimb._interop.costs import COSTS
from gpuimb._interop.estimators import cloned, parts_of, ranking_method
from gpuimb._interop.fitting import weight_keyword
from gpuimb._interop.parallel import in_parallel
from gpuimb._interop.placement import place_of, placed_for, rows_of
from gpuimb._learning import goals, parts, stopping
from gpuimb._learning.dataset import Dataset, names_among, read_dataset
from gpuimb._learning.decisions import probed_among, with_both_outcomes
from gpuimb._learning.folds import CV, Fold, settled
from gpuimb._y import Focus, YKind, kind_of
from gpuimb.base import is_sampler
from gpuimb.compose import PriorAdjustedClassifier
from gpuimb.config import get_config
from gpuimb.containers import is_streamed, open_container
from gpuimb.model_selection import _candidates
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._results import Entry, Given, Results
from gpuimb.model_selection._scoring import read_scoring
from gpuimb.model_selection._trial import Contest, SharedPreprocess, Trial

_RULES = {
    "samplers": rules.one_of("auto")
    | rules.instance(list, tuple, Mapping)
    | rules.having("fit_resample")
    | rules.having("fit", "predict"),
    "estimator": rules.having("fit", "predict"),
    "scoring": rules.instance(str, list, tuple, Mapping) | rules.CALLABLE | rules.NONE,
    "weighted": rules.BOOLEAN,
    "adjusted": rules.BOOLEAN,
    "cv": CV | rules.NONE,
    "tune_threshold": goals.GOAL | rules.NONE,
    "confidence": goals.CONFIDENCE,
    "costs": COSTS,
    "params": rules.instance(Mapping) | rules.NONE,
    "preprocess": rules.having("fit_transform", "transform") | rules.NONE,
    "n_jobs": rules.N_JOBS,
}


def compare_samplers(
    samplers: Any,
    estimator: Estimator,
    X: Table,
    y: PerRow,
    *,
    cv: Any = 5,
    scoring: Any = None,
    pos_label: Label = None,
    groups: Any = None,
    sample_weight: PerRow = None,
    weighted: bool = False,
    tune_threshold: Any = None,
    preprocess: Estimator = None,
    n_jobs: int | None = None,
    adjusted: bool = False,
    costs: Any = None,
    params: Any = None,
    time: Any = None,
    confidence: float | None = None,
) -> SamplerComparison:
    """Should I resample? Cross-validate an estimator after each sampler, and with no resampling.

    All candidates get the same folds, and only training rows are resampled. An error with a sampler
    is recorded for that fold. An error with no sampler is raised, since no sampler caused it.

    For a fair answer set `weighted` and `tune_threshold`. Much of what resampling does is to move
    the threshold between the classes, which can be done directly.

    Parameters
    ----------
    samplers : "auto", list, or dict from a name to an item
        What to compare with no resampling: samplers, pipelines of samplers, or whole models such
        as ensembles. List the plainest first, since `best` prefers them in this order. "auto"
        picks a few that suit the data, adds weights and a tuned threshold or adjusted priors where
        they apply, and ends the printout with a recommendation.
    estimator : classifier or regressor
        What is fitted after each sampler. Give it a seed, or its own randomness adds to the
        differences.
    X : array, frame or sparse matrix
        The rows. With `preprocess`, whatever that takes, such as a list of documents.
    y : array, or the name of one of X's columns
        For each row a label, a row of 0 and 1, or a number. The samplers and the estimator say
        which.
    cv : int, splitter or list of (train, test) rows
        The folds. An int is that many, each with its share of y. They keep `groups` together and go
        forward in `time`, and other folds that do not are refused. If one class has far more
        identical rows than the rest, as after over-sampling, the copies share a fold.
    scoring : None, name, list of names, scorer, or dict from a name to either
        What to measure. A name is a score of `gpuimb.metrics.classification_summary`, or else one
        of scikit-learn's scorers. None is f_measure, g_mean and mcc, with roc_auc and
        average_precision if the estimator gives scores. For a quantity it is neg_sera, by the
        training rows' relevance, with neg_root_mean_squared_error and r2.
    pos_label : label or None
        With two classes, the one that every score and the threshold are about. None is the rarer if
        that has under 40% of the rows, and else 1 or True.
    groups : array, the name of one of X's columns, or None
        Whose row each is, such as a patient's number. No split of any kind puts a group on both
        sides. A column that is named so does not reach the estimator.
    sample_weight : array or None
        One weight for each row. Weights follow their rows into the fit, and weigh the held-out
        rows.
    weighted : bool
        Add the candidate "balanced weights": no resampling, and every class weighs the same in
        total. For a quantity it is "relevance weights".
    tune_threshold : name, scorer, dict or None
        For two classes or a label matrix, a goal: a score of predicted labels to maximise, such as
        "f_measure", or one limit, such as `{"recall": 0.9}` or `{"alert_rate": 0.005}`. With two
        classes each candidate is then a `gpuimb.compose.DecisionClassifier`, which takes four fits
        in place of one. None keeps the estimator's own `predict`.
    preprocess : transformer or None
        Fitted on each fold's training rows and applied before the sampler: a scaler, an encoder or
        TF-IDF, for instance.
    n_jobs : int or None
        How many fits run at once, in processes, or in threads for device data. -1 is one for each
        core, and None is 1.
    adjusted : bool
        Add the candidate "adjusted priors", which is `gpuimb.compose.PriorAdjustedClassifier`.
    costs : dict or None
        For two classes, what a "false_negative" and a "false_positive" cost: each a number, the
        name of one of X's columns, or a function of X. They add the score "savings", for which
        each candidate decides by a threshold or by expected cost, whichever saves more.
    params : dict or None
        For the estimator's `fit`. One with a value for each row follows its rows, and validation
        rows go through `preprocess`. A scorer or a whole model is given those that it names. A
        booster that is to stop early, and has no such rows, gets some of each fold's training rows.
    time : array, the name of one of X's columns, or None
        When each row arose. Every split holds out later rows than it trains on, whatever the rows'
        order. A column that is named so does not reach the estimator.
    confidence : float or None
        The probability with which a limit in `tune_threshold` should hold on new rows.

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
    if any(map(is_sampler, parts_of(preprocess))):
        raise ValueError(
            "preprocess holds a sampler, and must keep every row. Move it to samplers."
        )
    if is_streamed(X):
        raise NotImplementedError(
            "compare_samplers needs its rows in memory, and X is a Dask collection or a LazyFrame. "
            "Compare on a sample that fits."
        )
    cloned(estimator)
    is_auto, params, apart = (
        isinstance(samplers, str),
        dict(params or {}),
        names_among(groups, time),
    )
    given = {} if is_auto else _candidates.by_name(samplers)
    objects = [part for part in given.values() if not isinstance(part, type)]
    kind = kind_of((p for p in objects if hasattr(p, "fit_resample")), estimator, paired(X, y).y)
    if "sample_weight" in params and sample_weight is None:
        sample_weight = params.pop("sample_weight")
    if sample_weight is not None:
        weight_keyword(estimator)
    params = stopping.with_validation_rows(
        params, lambda rows: without_columns(rows, names_among(y, *apart))
    )
    others = {"sample_weight": sample_weight, "costs": costs, "params": params}
    read = read_dataset(X, y, kind, groups=groups, time=time, **others)
    if preprocess is not None:
        read = replace(read, X=placed_for(preprocess, read.X))

    is_required = costs is not None or isinstance(tune_threshold, Mapping)
    focus = Focus(kind.positive(read.y, pos_label, is_required=is_required), _relevance_in(objects))
    scorers = read_scoring(scoring, estimator, kind, focus, costs is not None)
    has_thresholds = focus.positive is not None or read.y.ndim == 2
    if is_auto:
        table = open_container(read.X) if preprocess is None else None
        given = _candidates.short_list(kind, table, read.y, estimator)
        weighted = _candidates.can_be_weighted(estimator, kind)
        is_true = hasattr(estimator, "predict_proba") and parts.rebalancing_in(estimator) is None
        adjusted |= is_true and not has_thresholds
        if tune_threshold is None and has_thresholds and costs is None:
            tune_threshold = _goal_among(scorers, estimator, read, focus)
        if kind.chance[0] in kind.of_predictions or ranking_method(estimator):
            scorers.setdefault(kind.chance[0], kind.chance[0])
    own = {_candidates.BASELINE: estimator}
    if weighted:
        own[kind.weighted_name] = _candidates.with_balanced_weights(estimator, kind, focus)
    if adjusted:
        own[_candidates.ADJUSTED] = PriorAdjustedClassifier(estimator)
    candidates = _candidates.read_candidates(given, estimator, own)
    goal, metric = _goal_and_metric(tune_threshold, scorers, read, focus, is_auto)
    rules_of = _deciders(goal, costs, confidence, estimator, kind, read, focus)
    contest = Contest(kind, focus, read.y, scorers, params, *rules_of)

    kept_in = kind.never_held_out(read.y)
    data, folds = settled(5 if cv is None else cv, read, kind, shuffle=False)
    folds = _sparing_lone_rows(folds, kept_in, data)
    if focus.positive is not None:
        folds = with_both_outcomes(folds, data.y == focus.positive)

    columns = {n: v for n, v in {"groups": groups, "time": time}.items() if isinstance(v, str)}
    if time is None and "groups" in columns and data.times is data.groups:
        columns["time"] = groups
    held = {"groups": read.groups, "time": data.times}
    unnamed = tuple(name for name, v in held.items() if v is not None and name not in columns)
    needs_chain = isinstance(y, str) or sample_weight is not None or hasattr(y, "toarray")
    how = Given(preprocess, columns, unnamed, place_of(X) is not None, needs_chain)
    entries = _entries(contest, candidates, how, data, folds, n_jobs)
    return Results(contest, how, data, folds, entries).comparison(metric)


def _relevance_in(given: list[Any]) -> Any:
    """The first `relevance` that any sampler was given, which then stands for the user's wish."""
    found = (part for item in given for part in parts_of(item))
    return next((p.relevance for p in found if getattr(p, "relevance", None) is not None), None)


def _goal_among(
    scorers: dict[str, Any], estimator: Estimator, data: Dataset, focus: Focus
) -> str | None:
    """The first of the scores that a threshold can serve. One that would flag all is refused."""
    for name, scorer in scorers.items():
        try:
            goals.read_goal(scorer, None, data, focus.positive)
        except ValueError:
            continue
        return name if ranking_method(estimator) else None
    if goals.is_one_sided(first := next(iter(scorers.values())), data, focus.positive):
        goals.read_goal(first, None, data, focus.positive)
    return None


def _goal_and_metric(
    goal: Any, scorers: dict[str, Any], data: Dataset, focus: Focus, is_auto: bool
) -> tuple[Any, str | None]:
    """The goal, and the score to recommend by. A limit adds its own rate to the scores."""
    metric = None
    if isinstance(goal, Mapping):
        (limited,) = goal
        metric = "precision" if limited == "recall" else "recall"
        scorers |= {
            name: name for name in (metric, limited) if data.y.ndim == 1 or name in goals.FLOORS
        }
    elif is_auto:
        metric = goal if isinstance(goal, str) and goal in scorers else next(iter(scorers))
    goal = scorers.get(goal, goal) if isinstance(goal, str) else goal
    return goal, metric if data.costs is None else goals.SAVINGS


def _deciders(
    goal: Any,
    costs: Any,
    confidence: Any,
    estimator: Estimator,
    kind: YKind,
    data: Dataset,
    focus: Focus,
) -> tuple[Any, Any, Any]:
    """How candidates decide: the `decider`, `saver` and `label_goal` of a Contest."""
    if goal is None and costs is None and confidence is None:
        return None, None, None
    if not kind.of_rankings:
        raise ValueError(f"There is no threshold to tune for {kind.name}. Leave that out.")
    if not ranking_method(estimator):
        raise ValueError(
            "A tuned threshold needs predict_proba or decision_function, and "
            f"{type(estimator).__name__} has neither. Leave out tune_threshold and costs."
        )
    if data.y.ndim == 2:
        if costs is not None or confidence is not None:
            raise ValueError("costs and confidence are for two classes, and y is a label matrix.")
        return None, None, goals.read_goal(goal, None, data, None)
    if focus.positive is None:
        raise ValueError(
            f"A tuned threshold needs two classes, not {len(np.unique(data.y))}. Leave out "
            "tune_threshold and costs."
        )
    goal = goals.SAVINGS if goal is None and costs is not None else goal
    goals.read_goal(goal, confidence, data, focus.positive)
    decider = {"goal": goal, "costs": costs, "confidence": confidence, "pos_label": focus.positive}
    if costs is None or isinstance(goal, Mapping) or goal == goals.SAVINGS:
        return decider, None, None
    return decider | {"costs": None}, decider | {"goal": goals.SAVINGS}, None


def _sparing_lone_rows(folds: list[Fold], kept_in: Any, data: Dataset) -> list[Fold]:
    if kept_in is None or not kept_in.any():
        return folds
    warn(
        f"Each of the classes {listed([repr(plain_label(c)) for c in data.y[kept_in]])} has one "
        "row, which cannot be both learnt and scored. Those rows are never held out."
    )
    return [
        (a if data.is_structured else np.union1d(a, b[kept_in[b]]), b[~kept_in[b]])
        for a, b in folds
    ]


def _entries(
    contest: Contest,
    candidates: dict[str, Any],
    how: Given,
    data: Dataset,
    folds: list[Fold],
    n_jobs: int | None,
) -> dict[str, Entry]:
    is_carried = how.unnamed and contest.decider and contest.decider["confidence"] is None

    def trials() -> Iterator[Trial]:
        for train, test in folds:
            shared = None if how.preprocess is None else SharedPreprocess(how.preprocess, {})
            probed = None
            if is_carried and len(rows := probed_among(train, len(data))):
                probed = rows_of(data.X, rows)
            sides = data.at(train), data.at(test)
            yield from (
                Trial(candidate, shared, *sides, len(folds) == 1, probed)
                for candidate in candidates.values()
            )

    outcomes = []
    with closing(Progress(get_config()["progress"])) as progress:
        progress.who = "compare_samplers"
        progress.start(f"{len(candidates)} candidates on {len(folds)} folds")
        for outcome in in_parallel(contest.run, trials(), place_of(data.X), n_jobs):
            outcomes.append(outcome)
            progress.advance(1 / len(candidates) / len(folds))
    return {
        name: Entry(candidate, outcomes[turn :: len(candidates)])
        for turn, (name, candidate) in enumerate(candidates.items())
    }
