"""The result of compare_samplers."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier

from gpuimb._core.arrays import Array
from gpuimb._core.text import aligned
from gpuimb.metrics._summary import OF_LABELS

_AT_A_THRESHOLD = {*OF_LABELS, "f1", "balanced_accuracy", "matthews_corrcoef"}


def _moments(table: Array) -> tuple[Array, Array, Array]:
    """Each row's mean, sample variance and count, over its values that are not NaN."""
    known = ~np.isnan(table)
    n = known.sum(axis=1)
    mean = np.where(known, table, 0).sum(axis=1) / np.where(n > 0, n, np.nan)
    squares = np.where(known, (table - mean[:, None]) ** 2, 0).sum(axis=1)
    return mean, squares / np.where(n > 1, n - 1, np.nan), n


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
        The candidates: "no resampling", then "balanced weights" if asked for, then the samplers.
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
        The tuned thresholds: probabilities of `pos_label`, or values of the decision function if
        the estimator has no `predict_proba`. None without `tune_threshold`.
    estimators : tuple of estimators or None
        Each candidate as one unfitted estimator, without its threshold. None in a result that was
        stored without them.
    pos_label : label or None
        The class that scores and thresholds are about. None for more than two classes.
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
    pos_label: Any = None

    def _scores_of(self, metric: str) -> Array:
        if metric not in self.scores:
            raise ValueError(f"{metric!r} was not scored. Use one of {list(self.scores)}.")
        return self.scores[metric]

    def _gains(self, metric: str, over: int) -> tuple[Array, Array]:
        """Each name's paired gain over one of them, and its standard error."""
        mean, variance, n = _moments(self._scores_of(metric) - self._scores_of(metric)[over])
        return mean, np.sqrt(variance * (1 / np.maximum(n, 1) + self.test_ratio))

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

    def best_name(self, metric: str) -> str:
        """The plainest candidate that no other beats on `metric` by two standard errors.

        The order of plainness is that of `names`. One that failed on any fold is left out.
        """
        is_scored = ~np.isnan(self._scores_of(metric))
        if is_scored[0].sum() < 2:
            raise ValueError(
                f"A standard error needs {metric!r} from two folds or more. Use more folds, and "
                "make sure that each holds out rows of every class."
            )
        complete = np.flatnonzero(is_scored[:, is_scored[0]].all(axis=1)).tolist()

        def is_beaten(row: int) -> bool:
            gains, errors = self._gains(metric, row)
            return bool((gains > 2 * errors)[complete].any())

        return next(self.names[row] for row in complete if not is_beaten(row))

    def best(self, metric: str) -> Any:
        """The candidate that `best_name` picks, as an unfitted estimator to fit on all your rows.

        It holds the preprocessing and the sampler or weights. If thresholds were tuned, it is
        scikit-learn's FixedThresholdClassifier, at the median of the folds' thresholds.
        """
        if self.estimators is None:
            raise ValueError(
                "This result was stored without its estimators. Use best_name, or compare again."
            )
        row = self.names.index(self.best_name(metric))
        model = clone(self.estimators[row])
        if self.thresholds is None:
            return model
        threshold = float(np.nanmedian(self.thresholds[row]))
        return FixedThresholdClassifier(model, threshold=threshold, pos_label=self.pos_label)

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
        if self.thresholds is not None:
            columns["threshold"] = _moments(self.thresholds)[0].tolist()
        return columns

    def __getstate__(self) -> dict[str, Any]:
        """The figures can be stored even if an estimator cannot, as when it holds a lambda."""
        try:
            pickle.dumps(self.estimators)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"estimators": None}
        return vars(self)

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
        costs = {
            "rows": means(",.0f", self.n_rows),
            "resample (s)": means(".3f", self.resample_times),
            "fit (s)": means(".3f", self.fit_times),
        }
        if self.thresholds is not None:
            costs["threshold"] = means(".3f", self.thresholds)
        parts = [
            table(f"mean ± sd, {n_folds} folds", levels),
            table("gain ± standard error", gains, first=1),
            table("for each fold", costs),
        ]
        moved = [metric for metric in self.scores if metric in _AT_A_THRESHOLD]
        if moved and self.thresholds is None and self.pos_label is not None:
            parts.append(
                f"A gain in {' or '.join(moved)} may only be a moved threshold. "
                "Set tune_threshold to find out."
            )
        for name in self.names:
            if errors := [text for (failed, _), text in self.failures.items() if failed == name]:
                parts.append(f"{name} failed on {len(errors)} of {n_folds} folds: {errors[0]}")
        return "\n\n".join(parts)
