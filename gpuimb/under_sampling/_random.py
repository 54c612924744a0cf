"""Random under-sampling."""

from typing import ClassVar

from sklearn.utils import check_random_state

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Recipe
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Seed, Strategy
from gpuimb.extend import Data, trusted
from gpuimb.under_sampling.base import BaseUnderSampler


class RandomUnderSampler(BaseUnderSampler):
    """Keep rows at random. X may hold anything, in any number of dimensions.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        Which classes shrink, and to what size. "auto" (or "not minority"), "majority", "not
        majority" and "all" name classes, which shrink to the size of the smallest. A float in (0,
        1] cuts each class to at most the size of the smallest divided by it. A dict maps a label to
        the size wanted, and a function of y returns such a dict.
    random_state : int, RandomState or None
        The seed. The same int gives the same rows on every back end.
    replacement : bool
        Whether a row can be drawn more than once.

    Attributes
    ----------
    sample_indices_ : ndarray
        The input row that each output row is.

    >>> RandomUnderSampler(random_state=0).fit_resample([["a"], ["b"], ["c"]], [0, 0, 1])
    ([['b'], ['c']], [0, 1])
    """

    _rules: ClassVar = {"replacement": rules.BOOLEAN}

    def __init__(
        self,
        *,
        sampling_strategy: Strategy = "auto",
        random_state: Seed = None,
        replacement: bool = False,
    ) -> None:
        super().__init__(sampling_strategy)
        self.random_state = random_state
        self.replacement = replacement

    @trusted
    def choose(self, data: Data, targets: dict[int, int]) -> Recipe:
        rng = check_random_state(self.random_state)

        def draw(code: int, rows: Array) -> Array:
            size, n = len(rows), targets[code]
            drawn = rng.randint(0, size, n) if self.replacement else rng.permutation(size)[:n]
            return rows[data.xp.asarray(drawn)]

        return data.keeping(targets, draw)

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = tags.sampler_tags.keeps_index = True
        tags.sampler_tags.reads = "nothing"
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
