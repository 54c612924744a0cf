"""True probabilities from a model's scores, in the same order."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import boxcox, expit, logit

from cpu_fallback.threads import single_threaded_blas
from gpuimb._core.arrays import Array

_TINY = 1e-30  # which float32 can still hold
# Box-Cox at so small a power is all but the logarithm, which skl2onnx 1.20 turns into NaN.
POWER = 2.0**-8
_LEAST_SLOPE = 1e-3  # above 0, so that even scores that tell nothing keep their order


def _terms(scores: Array, floors: tuple[float, float] | None) -> Array:
    scores = scores.astype(np.float64)
    if floors is None:
        return scores[:, None]
    return boxcox(np.c_[scores, 1 - scores] + floors, POWER) * [1, -1]


class Calibration(NamedTuple):
    """Beta calibration (Kull et al., 2017): a logistic model of log p and log(1 - p).

    Scores that are no probabilities have no `floors`, and are its one term.
    """

    slopes: tuple[float, ...]
    intercept: float
    floors: tuple[float, float] | None  # added to p and to 1 - p, which a forest makes 0

    def log_odds(self, scores: Array) -> Array:
        return np.einsum("ij,j", _terms(scores, self.floors), self.slopes) + self.intercept

    def table(self, scores: Array) -> Array:
        """Both classes' probabilities, each with its own precision near 0."""
        return expit(self.log_odds(scores)[:, None] * [-1, 1])


def _floor(values: Array) -> float:
    """What stands in for a probability of zero: half of the least one above it."""
    return max(float(values[values > 0].min(initial=1)) / 2, _TINY) if not values.all() else _TINY


def fit_calibration(
    scores: Array, outcomes: Array, weights: Array | None, *, are_probabilities: bool
) -> Calibration:
    floors = (_floor(scores), _floor(1 - scores)) if are_probabilities else None
    # Platt's targets stop short of 0 and 1, so classes that do not overlap still have a best fit.
    n_true = outcomes.sum()
    targets = np.where(outcomes, (n_true + 1) / (n_true + 2), 1 / (len(scores) - n_true + 2))
    return fit_to_probabilities(scores, targets, weights, floors)


def fit_to_probabilities(
    scores: Array, targets: Array, weights: Array | None, floors: tuple[float, float] | None
) -> Calibration:
    terms = _terms(scores, floors)
    centre, unit = terms.mean(axis=0), np.where(terms.std(axis=0) > 0, terms.std(axis=0), 1)
    design = np.c_[(terms - centre) / unit, np.ones(len(terms))]
    shares = np.full(len(terms), 1 / len(terms)) if weights is None else weights / weights.sum()

    def loss(factors: Array) -> tuple[float, Array]:
        odds = design @ factors
        value = shares @ (np.logaddexp(0, odds) - targets * odds)
        return value, (shares * (expit(odds) - targets)) @ design

    start = np.r_[np.full(len(unit), 0.5), logit((shares * targets).sum())]
    bounds = [(_LEAST_SLOPE, None)] * len(unit) + [(None, None)]
    with single_threaded_blas():  # whose idle threads would spin, and slow the next fit
        *slopes, level = minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x
    return Calibration(
        tuple((slopes / unit).tolist()), float(level - centre / unit @ slopes), floors
    )
