"""What the samplers that wrap another sampler share."""

from typing import ClassVar

from gpuimb._core import rules
from gpuimb._core.tags import TagsOfSampler
from gpuimb._core.types import Estimator
from gpuimb.base import BaseSampler


class SamplerWrapper(BaseSampler):
    _rules: ClassVar = {
        "sampler": rules.Rule(
            "a sampler that defines choose, and neither fit_resample nor _fit_resample",
            lambda value: isinstance(value, BaseSampler) and value._follows_its_plan,
        )
    }
    sampler: Estimator

    def __sklearn_tags__(self) -> TagsOfSampler:
        if isinstance(self.sampler, BaseSampler):
            return self.sampler.__sklearn_tags__()
        return super().__sklearn_tags__()
