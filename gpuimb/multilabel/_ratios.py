"""How rare each label is."""

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.text import label_name, listed
from gpuimb._core.types import PerRow
from gpuimb.extend import count_labels


def ratios_of(sizes: list[int]) -> Array:
    """Each label's imbalance ratio, which is infinite for one with no rows."""
    if not any(sizes):
        raise ValueError("y is all zeros: no row bears any label. Put 1 where a row has a label.")
    with np.errstate(divide="ignore"):
        return max(sizes) / np.array(sizes, np.float64)


def mean_ratio(ratios: Array) -> float:
    return float(ratios[np.isfinite(ratios)].mean())


def refuse_empty_labels(labels: Array, ratios: Array, other_fix: str = "") -> None:
    if empty := [label_name(label) for label in labels[np.isinf(ratios)]]:
        raise ValueError(
            f"No row bears {listed(empty)}, so there is no imbalance ratio to go by. Drop such "
            f"columns of y{other_fix}."
        )


def imbalance_ratios(y: PerRow) -> Array:
    """For each label, how many times more rows the commonest label has (Charte et al., 2015).

    The commonest label's ratio is 1. The samplers call a label rare when its ratio is above the
    mean of all the ratios.

    Parameters
    ----------
    y : array, sparse matrix or frame of shape (n_rows, n_labels)
        1 or True where a row bears a label, and 0 or False elsewhere. Every label needs a row.

    Returns
    -------
    ndarray of shape (n_labels,)
        The ratios, in the order of y's columns, on the host.

    Examples
    --------
    >>> imbalance_ratios([[1, 0, 0], [1, 1, 0], [1, 1, 0], [1, 0, 1]])
    array([1., 2., 4.])
    """
    labels, counts = count_labels(y)
    ratios = ratios_of(counts)
    refuse_empty_labels(labels, ratios)
    return ratios
