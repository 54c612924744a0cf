"""Checks for people who write their own samplers."""

from gpuimb.utils._checks import check_neighbors_object, check_sampling_strategy, check_target_type

__all__ = ["check_neighbors_object", "check_sampling_strategy", "check_target_type"]
