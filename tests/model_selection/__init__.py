"""Folds, and the comparison of samplers."""
