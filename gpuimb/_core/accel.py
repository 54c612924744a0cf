"""cuml.accel, which puts a proxy that runs on a GPU wherever scikit-learn's estimator would be.

A proxy passes for that estimator, but keeps its state elsewhere and shares it when it is copied.
These are the only private names of cuML's that gpuimb uses.
"""

import sys
from typing import Any

from gpuimb._core.types import Estimator


def is_accelerated(estimator: Estimator) -> bool:
    """Whether this estimator or class is one of cuml.accel's proxies."""
    accel = sys.modules.get("cuml.accel")
    return accel is not None and bool(accel.is_proxy(estimator))


def real_class(kind: Any) -> Any:
    """scikit-learn's own class, even where cuml.accel has put a proxy in its place."""
    return kind._cpu_class if is_accelerated(kind) else kind


def real_estimator(proxy: Any) -> Any:
    """The scikit-learn estimator behind a proxy, with what the proxy has learnt."""
    proxy._sync_attrs_to_cpu()
    return proxy._cpu
