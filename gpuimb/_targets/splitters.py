"""Where 0.3.0 defined its splitters, and so where a stored search looks for them."""

from gpuimb._learning.splitters import MultilabelStratifiedKFold, QuantileKFold

__all__ = ["MultilabelStratifiedKFold", "QuantileKFold"]
