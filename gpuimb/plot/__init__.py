"""Pictures of what a sampler does. Needs matplotlib: install the `plot` extra."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError(
        "gpuimb.plot needs matplotlib. Install that, or gpuimb's plot extra.", name="matplotlib"
    )

from gpuimb.plot._comparison import plot_comparison
from gpuimb.plot._curves import plot_precision_recall, plot_reliability
from gpuimb.plot._resampling import plot_resampling

__all__ = ["plot_comparison", "plot_precision_recall", "plot_reliability", "plot_resampling"]
