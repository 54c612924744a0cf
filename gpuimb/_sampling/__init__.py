"""The run of one call, and what a sampler works with during it."""
