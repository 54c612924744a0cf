"""Notice a baseline that has broken down, beside which any sampler would seem to help."""

import numpy as np

from gpuimb._core.arrays import Array

_CERTAIN = 1e-7
_FEWEST, _LEAST_SHARE = 3, 0.02  # of the rarer class's rows


def _n_certain_and_wrong(scores: Array, is_positive: Array) -> int:
    """Count the rows on which a model is certain and wrong, both ways or for most of one class."""
    sides = scores[is_positive] < _CERTAIN, scores[~is_positive] > 1 - _CERTAIN
    lost = [side.sum() for side in sides if 2 * side.sum() > len(side)]
    return int(max([min(side.sum() for side in sides), *lost]))


def has_collapsed(scores: Array, is_positive: Array) -> bool:
    """Whether the baseline broke down on a fold.

    `scores` has a row for each candidate, its own first.

    Boosted trees do it on a very rare class, when a leaf of a few rows takes a huge value.
    """
    own, *others = (row for i, row in enumerate(scores) if not i or not np.isnan(row).any())
    if np.ptp(own) == 0:
        return any(np.ptp(row) > 0 for row in others)
    enough = max(_FEWEST, _LEAST_SHARE * min(is_positive.sum(), (~is_positive).sum()))
    usual = min((_n_certain_and_wrong(row, is_positive) for row in others), default=0)
    is_wrong = _n_certain_and_wrong(own, is_positive) >= max(enough, 4 * usual)
    # A tree or a vote is certain by nature, but gives no probability that is nearly 0 or 1.
    nearest = np.minimum(own, 1 - own)
    return is_wrong and bool(((nearest > 0) & (nearest < _CERTAIN)).any())
