"""SMOTE, followed by cleaning of the old and new rows together."""

from gpuimb.combine._smote_ipf import SMOTEIPF
from gpuimb.combine._smote_then_clean import SMOTEENN, SMOTETomek

__all__ = ["SMOTEENN", "SMOTEIPF", "SMOTETomek"]
