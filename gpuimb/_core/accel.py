"""cuml.accel, which puts a proxy that runs on a GPU wherever scikit-learn's estimator would be.

A proxy passes for that estimator, but keeps its state elsewhere and shares it when it is copied.
These are the only private names of cuML's that gpuimb uses.
"""

import sys
from typing import Any


def is_accelerated(estimator: Any) -> bool:
    """Of an estimator or a class."""
    accel = sys.modules.get("cuml.accel")
    return accel is not None and bool(accel.is_proxy(estimator))


def real_class(kind: Any) -> Any:
    """scikit-learn's own, for one that was imported from there."""
    return kind._cpu_class if is_accelerated(kind) else kind


def real_estimator(proxy: Any) -> Any:
    """scikit-learn's own, with what the proxy has learnt."""
    proxy._sync_attrs_to_cpu()
    return proxy._cpu
