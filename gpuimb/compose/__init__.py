"""Wrappers that fit a sampler into a larger job, and the way back out to scikit-learn."""

from gpuimb.compose._decision_classifier import DecisionClassifier
from gpuimb.compose._decisions import (
    LabelThresholdClassifier,
    MinimumCostClassifier,
    PriorAdjustedClassifier,
)
from gpuimb.compose._grouped_sampler import GroupedSampler
from gpuimb.compose._regressors import ResampledRegressor, WeightedRegressor
from gpuimb.compose._resampled_classifier import ResampledClassifier
from gpuimb.compose._table_sampler import TableSampler
from gpuimb.compose._to_sklearn import to_sklearn
from gpuimb.compose._weighted_classifier import WeightedClassifier

__all__ = [
    "DecisionClassifier",
    "GroupedSampler",
    "LabelThresholdClassifier",
    "MinimumCostClassifier",
    "PriorAdjustedClassifier",
    "ResampledClassifier",
    "ResampledRegressor",
    "TableSampler",
    "WeightedClassifier",
    "WeightedRegressor",
    "to_sklearn",
]
