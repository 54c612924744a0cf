"""From the trials' outcomes to a SamplerComparison, with models that deliver what it reports."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.types import Estimator
from gpuimb._interop.estimators import ranking_method, reads_device
from gpuimb._learning import parts, stopping
from gpuimb._learning.chain import splits_for_itself
from gpuimb._learning.coded import able_to_learn
from gpuimb._learning.dataset import Dataset
from gpuimb._learning.decisions import (
    N_CARRIED_PROBES,
    FoldScores,
    by_probe,
    learn_decision,
    on_one_scale,
    probed_among,
)
from gpuimb._learning.folds import Fold
from gpuimb._learning.goals import UnmetLimitError, read_goal
from gpuimb.compose import LabelThresholdClassifier
from gpuimb.model_selection._candidates import Candidate
from gpuimb.model_selection._collapse import has_collapsed
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._trial import Contest, Outcome


class Given(NamedTuple):
    """How the caller gave the rows, and so how a winner will be given them."""

    preprocess: Estimator
    columns: dict[str, str]  # the names of the columns of groups and time
    unnamed: tuple[str, ...]  # those of the two that held, and were no columns
    is_on_device: bool
    needs_chain: bool  # for y by name, weights, or a sparse y


class Entry(NamedTuple):
    """One candidate, and how it did on each fold."""

    candidate: Candidate
    outcomes: list[Outcome | str]

    def done(self, folds: list[Fold]) -> list[tuple[Outcome, Array]]:
        pairs = zip(self.outcomes, folds, strict=True)
        return [(outcome, test) for outcome, (_, test) in pairs if isinstance(outcome, Outcome)]


class Results(NamedTuple):
    contest: Contest
    given: Given
    data: Dataset
    folds: list[Fold]
    entries: dict[str, Entry]

    def _by_fold(self, value: Callable[[Outcome], Any]) -> Array:
        """A row for each candidate and a column for each fold."""
        rows = [entry.outcomes for entry in self.entries.values()]
        failed = np.full(np.shape(value(rows[0][0])), np.nan)  # type: ignore[arg-type]
        return np.array([[value(o) if isinstance(o, Outcome) else failed for o in r] for r in rows])

    def _by_part(self, metric: str) -> Array:
        """A single split's scores on each part of its test rows."""
        return self._by_fold(lambda o: [part[metric] for part in o.part_scores])[:, 0]

    def _by_row(self, part: str) -> Array | None:
        """A row for each candidate and a column for each row of X. Of repeats, the last stands."""
        done = [entry.done(self.folds) for entry in self.entries.values()]
        if (first := getattr(done[0][0][0], part)) is None:
            return None
        dtype = np.float64 if first.ndim == 1 else np.float32
        table = np.full((len(done), len(self.data), *first.shape[1:]), np.nan, dtype)
        for row, own in zip(table, done, strict=True):
            for outcome, test in own:
                row[test] = np.nan if (values := getattr(outcome, part)) is None else values
        return table

    def _share_ratios(self, table: Array | None, can_tell: list[bool]) -> Array | None:
        """Each candidate's predicted share over the true one, of the positive or else the rarest
        class.
        """
        y, positive, weights = self.data.y, self.contest.focus.positive, self.data.weights
        if table is None or not self.contest.kind.of_rankings or not any(can_tell):
            return None
        if positive is None:
            classes, sizes = np.unique(y, return_counts=True) if y.ndim == 1 else (y, y.sum(axis=0))
            rarest = np.where(sizes > 1, sizes, np.inf).argmin()
            table, is_true = (
                table[..., rarest],
                y == classes[rarest] if y.ndim == 1 else y[:, rarest],
            )
        else:
            is_true = y == positive
        counted = ~np.isnan(table) * (1.0 if weights is None else weights)
        true = counted @ is_true
        return (counted * np.nan_to_num(table)).sum(axis=1) / np.where(
            (true > 0) & can_tell, true, np.nan
        )

    def _n_collapsed(self, table: Array | None) -> int:
        if table is None or (positive := self.contest.focus.positive) is None:
            return 0
        is_positive = self.data.y == positive
        return sum(has_collapsed(table[:, test], is_positive[test]) for _, test in self.folds)

    def _trained_alike(self, entry: Entry) -> tuple[Any, dict[str, Any]]:
        """The unfitted model and its fit parameters. Without the arrays, it cannot stop early."""
        model = entry.candidate.as_estimator(self.given.preprocess, self.contest.kind)
        params = self.contest.params_for(entry.candidate)
        params = {name: value for name, value in params.items() if name not in self.data.params}
        if self.given.unnamed and (self.contest.decider or {}).get("confidence") is None:
            learner = parts.learner_in(model)
            if rounds := [
                o.effort.n_rounds for o, _ in entry.done(self.folds) if o.effort.n_rounds
            ]:
                params = stopping.fix_rounds(learner, params, round(np.median(rounds)))
            elif getattr(learner, "early_stopping", None) == "auto":
                learner.set_params(early_stopping=False)
        return model, params

    def _is_complete(self, model: Estimator, params: dict[str, Any]) -> bool:
        """Whether its own `fit` takes all that the comparison took, and does the same with it."""
        given, learner = self.given, parts.learner_in(model)
        return not (
            params
            or given.columns
            or given.needs_chain
            or (given.is_on_device and not reads_device(model))
            or (given.unnamed and splits_for_itself(learner))
            or stopping.awaits_validation(learner, params)
            or (
                self.contest.kind.name == "classes"
                and able_to_learn(model, self.data.y) is not model
            )
        )

    def _shipped(
        self, entry: Entry, deciding: dict[str, Any] | None, thresholds: Any = None
    ) -> Any:
        model, params = self._trained_alike(entry)
        if thresholds is not None:
            model = LabelThresholdClassifier(model, thresholds)
        if deciding is None and self._is_complete(model, params):
            return model
        chain = self.contest.chain(model, deciding, **self.given.columns)
        chain._fit_params, chain._unnamed, chain._gap = params, self.given.unnamed, self.data.gap
        if deciding and self.given.unnamed and deciding["confidence"] is None:
            chain._compared = self._decision(entry, model, deciding)
        return chain

    def _decision(self, entry: Entry, model: Estimator, deciding: dict[str, Any]) -> Any:
        data = self.data if deciding["costs"] else replace(self.data, costs=None)
        scored, latest = [], np.full(N_CARRIED_PROBES, np.nan)
        for outcome, (train, test) in zip(entry.outcomes, self.folds, strict=True):
            if isinstance(outcome, Outcome) and outcome.raw is not None:
                own = np.empty(0) if outcome.seen is None else outcome.seen
                seen = by_probe(probed_among(train, len(data)), own, len(data))
                scored.append(FoldScores(test, outcome.raw, seen))
                latest = np.where(np.isnan(seen), latest, seen)
        if not scored:
            return None
        goal = read_goal(deciding["goal"], None, data, positive := deciding["pos_label"])
        try:
            held = on_one_scale(scored, latest, model)
            return learn_decision(data, *held, model, goal, positive)._replace(seen=latest)
        except UnmetLimitError:  # its own fit will ask for the arrays, and try for itself
            return None

    def _tuned(self, entry: Entry) -> Any:
        if self.contest.label_goal is None:
            return self._shipped(entry, self.contest.decider)
        found = [outcome.thresholds for outcome, _ in entry.done(self.folds)]
        return self._shipped(entry, None, np.median(found, axis=0).tolist() if found else None)

    def comparison(self, metric: str | None) -> SamplerComparison:
        contest, entries = self.contest, self.entries.values()
        is_decided = contest.decider is not None
        is_tuned = is_decided or contest.label_goal is not None
        tuned = tuple(map(self._tuned, entries)) if is_tuned else None
        savers = tuple(self._shipped(e, contest.saver) for e in entries) if contest.saver else tuned
        outputs, raw = self._by_row("outputs"), self._by_row("raw")
        if raw is not None and contest.focus.positive != np.unique(self.data.y)[1]:
            raw = 1 - raw
        are_shares = [ranking_method(e.candidate.estimator) == "predict_proba" for e in entries]
        return SamplerComparison(
            names=tuple(self.entries),
            scores={m: self._by_fold(lambda o, m=m: o.scores[m]) for m in contest.scorers},  # type: ignore[misc]
            resample_times=self._by_fold(lambda o: o.effort.resample_seconds),
            fit_times=self._by_fold(lambda o: o.effort.fit_seconds),
            n_rows=self._by_fold(lambda o: float(o.effort.n_rows)),
            failures={
                (name, fold): outcome
                for name, entry in self.entries.items()
                for fold, outcome in enumerate(entry.outcomes)
                if isinstance(outcome, str)
            },
            test_ratio=float(np.mean([len(test) / len(train) for train, test in self.folds])),
            thresholds=self._by_fold(lambda o: o.thresholds) if is_tuned else None,
            estimators=tuple(self._shipped(entry, None) for entry in entries),
            pos_label=contest.focus.positive,
            deciders=None if self.data.costs is None else savers,
            metric=metric,
            part_scores={m: self._by_part(m) for m in contest.scorers}
            if len(self.folds) == 1
            else None,
            tuned=tuned,
            n_collapsed=self._n_collapsed(raw if is_decided else outputs) if are_shares[0] else 0,
            predictions=outputs,
            flags=self._by_row("flags"),
            y=self.data.y,
            sample_weight=self.data.weights,
            share_ratios=self._share_ratios(raw if is_decided else outputs, are_shares),
            calibrated_share_ratios=self._share_ratios(outputs, [is_decided] * len(entries)),
        )
