"""What the samplers that wrap another sampler share."""

from typing import Any, ClassVar

from gpuimb._core import rules
from gpuimb.base import BaseSampler


def _as_inner(name: str) -> Any:
    return property(lambda self: getattr(self.sampler, name, getattr(BaseSampler, name)))


class SamplerWrapper(BaseSampler):
    _rules: ClassVar = {
        "sampler": rules.Rule(
            "a sampler that defines choose, and neither fit_resample nor _fit_resample",
            lambda value: isinstance(value, BaseSampler) and value._follows_its_plan,
        )
    }
    sampler: Any
    _reads_features = _as_inner("_reads_features")
    _keeps_index = _as_inner("_keeps_index")
    _has_sample_indices = _as_inner("_has_sample_indices")
    _gives_weights = _as_inner("_gives_weights")
