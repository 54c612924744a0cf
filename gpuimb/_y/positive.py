"""Which of two classes is the positive one, when the user has not said."""

from typing import Any

import numpy as np

from gpuimb._core.arrays import Array

_RARE = 0.4  # of the rows. Near a half, a split or a sampler could make the other class the rarer


def _has_one(labels: list[Any]) -> bool:
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def of_a_model(labels: list[Any], sizes: list[int], *, is_required: bool) -> Any:
    """A model's positive class: a clearly rare one, else 1 or True, else the rarer unless
    `is_required`.
    """
    rarer = labels[-1 if sizes[-1] <= sizes[0] else 0]
    if min(sizes) < _RARE * sum(sizes):
        return rarer
    if _has_one(labels):
        return labels[-1]
    if is_required:
        raise ValueError(
            f"The classes are {labels}, and neither is rare, so it is unclear which one the costs "
            "or the limit are about. Give pos_label."
        )
    return rarer


def of_a_score(labels: list[Any], y_true: Array, *, is_required: bool = False) -> Any:
    """A score's positive class.

    1 or True comes first, since it is not told which model it scores.
    """
    if _has_one(labels):
        return labels[-1] if 1 in labels else 1
    sizes = [int(np.count_nonzero(y_true == label)) for label in labels]
    return of_a_model(labels, sizes, is_required=is_required)
