"""The relevance of a quantity's values, for users to read."""

from typing import Any

from gpuimb._core.arrays import Array
from gpuimb._core.types import PerRow
from gpuimb._y.quantities import numbers_of
from gpuimb._y.relevance import fitted_relevance, relevance_at


def relevance(y: PerRow, *, at: Any = None, points: Any = None) -> Array:
    """How rare each value is: 0 at the median, rising to 1 toward the outliers (Ribeiro, 2011).

    The curve is drawn through y's box plot. It reaches 1 at each whisker that has outliers beyond
    it, and stays there. On a side with no outliers it is 0. An outlier lies more than 1.5 times
    the box's height outside the box, which spans the middle half of y.

    Parameters
    ----------
    y : array, series or list of shape (n_rows,)
        Finite numbers, not all equal.
    at : array, series, list or None, default=None
        Other values to read y's curve at, such as a test set's. None reads it at y.
    points : list of (value, relevance) pairs, "adjusted" or None, default=None
        Draw the curve through these, and not through the box plot. "adjusted" is the box plot that
        allows for skew, as in R's IRon.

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
    values = numbers_of(y)
    curve = fitted_relevance(points, values, "points")
    return relevance_at(curve, values if at is None else numbers_of(at, "at"))
