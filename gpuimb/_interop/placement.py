"""Put data where an estimator can read it."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuimb._core.arrays import (
    Array,
    Device,
    move,
    on_device,
    to_host,
    wait_for,
)
from gpuimb._core.types import Estimator
from gpuimb._inputs.memory import check_table_fits
from gpuimb._inputs.pairing import Paired, column_names, paired
from gpuimb._interop.estimators import as_array, library_of, reads_device, reads_only_memory
from gpuimb.containers import collected, is_proxy, is_streamed, open_container


def place_of(data: Any) -> Device:
    if data is None or isinstance(data, list | tuple) or is_streamed(data):
        return None
    if library_of(data) == "pandas" and not is_proxy(data):  # opening a frame visits every column
        return None
    return open_container(data).device


def on_host(data: Any) -> Any:
    """Any container as its host twin: pandas for cuDF, SciPy for CuPy's sparse, and so on."""
    if is_proxy(data):
        return data.as_cpu_object()
    if (device := place_of(data)) is None:
        return data
    wait_for(device)  # it may be a model's answer
    container = open_container(data)
    twin = container.portable(data)
    return twin if place_of(twin) is None else to_host(as_array(data))


def rows_of(data: Any, rows: Array) -> Any:
    """Some rows of any container, in its own type and on its own device."""
    container = open_container(data)
    with on_device(container.device):
        return container.take(rows)


def fetched(table: Any) -> Any:
    """All of a lazy table's rows, if they fit in memory."""
    check_table_fits(table)
    return table.fetch(np.arange(len(table)))


def fetched_pair(pair: Paired) -> tuple[Any, Any]:
    """A lazy X and its y, in memory. y is read first, so that X's read is checked against it."""
    table, y = pair.opened()
    y = collected(y)
    return fetched(table), y


def collected_for(estimator: Estimator, X: Any, y: Any = None) -> tuple[Any, Any]:
    """X and y, brought into memory if X is a lazy table that the estimator cannot read."""
    if not (is_streamed(X) and column_names(X) is not None and reads_only_memory(estimator)):
        return X, y
    return fetched_pair(paired(X, y))


def placed_for(estimator: Estimator, data: Any) -> Any:
    if not reads_device(estimator):
        twin = on_host(data)
        # Under cudf.pandas 26.6, a real pandas frame does not pass for a DataFrame.
        return data if is_proxy(data) and not isinstance(twin, type(data)) else twin
    wait_for(place_of(data))
    return data


def device_for(estimator: Estimator, placed: Any) -> Device:
    """Where an estimator reads data that was placed for it, which may be a cudf.pandas proxy."""
    return place_of(placed) if reads_device(estimator) else None


def host_array(data: Any) -> Array:
    data = on_host(collected(data))
    return np.asarray(data.toarray() if issparse(data) else data)


def labels_at(classes: Array, codes: Array, device: Device) -> Array:
    """The labels that these codes stand for, on a device. Text labels stay on the host."""
    device = device if classes.dtype.kind in "biuf" else None
    return move(classes, device)[move(codes, device)]
