"""Wrappers of samplers and of models."""
