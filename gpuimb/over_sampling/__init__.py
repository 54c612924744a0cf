"""Samplers that add rows to the smaller classes. New rows follow the input's, class by class."""

from gpuimb.over_sampling._adasyn import ADASYN
from gpuimb.over_sampling._borderline_smote import BorderlineSMOTE
from gpuimb.over_sampling._geometric_smote import GeometricSMOTE
from gpuimb.over_sampling._kmeans_smote import KMeansSMOTE
from gpuimb.over_sampling._polynomial_fit_smote import PolynomialFitSMOTE
from gpuimb.over_sampling._prowsyn import ProWSyn
from gpuimb.over_sampling._random import RandomOverSampler
from gpuimb.over_sampling._safe_level_smote import SafeLevelSMOTE
from gpuimb.over_sampling._smote import SMOTE
from gpuimb.over_sampling._smoten import SMOTEN
from gpuimb.over_sampling._smotenc import SMOTENC
from gpuimb.over_sampling._svm_smote import SVMSMOTE
from gpuimb.over_sampling._wksmote import WKSMOTE

__all__ = [
    "ADASYN",
    "SMOTE",
    "SMOTEN",
    "SMOTENC",
    "SVMSMOTE",
    "WKSMOTE",
    "BorderlineSMOTE",
    "GeometricSMOTE",
    "KMeansSMOTE",
    "PolynomialFitSMOTE",
    "ProWSyn",
    "RandomOverSampler",
    "SafeLevelSMOTE",
]
