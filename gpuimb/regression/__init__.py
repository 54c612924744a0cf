"""Samplers for a y that is a quantity, when its rare values are the ones that matter."""

from gpuimb.regression._random import RandomSampler
from gpuimb.regression._relevance import relevance
from gpuimb.regression._smogn import SMOGN
from gpuimb.regression._smoter import SMOTER

__all__ = ["SMOGN", "SMOTER", "RandomSampler", "relevance"]
