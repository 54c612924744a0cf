"""SMOTE."""

from typing import ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Block
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import NeighbourChoice, Seed, Strategy
from gpuimb.over_sampling._family import BaseSMOTE, Deficit


class SMOTE(BaseSMOTE):
    """Make new rows between nearby rows of a class (Chawla et al., 2002).

    Each new row lies at a random point on the line from a random row, its source, to one of that
    row's nearest rows of the same class, its partner.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(SMOTE(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    k_neighbors : int or neighbours object
        A new row's partner is drawn from this many nearest rows of its source's class. An object
        such as scikit-learn's `NearestNeighbors` counts the row itself, so its `n_neighbors` is one
        more.
    n_per_sample : int or None
        The paper's form: make exactly this many new rows from every row of each class that
        `sampling_strategy` names, whatever size that comes to.
    ensure_counts : bool
        End every class exactly on its target. With a warning, this lowers the number of neighbours
        for a tiny class and leaves alone a class that is already past its target. Without it, both
        are errors.
    metric : "euclidean" or "cosine"
        How nearness is measured: by straight-line distance, or by the angle between two rows, which
        suits embeddings and text.

    Attributes
    ----------
    nn_k_ : estimator
        The settings of the search for partners, as an unfitted scikit-learn object.

    >>> X, y = [[0.0], [1.0], [2.0], [10.0], [11.0]], [0, 0, 0, 1, 1]
    >>> SMOTE(k_neighbors=1, random_state=0).fit_resample(X, y)[1]
    [0, 0, 0, 1, 1, 1]
    """

    _rules: ClassVar = {"n_per_sample": rules.integer() | rules.NONE}
    n_per_sample: int | None = None

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        k_neighbors: NeighbourChoice = 5,
        n_per_sample: int | None = None,
        ensure_counts: bool = False,
        metric: str = "euclidean",
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.k_neighbors = k_neighbors
        self.n_per_sample = n_per_sample
        self.ensure_counts = ensure_counts
        self.metric = metric

    def _set_targets(
        self, classes: Array, sizes: list[int], codes: Array, overall: list[int] | None = None
    ) -> dict[int, int]:
        targets = super()._set_targets(classes, sizes, codes, overall)
        if self.n_per_sample is not None:
            if not isinstance(self.sampling_strategy, str):
                raise ValueError(
                    "n_per_sample and sampling_strategy both set the number of new rows. With "
                    "n_per_sample, let sampling_strategy be a name such as 'auto'."
                )
            for code in targets:
                targets[code] = sizes[code] * self.n_per_sample
                self.sampling_strategy_[classes[code]] = targets[code]
        return targets

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return sum(float(sizes[code]) ** 2 for code, n in targets.items() if n)

    def _grow(self, deficit: Deficit, shared: None) -> list[Block]:
        if self.n_per_sample is None:
            return [self._smote(deficit, deficit.rows, deficit.n)]
        counts = np.full(len(deficit.rows), self.n_per_sample)
        drawn = deficit.draws(check_random_state(self.random_state), deficit.k, int(counts.sum()))
        return [self._spread_counts(deficit, deficit.neighbours(deficit.rows), counts, *drawn())]

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.may_miss = ""
        return tags
