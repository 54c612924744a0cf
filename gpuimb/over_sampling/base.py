"""The base of the over-samplers."""

from collections.abc import Mapping
from typing import ClassVar

from gpuimb._core import rules
from gpuimb._core.tags import TagsOfSampler
from gpuimb.base import BaseSampler

__all__ = ["BaseOverSampler"]


class BaseOverSampler(BaseSampler):
    """A sampler whose `sampling_strategy_` says how many rows to add to each class.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes grow, and to what size. One of:

        - a name: "auto" or "not majority", "minority", "not minority", "all".
          The classes named grow to the size of the largest;
        - a ratio in (0, 1], minority over majority after resampling. Of several classes, each
          grows to at least that share of the largest, and those that have it are left alone;
        - a dict from label to the size wanted, or a function of y that returns one.
    """

    _sampling_type = "over-sampling"
    _rules: ClassVar = {
        "sampling_strategy": rules.one_of("auto", "minority", "not minority", "not majority", "all")
        | rules.number(0, 1, above=True)
        | rules.instance(Mapping)
        | rules.CALLABLE
    }

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.only_adds = True
        return tags
