"""Multi-label random over-sampling."""

from collections import deque
from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed
from gpuimb.extend import LabelSetData, Take
from gpuimb.multilabel._base import BaseMultilabelSampler
from gpuimb.multilabel._ratios import mean_ratio


class MLROS(BaseMultilabelSampler):
    """Copy rows that bear rare labels (Charte et al., 2015).

    A label is rare when its imbalance ratio is above the mean: see `imbalance_ratios`. The rare
    labels take turns to have one of their rows, drawn at random, copied with all its labels. A
    label leaves the turns once its ratio has come down to the input's mean. The copies follow the
    input rows. X may hold anything, since no distance is measured.

    Parameters
    ----------
    percentage : float, default=25
        The most rows to add, as a percentage of the input's.
    scarce_labels : {"raise", "allow"}, default="raise"
        What to do about a label that no row bears, as can happen in a fold. "allow" keeps its
        column of zeros, and leaves it out of the mean ratio.
    random_state : int, RandomState or None, default=None
        Fixes the random draws. An int gives the same rows on every call and every back end.
    stop_at_mean : bool, default=True
        False keeps every rare label in the turns until the full percentage is added, as R's
        mldr.resampling does.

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
    >>> X, y = [["a"], ["b"], ["c"], ["d"]], [[1, 0], [1, 0], [1, 0], [0, 1]]
    >>> MLROS().fit_resample(X, y)
    ([['a'], ['b'], ['c'], ['d'], ['d']], [[1, 0], [1, 0], [1, 0], [0, 1], [0, 1]])
    """

    _rules: ClassVar = {"percentage": rules.number(0, 1e6), "stop_at_mean": rules.BOOLEAN}
    stop_at_mean = True  # also for a sampler that was pickled before it had the parameter

    def __init__(
        self,
        percentage: float = 25,
        *,
        scarce_labels: str = "raise",
        random_state: Seed = None,
        stop_at_mean: bool = True,
    ) -> None:
        self.percentage = percentage
        self.scarce_labels = scarce_labels
        self.random_state = random_state
        self.stop_at_mean = stop_at_mean

    def _resample(self, data: LabelSetData, rare: list[int]) -> Recipe:
        draw = check_random_state(self.random_state).random_sample
        allowed, mean = int(len(data) * self.percentage / 100), mean_ratio(self.imbalance_ratios_)
        if rare and not self.stop_at_mean:
            data.check_room(2 * allowed)  # a list's numbers are as large again as a Plan's
        # Each copy changes the counts that decide the next, so this is a loop. An array's `data`,
        # a memoryview, gives it plain ints, which are quicker than NumPy's.
        starts, labels = data.host_flags.indptr.data, data.host_flags.indices.data
        turns = deque((label, to_host(data.rows_of(label)).data) for label in rare)
        counts, commonest = list(data.sizes), max(data.sizes)
        copies: list[int] = []
        while turns and len(copies) < allowed:
            label, rows = turns.popleft()
            row = rows[int(draw() * len(rows))]
            copies.append(row)
            for borne in labels[starts[row] : starts[row + 1]]:
                counts[borne] += 1
                commonest += counts[borne] > commonest
            if commonest / counts[label] > mean or not self.stop_at_mean:
                turns.append((label, rows))
        added = data.xp.asarray(np.array(copies, np.int64))
        return data.recipe(Take(slice(0, len(data))), Take(added))

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.reads = "nothing"
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
