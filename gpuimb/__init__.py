"""Rebalance class-imbalanced data, on a GPU where there is one.

    X, y -> container -> sampler -> Plan -> container -> the same kind of object, in the same place
                            |
                         back end: CUDA, CPU or Dask

A container adapter checks the input and gives a numeric view of it. A sampler asks the back end
exact questions about rows, and decides what each output row is. The container builds the rows.
"""

from importlib import import_module
from types import ModuleType

from gpuimb._core.version import __version__ as __version__
from gpuimb._show_versions import show_versions
from gpuimb.base import FunctionSampler
from gpuimb.config import config_context, get_config, set_config

__all__ = ["FunctionSampler", "config_context", "get_config", "set_config", "show_versions"]

_MODULES = (
    *(
        "batching",
        "cluster",
        "combine",
        "compose",
        "datasets",
        "ensemble",
        "extend",
        "metrics",
        "model_selection",
        "multilabel",
    ),
    *("neighbors", "over_sampling", "pipeline", "plot", "regression", "under_sampling", "utils"),
)


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(f"module 'gpuimb' has no attribute {name!r}")
    return import_module(f"gpuimb.{name}")
