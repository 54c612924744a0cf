"""Random over-sampling."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.recipe import Block, Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.text import plain_label
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import Data, Take, trusted
from gpuimb.over_sampling.base import BaseOverSampler


class RandomOverSampler(BaseOverSampler):
    """Repeat rows at random. Without `shrinkage`, X may hold anything, in any number of dimensions.

    Resampling before a split or a search leaks test rows into training. Use a pipeline:
    `gpuimb.pipeline.make_pipeline(RandomOverSampler(), classifier)`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes grow, and to what size. "auto" (or "not majority"), "minority", "not minority"
        and "all" name classes, which grow to the size of the largest. A float in (0, 1] raises each
        class to at least that share of the largest. A dict maps a label to the size wanted, and a
        function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    shrinkage : float, dict from label to float, or None
        Add Gaussian noise to each repeat (a smoothed bootstrap). 1 is the width that Silverman's
        rule gives, and 0.5 is half of it.
    cover : bool
        Repeat the whole class as often as it fits, and draw only the rest, without replacement.
    clip : bool
        Keep each new value within its column's range in the input. Without it, a warning says when
        a column that had no negative values gets some.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.
    shrinkage_ : dict or None
        The shrinkage for each label.

    >>> RandomOverSampler().fit_resample([["a"], ["b"], ["c"]], [0, 0, 1])
    ([['a'], ['b'], ['c'], ['c']], [0, 0, 1, 1])
    """

    _rules: ClassVar = {
        "shrinkage": rules.number(0) | rules.instance(Mapping) | rules.NONE,
        "cover": rules.BOOLEAN,
    }
    clip = False  # also for a sampler that was pickled before it had the parameter

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        shrinkage: Any = None,
        cover: bool = False,
        clip: bool = False,
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.shrinkage = shrinkage
        self.cover = cover
        self.clip = clip

    def _pairs(self, sizes: list[int], targets: dict[int, int]) -> float:
        return 0.0

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        self.shrinkage_ = self._shrinkage_by_label()
        rng = check_random_state(self.random_state)
        blocks: list[Block] = [Take(slice(0, len(data)))]
        for code, n in targets.items():
            rows, size = data.rows_of(code), data.sizes[code]
            if self.cover:
                whole = np.tile(np.arange(size), n // size)
                drawn = np.concatenate([whole, rng.permutation(size)[: n % size]])
            else:
                drawn = rng.randint(0, size, n)
            repeats = rows[data.xp.asarray(drawn)]
            if self.shrinkage_ is None:
                blocks.append(Take(repeats))
            else:
                width = data.features.n_numbers
                bandwidth = (4 / ((width + 2) * len(data))) ** (1 / (width + 4))
                factor = self.shrinkage_[data.classes[code]] * bandwidth
                blocks.append(data.features.jittered(repeats, rows, factor, rng))
        return data.recipe(*blocks)

    def _shrinkage_by_label(self) -> Any:
        if isinstance(self.shrinkage, Real):
            return dict.fromkeys(self.sampling_strategy_, self.shrinkage)
        if self.shrinkage is not None:
            for label in {**self.sampling_strategy_, **self.shrinkage}:
                if not rules.number(0).accepts(self.shrinkage.get(label)):
                    raise ValueError(
                        f"shrinkage has {self.shrinkage.get(label)} for class "
                        f"{plain_label(label)!r}. Give each growing class a factor of 0 or more."
                    )
        return self.shrinkage

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        tags.sampler_tags.reads = "nothing" if self.shrinkage is None else "distances"
        tags.input_tags.allow_nan = tags.input_tags.string = self.shrinkage is None
        return tags
