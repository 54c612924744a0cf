"""The result of compare_samplers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.text import aligned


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
        The first is the baseline, "no resampling".
    scores : dict from metric to array
    resample_times, fit_times : array
        Seconds in the sampler, and in the estimator's fit.
    n_rows : array
        Training rows after resampling.
    failures : dict from (name, fold) to the error's text
    test_ratio : float
        Test rows over training rows, in the mean fold.
    """

    names: tuple[str, ...]
    scores: dict[str, Array]
    resample_times: Array
    fit_times: Array
    n_rows: Array
    failures: dict[tuple[str, int], str]
    test_ratio: float

    def _scores_of(self, metric: str) -> Array:
        if metric not in self.scores:
            raise ValueError(f"{metric!r} was not scored. Use one of {list(self.scores)}.")
        return self.scores[metric]

    def _paired(self, metric: str) -> tuple[Array, Array, Array]:
        return _moments(self._scores_of(metric) - self._scores_of(metric)[0])

    def mean(self, metric: str) -> Array:
        """The mean score."""
        return _moments(self._scores_of(metric))[0]

    def std(self, metric: str) -> Array:
        """The scores' sample standard deviation."""
        return np.sqrt(_moments(self._scores_of(metric))[1])

    def difference(self, metric: str) -> Array:
        """The mean of the score less the baseline's on the same fold."""
        return self._paired(metric)[0]

    def difference_error(self, metric: str) -> Array:
        """The standard error of `difference`. Under two of these is no evidence of a difference.

        It is widened for the training rows that folds share (Nadeau and Bengio, 2003).
        """
        _, variance, n = self._paired(metric)
        return np.sqrt(variance * (1 / np.maximum(n, 1) + self.test_ratio))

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
        return columns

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
        parts = [
            table(f"mean ± sd, {n_folds} folds", levels),
            table("gain ± standard error", gains, first=1),
            table("for each fold", costs),
        ]
        for name in self.names:
            if errors := [text for (failed, _), text in self.failures.items() if failed == name]:
                parts.append(f"{name} failed on {len(errors)} of {n_folds} folds: {errors[0]}")
        return "\n\n".join(parts)
