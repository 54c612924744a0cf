"""Scores that do not reward ignoring the rare class. Each takes host or device arrays."""

from gpuimb.metrics._budgets import precision_at_k, recall_at_fpr
from gpuimb.metrics._costs import neg_sera, savings_score, sera
from gpuimb.metrics._rates import (
    geometric_mean_score,
    macro_averaged_mean_absolute_error,
    make_index_balanced_accuracy,
    sensitivity_score,
    sensitivity_specificity_support,
    specificity_score,
)
from gpuimb.metrics._report import classification_report_imbalanced
from gpuimb.metrics._scorers import scorer_for
from gpuimb.metrics._summary import ClassificationSummary, classification_summary

__all__ = [
    "ClassificationSummary",
    "classification_report_imbalanced",
    "classification_summary",
    "geometric_mean_score",
    "macro_averaged_mean_absolute_error",
    "make_index_balanced_accuracy",
    "neg_sera",
    "precision_at_k",
    "recall_at_fpr",
    "savings_score",
    "scorer_for",
    "sensitivity_score",
    "sensitivity_specificity_support",
    "sera",
    "specificity_score",
]
