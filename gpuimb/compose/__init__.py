"""Wrappers that fit a sampler into a larger job."""

from gpuimb.compose._resampled_classifier import ResampledClassifier
from gpuimb.compose._table_sampler import TableSampler

__all__ = ["ResampledClassifier", "TableSampler"]
