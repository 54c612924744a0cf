"""Honest comparisons: resampling happens inside the training folds, and nowhere else."""

from gpuimb.model_selection._compare import compare_samplers
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._instance_hardness import InstanceHardnessCV

__all__ = ["InstanceHardnessCV", "SamplerComparison", "compare_samplers"]
