"""Samplers that remove rows, either down to a set size or by cleaning the class boundary."""

from gpuimb.under_sampling._cluster_centroids import ClusterCentroids
from gpuimb.under_sampling._condensed import CondensedNearestNeighbour, OneSidedSelection
from gpuimb.under_sampling._edited import (
    AllKNN,
    EditedNearestNeighbours,
    RepeatedEditedNearestNeighbours,
)
from gpuimb.under_sampling._importance import ImportanceUnderSampler
from gpuimb.under_sampling._instance_hardness import InstanceHardnessThreshold
from gpuimb.under_sampling._near_miss import NearMiss
from gpuimb.under_sampling._neighbourhood_cleaning import NeighbourhoodCleaningRule
from gpuimb.under_sampling._random import RandomUnderSampler
from gpuimb.under_sampling._streaming import StreamingUnderSampler
from gpuimb.under_sampling._tomek_links import TomekLinks

__all__ = [
    "AllKNN",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "EditedNearestNeighbours",
    "ImportanceUnderSampler",
    "InstanceHardnessThreshold",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "StreamingUnderSampler",
    "TomekLinks",
]
