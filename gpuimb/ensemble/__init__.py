"""Classifiers whose members each learn from balanced rows.

They take host or device data, and answer in the same place. A member's rows are drawn as indices.
They stay on the device for boosted stumps and for a learner that reads it (cuML's, a GPU XGBoost),
and only they are copied to the host for any other.
"""

from gpuimb.ensemble._balance_cascade import BalanceCascadeClassifier
from gpuimb.ensemble._balanced_bagging import BalancedBaggingClassifier
from gpuimb.ensemble._balanced_forest import BalancedRandomForestClassifier
from gpuimb.ensemble._easy_ensemble import EasyEnsembleClassifier
from gpuimb.ensemble._rusboost import RUSBoostClassifier
from gpuimb.ensemble._self_paced import SelfPacedEnsembleClassifier
from gpuimb.ensemble._wksmote_forest import WKSMOTEForestClassifier

__all__ = [
    "BalanceCascadeClassifier",
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "EasyEnsembleClassifier",
    "RUSBoostClassifier",
    "SelfPacedEnsembleClassifier",
    "WKSMOTEForestClassifier",
]
