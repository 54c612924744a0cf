"""One candidate on one fold."""

import time
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.validation import has_fit_parameter

from gpuimb._core.arrays import Array, namespace_on, on_device
from gpuimb._interop.coded import ready_for
from gpuimb._interop.costs import savings
from gpuimb._interop.fitting import fit_learner
from gpuimb._interop.placement import host_array, place_of, placed_for
from gpuimb._interop.samplers import resample
from gpuimb._targets import About, TargetKind
from gpuimb.model_selection._candidates import Candidate
from gpuimb.model_selection._folds import Dataset, Split
from gpuimb.model_selection._scoring import SAVINGS, scores_of, takes
from gpuimb.model_selection._threshold import HeldOut, at_threshold, best_thresholds


class Trial(NamedTuple):
    candidate: Candidate
    fold: Split
    inner_folds: list[Split]


class Outcome(NamedTuple):
    scores: dict[str, float]
    effort: list[float]  # seconds to resample and to fit, and the number of rows
    thresholds: Array | None
    by_rule: list[float]  # with costs: a threshold's savings, expected cost's, and that threshold


def _now(X: Any) -> float:
    """A device finishes its work after the call that asked for it has returned."""
    if (device := place_of(X)) is not None:
        with on_device(device):
            namespace_on(device).cuda.get_current_stream().synchronize()
    return time.perf_counter()


class Rules(NamedTuple):
    """What is the same for every trial."""

    kind: TargetKind
    about: About
    scorers: dict[str, Any]
    tuning: Any
    params: dict[str, Any]

    def _is_for_fit(self, name: str, candidate: Candidate) -> bool:
        is_for_scorers = any(
            takes(scorer, name) for scorer in (*self.scorers.values(), self.tuning)
        )
        is_optional = is_for_scorers or candidate.is_whole
        return not is_optional or bool(has_fit_parameter(candidate.estimator, name))

    def _fitted(self, candidate: Candidate, train: Dataset) -> tuple[Any, list[float]]:
        (sampler, estimator, _), X, y = candidate, train.X, train.y
        params = {n: v for n, v in self.params.items() if self._is_for_fit(n, candidate)}
        values = {name: train.params[name] for name in params if name in train.params}
        values |= {} if train.weights is None else {"sample_weight": train.weights}
        start = middle = _now(X)
        if sampler is not None:
            X, y, values = resample(
                clone(sampler), placed_for(sampler, X), y, values, "sample_weight"
            )
            middle = _now(X)
        weights = values.pop("sample_weight", None)
        model = ready_for(estimator, y) if self.kind.name == "classes" else clone(estimator)
        model = fit_learner(model, X, host_array(y), weights, **(params | values))
        return model, [middle - start, _now(X) - middle, len(y)]

    def _ranking(self, model: Any, test: Dataset) -> Array:
        return self.kind.ranking(model, placed_for(model, test.X), self.about)

    def _held_out(self, trial: Trial) -> HeldOut:
        """Each training row is scored by a model that never saw it, before or after resampling."""
        tests = [test for _, test in trial.inner_folds]
        scores = [
            self._ranking(self._fitted(trial.candidate, a)[0], b) for a, b in trial.inner_folds
        ]

        def joined(parts: list[Any]) -> Any:
            return None if parts[0] is None else np.concatenate(list(map(host_array, parts)))

        y, weights, costs = (
            joined([getattr(t, n) for t in tests]) for n in ("y", "weights", "costs")
        )
        params = {name: joined([test.params[name] for test in tests]) for name in tests[0].params}
        return HeldOut(
            joined(scores), self.kind.positives(y, self.about), y, weights, costs, params
        )

    def _by_rule(self, model: Any, held: HeldOut, test: Dataset) -> list[float]:
        assert test.costs is not None
        scores, flags = (
            self._ranking(model, test)[:, 0],
            self.kind.positives(test.y, self.about)[:, 0],
        )
        threshold = float(best_thresholds(SAVINGS, held)[0])
        calibration = IsotonicRegression(out_of_bounds="clip")
        p = calibration.fit(held.scores[:, 0], held.flags[:, 0], held.weights).predict(scores)
        calls = scores >= threshold, p * test.costs[:, 0] > (1 - p) * test.costs[:, 1]
        return [*(savings(flags, called, test.costs, test.weights) for called in calls), threshold]

    def run(self, trial: Trial) -> Outcome | str:
        """The outcome, or the text of an error that the user's candidate may have caused."""
        candidate, (train, test), inner_folds = trial
        thresholds, by_rule = None, [np.nan] * 3
        try:
            model, effort = self._fitted(candidate, train)
            test = test._replace(X=placed_for(model, test.X))
            if inner_folds:
                held = self._held_out(trial)
                by_rule = by_rule if test.costs is None else self._by_rule(model, held, test)
            if self.tuning is not None:
                thresholds = best_thresholds(self.tuning, held)
                model = at_threshold(model, test.X, thresholds, self.about.positive)
            scores = scores_of(
                model, test, self.scorers, self.kind, self.kind.about(self.about, train.y)
            )
        except Exception as error:
            if candidate.sampler is None and not candidate.is_whole:
                raise
            return f"{type(error).__name__}: {error}"
        return Outcome(scores, effort, thresholds, by_rule)
