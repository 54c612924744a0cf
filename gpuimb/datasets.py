"""Make imbalanced data from any data."""

from collections.abc import Mapping
from typing import Any

from gpuimb._core import rules
from gpuimb._core.types import PerRow, Seed, Table
from gpuimb._sampling.strategy import UNDER
from gpuimb._y.classes import read_labels
from gpuimb.under_sampling import RandomUnderSampler
from gpuimb.utils import check_sampling_strategy

__all__ = ["make_imbalance"]

_RULES = {"sampling_strategy": rules.instance(Mapping) | rules.CALLABLE, "verbose": rules.BOOLEAN}


def _sizes(y: PerRow) -> dict[Any, int]:
    labels = read_labels(y)
    return dict(zip(labels.classes.tolist(), labels.counts(), strict=True))


def make_imbalance(
    X: Table,
    y: PerRow,
    *,
    sampling_strategy: Any = None,
    random_state: Seed = None,
    verbose: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Drop random rows until the classes have the sizes given. X and y keep their type and place.

    Parameters
    ----------
    sampling_strategy : dict or callable
        From label to the rows to keep, or a function of y and `kwargs` that returns such a dict.
        Classes that it leaves out stay whole.
    random_state : int, RandomState or None
        The seed.
    verbose : bool
        Print the class sizes before and after.

    >>> make_imbalance([[1], [2], [3], [4]], [0, 0, 1, 1], sampling_strategy={1: 1})[1]
    [0, 0, 1]
    """
    rules.check_values("make_imbalance", _RULES, locals())
    sizes = check_sampling_strategy(sampling_strategy, y, UNDER, **kwargs)
    sampler = RandomUnderSampler(sampling_strategy=sizes, random_state=random_state)
    X_new, y_new = sampler.fit_resample(X, y)
    if verbose:
        print(f"Class sizes went from {_sizes(y)} to {_sizes(y_new)}.")
    return X_new, y_new
