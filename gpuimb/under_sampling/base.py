"""The bases of the under-samplers."""

from collections.abc import Mapping
from typing import ClassVar

from gpuimb._core import rules
from gpuimb.base import BaseSampler

__all__ = ["BaseCleaningSampler", "BaseUnderSampler"]

_NAMES = rules.one_of("auto", "majority", "not minority", "not majority", "all")


class BaseUnderSampler(BaseSampler):
    """A sampler whose `sampling_strategy_` says how many rows of each class to keep.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        Which classes shrink, and to what size. One of:

        - a name: "auto" or "not minority", "majority", "not majority", "all".
          The classes named shrink to the size of the smallest;
        - a ratio in (0, 1], minority over majority after resampling. Of several classes, each
          shrinks to at most the smallest divided by the ratio, and smaller ones are left alone;
        - a dict from label to the size wanted, or a function of y that returns one.
    """

    _sampling_type = "under-sampling"
    _rules: ClassVar = {
        "sampling_strategy": _NAMES
        | rules.number(0, 1, above=True)
        | rules.instance(Mapping)
        | rules.CALLABLE
    }


class BaseCleaningSampler(BaseSampler):
    """A sampler that removes the rows that its rule picks, however many those are.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        Which classes may lose rows: "auto" or "not minority", "majority", "not majority", "all", a
        list of labels, or a function of y that returns a list.
    """

    _sampling_type = "clean-sampling"
    _rules: ClassVar = {"sampling_strategy": _NAMES | rules.instance(list) | rules.CALLABLE}
