"""Wrappers that fit a sampler into a larger job."""

from gpuimb.compose._table_sampler import TableSampler

__all__ = ["TableSampler"]
