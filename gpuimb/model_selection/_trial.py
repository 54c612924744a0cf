"""One candidate on one fold."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._interop.costs import savings
from gpuimb._interop.placement import host_array
from gpuimb._interop.scorers import takes
from gpuimb._learning import parts
from gpuimb._learning.chain import Effort, measured
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.decisions import (
    N_FOLDS,
    label_thresholds,
    raw_scores,
    scored_out_of_fold,
    with_both_outcomes,
)
from gpuimb._learning.folds import own_folds
from gpuimb._learning.goals import CEILINGS, SAVINGS, UnmetLimitError
from gpuimb._learning.splitters import dealt_groups
from gpuimb._y import Focus, YKind
from gpuimb.compose import DecisionClassifier, LabelThresholdClassifier
from gpuimb.compose._chain import ChainClassifier, ChainRegressor
from gpuimb.model_selection._candidates import Candidate
from gpuimb.model_selection._scoring import scores_of

_N_PARTS = 5


class SharedPreprocess(BaseEstimator):  # type: ignore[misc]
    """A transformer that does its work on the same rows once, for all the candidates of a fold."""

    _reads_what_its_estimator_does = True

    def __init__(self, estimator: Estimator, results: dict[Any, Any]) -> None:
        self.estimator, self.results = estimator, results

    def __sklearn_clone__(self) -> "SharedPreprocess":
        return SharedPreprocess(self.estimator, self.results)

    def fit_transform(self, X: Table, y: PerRow) -> Any:
        if id(X) not in self.results:  # the entry holds X, so that no other object gets its id
            step = clone(self.estimator)
            self.results[id(X)] = X, step.fit_transform(X, y), step
        _, rows, self.step_ = self.results[id(X)]
        return rows

    def transform(self, X: Table) -> Any:
        if (key := (id(self.step_), id(X))) not in self.results:
            self.results[key] = X, self.step_.transform(X)
        return self.results[key][1]


class Trial(NamedTuple):
    candidate: Candidate
    preprocess: SharedPreprocess | None
    train: Dataset
    test: Dataset
    is_alone: bool  # whether it is the only split, whose error bars must come from its parts
    probed: Table  # some of the training rows, or None unless a winner is to carry a rule


class Outcome(NamedTuple):
    scores: dict[str, float]
    effort: Effort
    outputs: Array | None  # of the held-out rows, as are the next two
    raw: Array | None  # before calibration
    flags: Array | None  # for two classes
    thresholds: Any  # one, or one for each label
    part_scores: list[dict[str, float]]
    seen: Array | None  # the raw scores of the probed rows


class Contest(NamedTuple):
    """What is the same for every trial."""

    kind: YKind
    focus: Focus
    y: Array
    scorers: dict[str, Any]
    params: Mapping[str, Any]
    decider: dict[str, Any] | None  # DecisionClassifier's arguments
    saver: dict[str, Any] | None  # those for the savings, if they are other ones
    label_goal: Any  # for a label matrix

    def params_for(self, candidate: Candidate) -> dict[str, Any]:
        """A candidate's fit parameters.

        A scorer's, and all for a whole model, go only where named.
        """
        learner, scorers = parts.learner_in(candidate.estimator), self.scorers.values()
        goal = (self.decider or {}).get("goal")
        return {
            name: value
            for name, value in self.params.items()
            if has_fit_parameter(learner, name)
            or takes(goal, name)
            or not (candidate.is_whole or any(takes(scorer, name) for scorer in scorers))
        }

    def chain(
        self, model: Estimator, deciding: dict[str, Any] | None = None, **columns: Any
    ) -> Any:
        """The model as it is scored, and as it ships."""
        if deciding is not None:
            return DecisionClassifier(model, **deciding, **columns)
        chain = (ChainClassifier if self.kind.of_rankings else ChainRegressor)(model, **columns)
        chain._kind_name = self.kind.name
        return chain

    def _with_label_thresholds(self, model: Estimator, train: Dataset, params: Any) -> Any:
        def scores(fitted: Dataset, held: Dataset) -> Any:
            chain = self.chain(model)._fit_rows(fitted, params)
            return self.kind.outputs(chain, held.X, self.y, self.focus)

        folds = with_both_outcomes(own_folds(train, self.kind, N_FOLDS), train.y)
        held = scored_out_of_fold(train, folds, scores)
        return LabelThresholdClassifier(model, label_thresholds(train, *held, self.label_goal))

    def _fitted(self, trial: Trial, deciding: dict[str, Any] | None) -> Any:
        candidate, preprocess, train, *_ = trial
        model, params = candidate.as_estimator(preprocess, self.kind), self.params_for(candidate)
        if self.label_goal is not None:
            model = self._with_label_thresholds(model, train, params)
        if deciding is None or deciding["costs"] is None:
            train = train if train.costs is None else replace(train, costs=None)
        return self.chain(model, deciding)._fit_rows(train, params)

    def _flags(self, model: Estimator, test: Dataset) -> Array:
        if (costs := test.costs) is not None and getattr(model, "costs", None) is not None:
            # They were read while X still had all its columns.
            model.costs = {
                "false_negative": lambda X: costs[:, 0],
                "false_positive": lambda X: costs[:, 1],
            }
        return host_array(model.predict(test.X)).ravel() == self.focus.positive

    def _scores(
        self, model: Estimator, saver: Any, train: Dataset, test: Dataset
    ) -> tuple[dict[str, float], Array | None]:
        flags, focus = (
            None if self.focus.positive is None else self._flags(model, test),
            self.kind.focus(self.focus, train.y),
        )
        scores = scores_of(model, test, flags, self.scorers, self.kind, focus)
        if test.costs is not None and flags is not None:
            saving = flags if saver is None else self._flags(saver, test)
            saved = savings(test.y == self.focus.positive, saving, test.costs, test.weights)
            scores |= {name: saved for name, scorer in self.scorers.items() if scorer == SAVINGS}
        if flags is not None and len(np.unique(test.y)) < 2:  # which shows nothing but a rate
            scores |= {name: np.nan for name, s in self.scorers.items() if s not in CEILINGS}
        return {name: np.nan if s == -np.inf else s for name, s in scores.items()}, flags

    def _part_scores(self, model: Estimator, saver: Any, trial: Trial) -> list[dict[str, float]]:
        if not trial.is_alone:
            return []
        test, found = trial.test, [dict.fromkeys(self.scorers, np.nan)] * _N_PARTS
        groups = np.arange(len(test)) if test.groups is None else test.groups
        numbers = dealt_groups(self.kind.strata(test.y), groups, _N_PARTS)
        for number in np.unique(numbers).tolist():
            # A part may lack a class.
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                part = test.at(np.flatnonzero(numbers == number))
                found[number] = self._scores(model, saver, trial.train, part)[0]
        return found

    def _outcome(self, trial: Trial) -> Outcome:
        test, kind = trial.test, self.kind
        with measured() as effort:
            model = self._fitted(trial, self.decider)
        saver = None if self.saver is None else self._fitted(trial, self.saver)
        scores, flags = self._scores(model, saver, trial.train, test)
        outputs, raw = kind.outputs(model, test.X, self.y, self.focus), None
        thresholds = None if self.label_goal is None else model.estimator_.thresholds
        seen = None
        if self.decider is not None:
            if trial.probed is not None:
                seen = raw_scores(model.estimator_.estimator_, trial.probed)
            raw = raw_scores(model.estimator_.estimator_, test.X)
            thresholds = np.nan if model.threshold_ is None else model.threshold_
        part_scores = self._part_scores(model, saver, trial)
        return Outcome(scores, effort, outputs, raw, flags, thresholds, part_scores, seen)

    def run(self, trial: Trial) -> Outcome | str:
        """The outcome, or the text of an error that is this candidate's alone."""
        try:
            return self._outcome(trial)
        except Exception as error:
            candidate = trial.candidate
            is_users = candidate.sampler is not None or candidate.is_whole
            if not (is_users or (isinstance(error, UnmetLimitError) and not candidate.is_baseline)):
                raise
            return f"{type(error).__name__}: {error}"
