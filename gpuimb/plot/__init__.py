"""Pictures of what a sampler does. Needs matplotlib: install the `plot` extra."""

from gpuimb.plot._comparison import plot_comparison
from gpuimb.plot._resampling import plot_resampling

__all__ = ["plot_comparison", "plot_resampling"]
