"""The exact search, as samplers see it."""

from gpuimb.backend.search.questions import Neighbours, Search

__all__ = ["Neighbours", "Search"]
