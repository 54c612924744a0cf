"""Multi-label random under-sampling."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed
from gpuimb.extend import LabelSetData
from gpuimb.multilabel._base import BaseMultilabelSampler


class MLRUS(BaseMultilabelSampler):
    """Drop rows, at random, that bear no rare label (Charte et al., 2015).

    A label is rare when its imbalance ratio is above the mean: see `imbalance_ratios`. If all
    labels are equally common, nothing is dropped. No label is left with fewer rows than a rare one
    has. The rows that remain keep their order. X may hold anything, since no distance is measured.

    Parameters
    ----------
    percentage : float, default=25
        The most rows to drop, as a percentage of the input's.
    scarce_labels : {"raise", "allow"}, default="raise"
        What to do about a label that no row bears, as can happen in a fold. "allow" keeps its
        column of zeros, and leaves it out of the mean ratio.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.

    Attributes
    ----------
    imbalance_ratios_ : ndarray of shape (n_labels,)
        For each label of the input, the commonest label's count over its own.
    sampling_strategy_ : dict
        From each rare label, by column name or number, to how many input rows bear it.
    sample_indices_ : ndarray
        The input row behind each output row.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray
        Their names. Set when X is a frame whose column names are all text.

    Examples
    --------
    >>> X, y = [["a"], ["b"], ["c"], ["d"]], [[1, 0], [1, 0], [1, 0], [1, 1]]
    >>> MLRUS(percentage=50, random_state=0).fit_resample(X, y)
    ([['a'], ['d']], [[1, 0], [1, 1]])
    """

    _rules: ClassVar = {"percentage": rules.number(0, 100)}

    def __init__(
        self, percentage: float = 25, *, scarce_labels: str = "raise", random_state: Seed = None
    ) -> None:
        self.percentage = percentage
        self.scarce_labels = scarce_labels
        self.random_state = random_state

    def _resample(self, data: LabelSetData, rare: list[int]) -> Recipe:
        allowed = int(len(data) * self.percentage / 100) if rare else 0
        candidates = np.flatnonzero(data.host_flags[:, rare].getnnz(axis=1) == 0)
        candidates = check_random_state(self.random_state).permutation(candidates)
        # A label that is dropped below a rare one would be rare itself, or gone.
        spare = np.maximum(np.array(data.sizes) - max((data.sizes[c] for c in rare), default=1), 0)
        while True:
            drawn = candidates[:allowed]
            if not len(short := np.flatnonzero(data.host_flags[drawn].getnnz(axis=0) > spare)):
                break
            bearers = np.flatnonzero(data.host_flags[candidates, short[0]].toarray())
            candidates = np.delete(candidates, bearers[spare[short[0]] :])
        dropped = np.zeros(len(data), bool)
        dropped[drawn] = True
        return data.without(data.xp.asarray(dropped))

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.reads = "nothing"
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
