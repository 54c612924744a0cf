"""Samplers for rows that bear several labels at once, where y is a matrix of 0 and 1."""

from gpuimb.multilabel._mlros import MLROS
from gpuimb.multilabel._mlrus import MLRUS
from gpuimb.multilabel._mlsmote import MLSMOTE
from gpuimb.multilabel._ratios import imbalance_ratios

__all__ = ["MLROS", "MLRUS", "MLSMOTE", "imbalance_ratios"]
