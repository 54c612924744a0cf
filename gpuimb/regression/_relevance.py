"""How much each value of a target matters, from 0 to 1."""

from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator

from gpuimb._core.arrays import Array
from gpuimb._inputs.quantities import read_numbers

_WHISKER = 1.5  # times the box's height


def refuse_constant(values: Array) -> None:
    if values.min() == values.max():
        raise ValueError(
            f"y is constant: every target is {values[0]:g}, so none is rarer than another. Check "
            "that the right column was passed."
        )


def box_plot_points(values: Array) -> Array:
    """0 at the median, and on each side 1 at the whisker if there are outliers beyond it."""
    ordered = np.sort(values)
    half = (len(ordered) + 1) // 2
    low, median, high = (np.median(v) for v in (ordered[:half], ordered, ordered[-half:]))
    first = np.searchsorted(ordered, low - _WHISKER * (high - low), side="left")
    last = np.searchsorted(ordered, high + _WHISKER * (high - low), side="right") - 1
    # Where most values are equal a whisker can lie on the median. The first outlier then stands in.
    below = [(ordered[first - (ordered[first] == median)], 1)] if first > 0 else []
    above = [(ordered[last + (ordered[last] == median)], 1)] if last < len(ordered) - 1 else []
    return np.array([*below, (median, 0), *above], np.float64)


def checked_points(given: Any, name: str) -> Array:
    refusal = ValueError(
        f"{name} must be two or more (target, relevance) pairs, with distinct finite targets and "
        f"each relevance from 0 to 1, such as [(20, 0), (90, 1)]. It is {given!r}."
    )
    try:
        points = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise refusal from None
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2:
        raise refusal
    points = points[np.argsort(points[:, 0])]
    targets, heights = points.T
    in_range = np.isfinite(targets).all() and ((heights >= 0) & (heights <= 1)).all()
    if not in_range or not (np.diff(targets) > 0).all():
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


def relevance(y: Any, *, at: Any = None, points: Any = None) -> Array:
    """How rare each target is: 0 at the median, rising to 1 toward the outliers (Ribeiro, 2011).

    The curve is drawn through y's box plot. It reaches 1 at each whisker that has outliers beyond
    it, and stays there. On a side with no outliers it is 0. An outlier lies more than 1.5 times
    the box's height outside the box, which spans the middle half of y.

    Parameters
    ----------
    y : array, series or list of shape (n_rows,)
        The targets: finite numbers, not all equal.
    at : array, series, list or None, default=None
        Other values to read y's curve at, such as a test set's targets. None reads it at y.
    points : list of (target, relevance) pairs, or None, default=None
        Draw the curve through these, and not through the box plot.

    Returns
    -------
    ndarray
        A number from 0 to 1 for each value, on the host.

    Examples
    --------
    >>> relevance([1, 2, 3, 4, 5, 6, 50])
    array([0. , 0. , 0. , 0. , 0.5, 1. , 1. ])
    >>> relevance([10, 55, 100], points=[(20, 0), (90, 1)])
    array([0. , 0.5, 1. ])
    """
    _, values = read_numbers(y)
    if points is None:
        refuse_constant(values)
    chosen = box_plot_points(values) if points is None else checked_points(points, "points")
    return curve_through(chosen, values if at is None else read_numbers(at, name="at")[1])
