"""Which sampler should I use, if any?"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV

from gpuimb._core import rules
from gpuimb._core.progress import Progress
from gpuimb._inputs.pairing import paired
from gpuimb._interop.costs import COST, read_costs
from gpuimb._interop.estimators import parts_of
from gpuimb._interop.fitting import checked_weights, weight_keyword
from gpuimb._interop.parallel import in_parallel
from gpuimb._interop.placement import host_array
from gpuimb._interop.samplers import per_row_values, warn_of_inner_tuning
from gpuimb._targets import About, TargetKind, kind_of
from gpuimb._targets.base import ranking_method
from gpuimb.base import is_sampler
from gpuimb.compose import MinimumCostClassifier, PriorAdjustedClassifier
from gpuimb.config import get_config
from gpuimb.containers import is_streamed, open_container
from gpuimb.model_selection import _candidates
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._folds import Dataset, InnerFolds, as_rows, outer_folds, split
from gpuimb.model_selection._scoring import SAVINGS, read_scoring
from gpuimb.model_selection._threshold import read_tuning, with_threshold
from gpuimb.model_selection._trial import Outcome, Rules, Trial
from gpuimb.model_selection._twins import warn_of_twins

_COSTS = {"false_negative": COST, "false_positive": COST}
_RULES = {
    "samplers": rules.one_of("auto")
    | rules.instance(list, tuple, Mapping)
    | rules.having("fit_resample")
    | rules.having("fit", "predict"),
    "estimator": rules.having("fit", "predict"),
    "scoring": rules.instance(str, list, tuple, Mapping) | rules.CALLABLE | rules.NONE,
    "weighted": rules.BOOLEAN,
    "adjusted": rules.BOOLEAN,
    "tune_threshold": rules.instance(str) | rules.CALLABLE | rules.NONE,
    "costs": rules.Rule(
        "a dict of false_negative and false_positive",
        lambda value: isinstance(value, Mapping) and value.keys() == _COSTS.keys(),
    )
    | rules.NONE,
    "params": rules.instance(Mapping) | rules.NONE,
    "preprocess": rules.having("fit_transform", "transform") | rules.NONE,
    "n_jobs": rules.N_JOBS,
}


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
    adjusted: bool = False,
    costs: Any = None,
    params: Any = None,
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
        The folds. An int is that many folds, not shuffled, each with its share of y.
    scoring : None, name, list of names, scorer, or dict from a name to either
        What to measure. A name is a score of `gpuimb.metrics.classification_summary`, or else one
        of scikit-learn's scorers. None is f_measure, g_mean and mcc, with roc_auc and
        average_precision if the estimator gives scores. For a quantity it is neg_sera, by the
        training rows' relevance, with neg_root_mean_squared_error and r2.
    pos_label : label or None
        With two classes, the one that every score and the threshold are about. None is the rarer.
    groups : array or None
        One value for each row, such as a patient's number, for a splitter that keeps groups
        together. The folds that tune a threshold keep them together too.
    sample_weight : array or None
        One weight for each row. Weights follow their rows into the fit, and weigh the held-out
        rows.
    weighted : bool
        Add the candidate "balanced weights": no resampling, and every class weighs the same in
        total. For a quantity it is "relevance weights".
    tune_threshold : name, scorer or None
        For two classes or a label matrix, a score of predicted labels, such as "f_measure",
        "balanced_accuracy" or a name from `scoring`. Each threshold is the one that maximises it in
        three folds of the fold's training rows, split as `cv` splits, so there are four times as
        many fits. A scorer is shown no columns. None keeps the estimator's own `predict`.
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
        For the estimator's `fit`. One with a value for each row follows its rows. A scorer or a
        whole model is given those that it names.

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
    rules.check_values("compare_samplers' costs", _COSTS, costs or {})
    if any(map(is_sampler, parts_of(preprocess))):
        raise ValueError(
            "preprocess holds a sampler, and must keep every row. Move it to samplers."
        )
    if is_streamed(X):
        raise NotImplementedError(
            "compare_samplers needs its rows in memory, and X is a Dask collection or a LazyFrame. "
            "Compare on a sample that fits."
        )
    X, y, *_ = paired(as_rows(X), y)
    is_auto, params, table = isinstance(samplers, str), dict(params or {}), open_container(X)
    given = {} if is_auto else _candidates.by_name(samplers)
    objects = [part for part in given.values() if not isinstance(part, type)]
    kind = kind_of((part for part in objects if hasattr(part, "fit_resample")), estimator, y)
    if "sample_weight" in params and sample_weight is None:
        sample_weight = params.pop("sample_weight")
    data = Dataset(
        X,
        kind.plain(y, len(table)),
        checked_weights(sample_weight, len(table)),
        None if groups is None else host_array(groups),
        costs and read_costs(X, **costs),
        per_row_values(params, X),
    )
    about = About(kind.positive(data.y, pos_label), _relevance_in(objects))
    scorers = read_scoring(scoring, estimator, kind, about, costs is not None)
    if is_auto:
        given = _candidates.short_list(
            kind, table if preprocess is None else None, data.y, estimator
        )
        weighted = _candidates.can_be_weighted(estimator, kind)
        has_thresholds = about.positive is not None or data.y.ndim == 2
        adjusted |= hasattr(estimator, "predict_proba") and not has_thresholds
        if tune_threshold is None and has_thresholds and ranking_method(estimator):
            tunable = (name for name, scorer in scorers.items() if scorer in kind.of_predictions)
            tune_threshold = SAVINGS if costs else next(tunable, None)
        if kind.chance[0] in kind.of_predictions or ranking_method(estimator):
            scorers.setdefault(kind.chance[0], kind.chance[0])

    own = {_candidates.BASELINE: estimator}
    if weighted:
        own[kind.weighted_name] = _candidates.with_balanced_weights(estimator, kind, about)
    if adjusted:
        own[_candidates.ADJUSTED] = PriorAdjustedClassifier(estimator)
    named = _candidates.read_candidates(given, estimator, own)
    if any(candidate.sampler is not None for candidate in named.values()):
        warn_of_inner_tuning(estimator, "Give the plain classifier, and set tune_threshold.")
    if sample_weight is not None:
        weight_keyword(estimator)
    if decides := tune_threshold is not None or costs is not None:
        _check_decidable(estimator, kind, data, about)
    tuning = None if tune_threshold is None else read_tuning(tune_threshold, scorers, data, about)
    folds = outer_folds(cv, data, kind)
    inner = InnerFolds.like(folds, data, kind)
    warn_of_twins(table, data.y, *folds[0])

    def trials() -> Iterator[Trial]:
        for train, test in folds:
            fold = split(data, train, test, preprocess)
            inner_folds = inner.splits(data, train, about, preprocess) if decides else []
            yield from (Trial(candidate, fold, inner_folds) for candidate in named.values())

    outcomes, run = [], Rules(kind, about, scorers, tuning, params).run
    with closing(Progress(get_config()["progress"])) as progress:
        progress.who = "compare_samplers"
        progress.start(f"{len(named)} candidates on {len(folds)} folds")
        for outcome in in_parallel(run, trials(), table.device, n_jobs):
            outcomes.append(outcome)
            progress.advance(1 / len(named) / len(folds))

    def table_of(value: Any) -> Any:
        """A row for each candidate and a column for each fold."""
        failed = np.full(np.shape(value(outcomes[0])), np.nan)
        cells = np.array([value(o) if isinstance(o, Outcome) else failed for o in outcomes])
        return cells.reshape(len(folds), len(named), *failed.shape).swapaxes(0, 1)

    names, models = tuple(named), [c.as_estimator(preprocess, kind) for c in named.values()]
    scores = {m: table_of(lambda o, m=m: o.scores.get(m, np.nan)) for m in scorers}
    deciders = None
    if costs is not None:
        pairs = zip(models, table_of(lambda o: o.by_rule), strict=True)
        saved, deciders = zip(
            *(_cheaper_rule(*pair, costs, about, inner.for_all_rows(data)) for pair in pairs),
            strict=True,
        )
        scores |= {name: np.array(saved) for name, scorer in scorers.items() if scorer == SAVINGS}
    thresholds = None if tuning is None else table_of(lambda o: o.thresholds)
    first = next((name for name, s in scorers.items() if s == tuning), next(iter(scorers)))
    effort = table_of(lambda o: o.effort)
    return SamplerComparison(
        names,
        scores,
        effort[..., 0],
        effort[..., 1],
        effort[..., 2],
        failures={
            (names[turn % len(names)], turn // len(names)): outcome
            for turn, outcome in enumerate(outcomes)
            if isinstance(outcome, str)
        },
        test_ratio=float(np.mean([len(test) / len(train) for train, test in folds])),
        thresholds=thresholds if thresholds is None or data.y.ndim == 2 else thresholds[:, :, 0],
        estimators=tuple(models),
        pos_label=about.positive,
        deciders=deciders,
        metric=SAVINGS if costs else first if is_auto else None,
    )


def _relevance_in(given: list[Any]) -> Any:
    """The first that a sampler was given, which then stands for what the user cares about."""
    parts = (part for item in given for part in parts_of(item))
    return next((p.relevance for p in parts if getattr(p, "relevance", None) is not None), None)


def _check_decidable(estimator: Any, kind: TargetKind, data: Dataset, about: About) -> None:
    if kind.positives(data.y, about).shape[1] > 1 and data.costs is not None:
        raise ValueError("costs are for two classes, and y is a label matrix. Leave them out.")
    if not ranking_method(estimator):
        raise ValueError(
            "A tuned threshold needs predict_proba or decision_function, and "
            f"{type(estimator).__name__} has neither. Leave out tune_threshold and costs."
        )


def _cheaper_rule(model: Any, by_fold: Any, costs: Any, about: About, cv: Any) -> tuple[Any, Any]:
    """Each fold's savings by the rule that saves more, and the model that decides by it."""
    by_threshold, by_cost, thresholds = by_fold.T
    if np.nansum(by_cost) > np.nansum(by_threshold):
        calibrated = CalibratedClassifierCV(model, method="isotonic", cv=cv, ensemble=False)
        return by_cost, MinimumCostClassifier(calibrated, **costs, pos_label=about.positive)
    median = np.median(thresholds[~np.isnan(thresholds)].tolist() or [0.5], keepdims=True)
    return by_threshold, with_threshold(model, median, about.positive)
