"""How much each value of a quantity matters, from 0 to 1."""

from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from gpuimb._core import rules
from gpuimb._core.arrays import Array

RELEVANCE = rules.one_of("adjusted") | rules.CALLABLE | rules.SEQUENCE | rules.NONE
_SKEW_SAMPLE = 2001  # evenly spaced values
_WHISKER = 1.5  # times the box's height


def refuse_constant(values: Array) -> None:
    if values.min() == values.max():
        raise ValueError(
            f"y is constant: every value is {values[0]:g}, so none is rarer than another. Check "
            "that the right column was passed."
        )


def _hinges(ordered: Array) -> list[float]:
    half = (len(ordered) + 1) // 2
    return [np.median(part) for part in (ordered[:half], ordered, ordered[-half:])]


def box_plot_points(values: Array) -> Array:
    """0 at the median, and on each side 1 at the whisker if there are outliers beyond it."""
    ordered = np.sort(values)
    low, median, high = _hinges(ordered)
    first = np.searchsorted(ordered, low - _WHISKER * (high - low), side="left")
    last = np.searchsorted(ordered, high + _WHISKER * (high - low), side="right") - 1
    # Where most values are equal a whisker can lie on the median. The first outlier then stands in.
    below = [(ordered[first - (ordered[first] == median)], 1)] if first > 0 else []
    above = [(ordered[last + (ordered[last] == median)], 1)] if last < len(ordered) - 1 else []
    return np.array([*below, (median, 0), *above], np.float64)


def _medcouple(ordered: Array) -> float:
    """A skewness from -1 to 1 that outliers do not sway (Brys, Hubert and Struyf, 2004)."""
    if len(ordered) > _SKEW_SAMPLE:
        ordered = ordered[np.linspace(0, len(ordered) - 1, _SKEW_SAMPLE).round().astype(int)]
    offsets = ordered - np.median(ordered)
    above, below = offsets[offsets >= 0, None], offsets[offsets <= 0]
    with np.errstate(invalid="ignore"):
        leans = (above + below) / (above - below)
    ties = np.arange(np.count_nonzero(offsets == 0))
    leans[np.isnan(leans)] = np.sign(ties[:, None] + ties + 1 - len(ties)).ravel()
    return float(np.median(leans))


def adjusted_points(values: Array) -> Array:
    """1 at both fences of the box plot that allows for skew (Hubert and Vandervieren, 2008)."""
    ordered = np.sort(values)
    (low, median, high), skew = _hinges(ordered), _medcouple(ordered)
    if low == high:
        return box_plot_points(values)
    down, up = np.exp(skew * np.array([-4, 3] if skew >= 0 else [-3, 4])) * _WHISKER * (high - low)
    return np.array([(low - down, 1), (median, 0), (high + up, 1)])


def checked_points(given: Any, name: str) -> Array:
    refusal = ValueError(
        f"{name} must be two or more (value, relevance) pairs, with distinct finite values and "
        f"each relevance from 0 to 1, such as [(20, 0), (90, 1)]. It is {given!r}."
    )
    try:
        points = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise refusal from None
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2:
        raise refusal
    points = points[np.argsort(points[:, 0])]
    values, heights = points.T
    in_range = np.isfinite(values).all() and ((heights >= 0) & (heights <= 1)).all()
    if not in_range or not (np.diff(values) > 0).all():
        raise refusal
    return points


def curve_through(points: Array, at: Array) -> Array:
    """A cubic between each two points that never overshoots them, and is level beyond the ends."""
    knots, heights = points.T
    if len(knots) == 1:
        return np.full(len(at), heights[0])
    slopes = np.r_[0.0, PchipInterpolator(knots, heights)(knots[1:-1], 1), 0.0]
    left = np.searchsorted(knots[1:-1], at, side="right")
    width = np.diff(knots)[left]
    # In Hermite's form the points, and the middle of a level-ended piece, come out exact.
    t = np.clip((at - knots[left]) / width, 0, 1)
    rise = t * t * (3 - 2 * t)
    curve = np.where(t == 1, heights[left + 1], heights[left] + rise * np.diff(heights)[left])
    curve += width * t * (1 - t) * (slopes[left] * (1 - t) - slopes[left + 1] * t)
    return np.clip(curve, 0, 1)


def fitted_relevance(given: Any, values: Array, name: str = "relevance") -> Any:
    """From a `relevance` parameter and the training y, a function or a curve's points."""
    rules.check_values("Relevance", {name: RELEVANCE}, {name: given})
    if given is None or isinstance(given, str):
        refuse_constant(values)
        return (box_plot_points if given is None else adjusted_points)(values)
    is_flat = isinstance(given, np.ndarray) and given.shape == (1, 2)  # a box plot with no outliers
    return given if callable(given) or is_flat else checked_points(given, name)


def relevance_at(fitted: Any, values: Array) -> Array:
    if not callable(fitted):
        return curve_through(fitted, values)
    scores = np.asarray(fitted(values.copy()), np.float64)
    if scores.shape != values.shape or not ((scores >= 0) & (scores <= 1)).all():
        raise ValueError(
            f"The relevance function was given {len(values):,} values, and returned shape "
            f"{scores.shape} with values from {scores.min():g} to {scores.max():g}. Return a "
            "number from 0 to 1 for each."
        )
    return scores
