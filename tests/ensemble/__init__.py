"""The ensembles."""
