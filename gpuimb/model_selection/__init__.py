"""Honest comparisons: resampling happens inside the training folds, and nowhere else."""

from gpuimb._learning.splitters import MultilabelStratifiedKFold, QuantileKFold
from gpuimb.model_selection._compare import compare_samplers
from gpuimb.model_selection._comparison import SamplerComparison
from gpuimb.model_selection._instance_hardness import InstanceHardnessCV

__all__ = [
    "InstanceHardnessCV",
    "MultilabelStratifiedKFold",
    "QuantileKFold",
    "SamplerComparison",
    "compare_samplers",
]
