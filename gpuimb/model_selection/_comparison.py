"""The result of compare_samplers."""

import pickle
import textwrap
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from gpuimb._core.arrays import Array
from gpuimb._core.text import aligned
from gpuimb._core.types import Estimator, Label
from gpuimb._learning.goals import CEILINGS, SAVINGS
from gpuimb._y import KINDS
from gpuimb._y.base import OF_LABELS
from gpuimb.compose import LabelThresholdClassifier

_AT_A_THRESHOLD = {*OF_LABELS, "f1", "balanced_accuracy", "matthews_corrcoef"}


def _moments(table: Array) -> tuple[Array, Array, Array]:
    """Each row's mean, sample variance and count, over its values that are not NaN."""
    with warnings.catch_warnings(action="ignore"):  # too few values give NaN, as they should
        return np.nanmean(table, 1), np.nanvar(table, 1, ddof=1), (~np.isnan(table)).sum(axis=1)


def _pairs(pattern: str, values: Array, spreads: Array) -> list[str]:
    return [
        "-" if np.isnan(value) else f"{value:{pattern}}" + f" ± {spread:.3f}" * (spread == spread)
        for value, spread in zip(values.tolist(), spreads.tolist(), strict=True)
    ]


@dataclass(frozen=True, repr=False, eq=False)
class SamplerComparison:
    """What `compare_samplers` measured. Print it for a table.

    Every array has a row for each name and a column for each fold, and NaN where a sampler
    failed. The methods return one value for each name, over the folds that it completed.

    Attributes
    ----------
    names : tuple of str
        The candidates: "no resampling", then weights and adjusted priors if asked for, then yours.
    scores : dict from a metric's name to an array
        Each score on each fold's held-out rows.
    resample_times : array
        Seconds in the sampler, not counting those spent to tune a threshold.
    fit_times : array
        Seconds in the estimator's fit, not counting those spent to tune a threshold.
    n_rows : array
        The number of training rows after resampling.
    failures : dict from (name, fold) to str
        The text of each error.
    test_ratio : float
        Test rows over training rows, in the mean fold.
    thresholds : array or None
        The tuned thresholds, on the true probability of `pos_label`. NaN where rows were flagged by
        their expected cost. For a label matrix, a last axis has one for each label's own score.
        None without `tune_threshold` or `costs`.
    estimators : tuple of estimators or None
        Each candidate as one unfitted estimator, without its threshold. None in a result that was
        stored without them.
    pos_label : label or None
        The class that scores and thresholds are about. None unless y has two classes.
    deciders : tuple of estimators or None
        With costs, each candidate as an unfitted estimator that decides by its better rule.
    metric : str or None
        The score by which the printout recommends, with "auto", a limit or costs.
    tuned : tuple of estimators or None
        With `tune_threshold` or `costs`, each candidate as the unfitted estimator that was scored.
    predictions : array or None
        A row for each name and a column for each row of X: its score when it was held out, and NaN
        if it never was. That is the probability of `pos_label` where there is one, or a quantity's
        prediction. For more classes or a label matrix, a last axis has one for each.
    flags : array or None
        In the same shape, for two classes: 1 where a row was flagged, and else 0.
    y : array or None
        What each row of X truly is.
    sample_weight : array or None
        Each row's weight, if they were given.
    share_ratios : array or None
        For each name, the mean probability of the positive or the rarest class over its true share,
        before any calibration. 1 is right, and resampling makes it larger.
    calibrated_share_ratios : array or None
        The same after calibration, which is done where a threshold or costs decide.
    part_scores : dict or None
        With a single split, each score on five parts of its held-out rows, which give the errors.
    n_collapsed : int
        On how many folds the estimator, with no resampling, seems to have broken down. Any sampler
        then seems to help, and the printout says so.
    """

    names: tuple[str, ...]
    scores: dict[str, Array]
    resample_times: Array
    fit_times: Array
    n_rows: Array
    failures: dict[tuple[str, int], str]
    test_ratio: float
    thresholds: Array | None = None
    estimators: tuple[Any, ...] | None = None
    pos_label: Label = None
    deciders: tuple[Any, ...] | None = None
    metric: str | None = None
    tuned: tuple[Any, ...] | None = None
    predictions: Array | None = None
    flags: Array | None = None
    y: Array | None = None
    sample_weight: Array | None = None
    share_ratios: Array | None = None
    calibrated_share_ratios: Array | None = None
    part_scores: dict[str, Array] | None = None
    n_collapsed: int = 0

    def _scores_of(self, metric: str) -> Array:
        if metric not in self.scores:
            raise ValueError(f"{metric!r} was not scored. Use one of {list(self.scores)}.")
        return self.scores[metric]

    def _gains(self, metric: str, over: int) -> tuple[Array, Array]:
        """Each name's paired gain over one of them, and its standard error."""
        scores, repeats = self._scores_of(metric), self._repeats(metric)
        return _moments(scores - scores[over])[0], self._errors(repeats - repeats[over])

    def _repeats(self, metric: str) -> Array:
        return (self.part_scores or self.scores)[metric]

    def _errors(self, repeats: Array) -> Array:
        _, variance, n = _moments(repeats)
        return np.sqrt(
            variance * (1 / np.maximum(n, 1) + (0 if self.part_scores else self.test_ratio))
        )

    def mean(self, metric: str) -> Array:
        """The mean of `metric` over the folds."""
        return _moments(self._scores_of(metric))[0]

    def std(self, metric: str) -> Array:
        """The sample standard deviation of `metric` over the folds."""
        return np.sqrt(_moments(self._scores_of(metric))[1])

    def difference(self, metric: str) -> Array:
        """The mean of the score less the baseline's on the same fold."""
        return self._gains(metric, 0)[0]

    def difference_error(self, metric: str) -> Array:
        """The standard error of `difference`. Under two of these is no evidence of a difference.

        It is widened for the training rows that folds share (Nadeau and Bengio, 2003).
        """
        return self._gains(metric, 0)[1]

    def _complete(self, metric: str) -> list[int]:
        is_scored = ~np.isnan(self._scores_of(metric))
        if not is_scored[0].any():
            raise ValueError(
                f"No fold could be scored by {metric!r}. Make sure that each holds out rows of "
                "every class."
            )
        return list(map(int, np.flatnonzero(is_scored[:, is_scored[0]].all(axis=1))))

    def _best_row(self, metric: str) -> int:
        complete = self._complete(metric)
        if metric in CEILINGS:
            raise ValueError(
                f"{metric} is a rate to limit, and no score to maximise. Choose another."
            )
        if not self._beats_chance():
            return 0

        def gains_clearly(over: int, n_errors: float) -> Array:
            gains, errors = self._gains(metric, over)
            return gains > n_errors * errors

        # Student's t, at a risk of 5% in all that some candidate which is no better seems to be.
        n_folds, n_rivals = (~np.isnan(self._repeats(metric)[0])).sum(), max(len(complete) - 1, 1)
        is_better = gains_clearly(0, max(2, stdtrit(max(n_folds - 1, 1), 1 - 0.05 / n_rivals)))
        better = [row for row in complete if is_better[row]]
        return next((row for row in better if not gains_clearly(row, 2)[better].any()), 0)

    def best_name(self, metric: str) -> str:
        """No resampling, unless some candidate is clearly better on `metric`.

        Clearly means by two standard errors, or more where the folds are few or the candidates
        many. Of those that are, it is the first in `names` that no other beats by two. One that
        failed on any fold is left out, and if none is better than chance, none is chosen.
        """
        return self.names[self._best_row(metric)]

    def best(self, metric: str) -> Any:
        """The candidate that `best_name` picks, as an unfitted estimator to fit on all your rows.

        It is the model that was scored, with its preprocessing, sampler or weights, and `params`.
        Where a threshold or costs decide, it is a `gpuimb.compose.DecisionClassifier`. It keeps the
        names of the columns of groups and time. If those were arrays, it takes them in `fit`, and
        without them it uses the calibration, rule and number of rounds that were learnt here.
        """
        if self.estimators is None:
            raise ValueError(
                "This result was stored without its estimators. Use best_name, or compare again."
            )
        row = self.names.index(self.best_name(metric))
        if metric == SAVINGS and self.deciders is not None:
            return clone(self.deciders[row])
        return clone((self.tuned or self.estimators)[row])

    def _beats_chance(self) -> bool:
        for metric, level in {kind.chance for kind in KINDS.values()}:
            if metric in self.scores:
                mean, _, n = _moments(self.scores[metric])
                errors = self._errors(self._repeats(metric))
                # Three errors, since the best of several candidates is being judged.
                return not bool((mean - level <= 3 * np.nan_to_num(errors))[n > 0].all())
        return True

    def _word_on_collapse(self) -> str:
        return (
            f"With no resampling, the estimator seems to have collapsed on {self.n_collapsed} of "
            f"{self.n_rows.shape[1]} folds, so any sampler will seem to help. Mend that and "
            "compare again. Boosted trees need a penalty, such as min_child_weight=1 and "
            "reg_lambda=5. "
        ) * bool(self.n_collapsed)

    def _how_it_decides(self, metric: str) -> str:
        if metric == SAVINGS:
            return " Decide by a threshold or by each row's expected cost, whichever saves more."
        return "" if self.thresholds is None else " Tune the threshold."

    def recommendation(self, metric: str) -> str:
        """What `best` picks and why, in plain words."""
        if not self._beats_chance():
            return (
                "Recommendation: nothing. No candidate is clearly better than chance, so do not "
                "resample: the model needs better features or more rows."
            )
        row = self._best_row(metric)
        gains, errors = self._gains(metric, 0)
        if row:
            error = f" ± {errors[row]:.3f}" * (not np.isnan(errors[row]))
            words = f"use {self.names[row]}. It gains {gains[row]:.3f}{error} in {metric}."
        else:
            words = f"do not resample. Nothing is clearly better in {metric}."
        words += self._how_it_decides(metric)
        (gains, errors), seconds = self._gains(metric, row), self.resample_times + self.fit_times
        seconds, n_rows = _moments(seconds)[0], _moments(self.n_rows)[0]
        as_good = [
            r
            for r in self._complete(metric)
            if gains[r] >= -errors[r] and 2 * n_rows[r] < n_rows[row]
        ]
        if as_good and 2 * seconds[cheap := min(as_good, key=lambda r: seconds[r])] < seconds[row]:
            words += (
                f" To save time, {self.names[cheap]} scores about as well, and trains "
                f"{seconds[row] / seconds[cheap]:.1f} times as fast."
            )
        return (
            f"{self._word_on_collapse()}Recommendation: {words} best({metric!r}) gives the model."
        )

    def to_dict(self) -> dict[str, list[Any]]:
        """A column for each figure and an entry for each name, ready for any DataFrame."""
        columns: dict[str, list[Any]] = {"sampler": list(self.names)}
        for metric in self.scores:
            columns[metric] = self.mean(metric).tolist()
            for figure in (self.std, self.difference, self.difference_error):
                columns[f"{metric}_{figure.__name__}"] = figure(metric).tolist()
        columns["resample_time"] = _moments(self.resample_times)[0].tolist()
        columns["fit_time"] = _moments(self.fit_times)[0].tolist()
        columns["n_rows"] = _moments(self.n_rows)[0].tolist()
        columns["failed_folds"] = np.isnan(self.n_rows).sum(axis=1).tolist()
        if self.thresholds is not None and self.thresholds.ndim == 2:
            columns["threshold"] = _moments(self.thresholds)[0].tolist()
        for name in "share_ratio", "calibrated_share_ratio":
            if (ratios := getattr(self, f"{name}s")) is not None:
                columns[name] = ratios.tolist()
        return columns

    def _share_columns(self) -> dict[str, Array]:
        titled = {
            "predicted / true share": self.share_ratios,
            "calibrated": self.calibrated_share_ratios,
        }
        return {title: ratios for title, ratios in titled.items() if ratios is not None}

    def __getstate__(self) -> dict[str, Any]:
        """The figures can be stored even if an estimator cannot, as when it holds a lambda."""
        try:
            pickle.dumps((self.estimators, self.deciders, self.tuned))
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"estimators": None, "deciders": None, "tuned": None}
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Before 0.4.0, thresholds were on the raw scores, and `best` decided by their median."""
        vars(self).update(state)
        if "tuned" not in state and self.thresholds is not None and self.estimators is not None:
            vars(self)["tuned"] = tuple(map(self._at_median, self.estimators, self.thresholds))

    def _at_median(self, model: Estimator, thresholds: Array) -> Any:
        median = np.ma.median(np.ma.masked_invalid(thresholds), axis=0)  # type: ignore[no-untyped-call]
        if self.pos_label is None:
            return LabelThresholdClassifier(model, median.tolist())
        return FixedThresholdClassifier(model, threshold=median.item(), pos_label=self.pos_label)

    def __repr__(self) -> str:
        def table(title: str, columns: dict[str, list[str]], first: int = 0) -> str:
            rows = list(zip(self.names, *columns.values(), strict=True))[first:]
            return aligned([[title, *columns], *rows])

        def means(pattern: str, values: Array) -> list[str]:
            return _pairs(pattern, _moments(values)[0], np.full(len(values), np.nan))

        n_folds = self.n_rows.shape[1]
        levels = {m: _pairs(".3f", self.mean(m), self.std(m)) for m in self.scores}
        gains = {
            m: _pairs("+.3f", self.difference(m), self.difference_error(m)) for m in self.scores
        }
        effort = {
            "rows": means(",.0f", self.n_rows),
            "resample (s)": means(".3f", self.resample_times),
            "fit (s)": means(".3f", self.fit_times),
        }
        if self.thresholds is not None and self.thresholds.ndim == 2:
            effort["threshold"] = means(".3f", self.thresholds)
        for title, ratios in self._share_columns().items():
            effort[title] = means(".2f", ratios[:, None])
        parts = [
            table(f"mean ± sd, {n_folds} folds", levels),
            table("gain ± standard error", gains, first=1),
            table("for each fold", effort),
        ]
        if self.pos_label is not None:
            parts[0] += f"\n(positive: {self.pos_label})"
        if self.part_scores:
            parts.append("There is one split, so the errors come from parts of its held-out rows.")
        moved = [metric for metric in self.scores if metric in _AT_A_THRESHOLD]
        if moved and self.thresholds is None and self.pos_label is not None:
            parts.append(
                f"A gain in {' or '.join(moved)} may only be a moved threshold. "
                "Set tune_threshold to find out."
            )
        for name in self.names:
            if errors := [text for (failed, _), text in self.failures.items() if failed == name]:
                parts.append(f"{name} failed on {len(errors)} of {n_folds} folds: {errors[0]}")
        if self.metric is not None and not np.isnan(self.scores[self.metric][0]).all():
            parts.append(textwrap.fill(self.recommendation(self.metric), 100))
        elif self.n_collapsed:
            parts.append(textwrap.fill(self._word_on_collapse(), 100))
        return "\n\n".join(parts)
