"""Recognise data that is in this process."""

import sys
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from gpuimb._core.arrays import device_of, is_loaded_instance, on_device
from gpuimb.backend.choice import why_no_gpu
from gpuimb.config import get_config
from gpuimb.containers.base import Container
from gpuimb.containers.elsewhere import refuse_if_elsewhere
from gpuimb.containers.in_memory.cudf_frames import CudfContainer
from gpuimb.containers.in_memory.numpy_cupy import ArrayContainer
from gpuimb.containers.in_memory.numpy_objects import ObjectContainer
from gpuimb.containers.in_memory.pandas_frames import open_pandas
from gpuimb.containers.in_memory.scipy_sparse import SparseContainer
from gpuimb.containers.proxies import is_proxy, real_pandas

_DLPACK_CPU, _DLPACK_PINNED = 1, 3


def open_local(data: Any, name: str = "X") -> Container:
    if type(data) is np.ndarray:
        return _open_array(data, name)
    # A cudf.pandas proxy passes for both a host and a device object, so it comes first.
    if is_proxy(data):
        return _open_proxy(data, name)
    pandas = real_pandas()
    if pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series):
        return open_pandas(data, pandas)
    if is_loaded_instance(data, "cudf", "DataFrame", "Series"):
        return CudfContainer(data, sys.modules["cudf"])
    if is_loaded_instance(data, "cudf", "Index") and data.nlevels == 1:
        cudf = sys.modules["cudf"]
        return CudfContainer(cudf.Series(data), cudf).restored_by(cudf.Index)
    if is_loaded_instance(data, "cupy", "ndarray"):
        return _open_array(data, name)
    cupy_sparse = sys.modules.get("cupyx.scipy.sparse")
    if issparse(data) or (cupy_sparse is not None and cupy_sparse.issparse(data)):
        with on_device(device_of(getattr(data, "data", None))):
            return SparseContainer(data)
    if isinstance(data, list | tuple):
        return _open_array(_from_lists(data, name), name).restored_by(np.ndarray.tolist)
    if is_loaded_instance(data, "polars", "DataFrame", "Series") or is_loaded_instance(
        data, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array"
    ):
        from gpuimb.containers.in_memory.polars_arrow import open_frame

        return open_frame(data)
    if is_loaded_instance(data, "datasets", "Dataset"):
        from gpuimb.containers.in_memory.hugging_face import DatasetContainer

        return DatasetContainer(data)
    if is_loaded_instance(data, "datasets", "Column"):
        return open_local(data[:], name)
    if name == "X":
        refuse_if_elsewhere(data, name)
    if is_loaded_instance(data, "torch", "Tensor"):
        return _open_tensor(data, name)
    if is_loaded_instance(data, "torch.utils.data", "Dataset", "DataLoader"):
        raise TypeError(
            f"{name} is a PyTorch {type(data).__name__}, which gives its rows one by one. Pass the "
            "tensors, as in fit_resample(*dataset.tensors), or give your DataLoader a "
            "gpuimb.batching.BalancedBatchSampler."
        )
    if pandas is not None and isinstance(data, pandas.Categorical):
        return open_local(pandas.Series(data)).restored_by(lambda series: series.array)
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values. Fill them, or pass {name}.filled(np.nan).")
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        return _open_dlpack(data, name)
    if hasattr(data, "__cuda_array_interface__"):
        return _open_array(_cuda_view(data), name)
    return _open_array(np.asarray(data), name)


def _open_proxy(proxy: Any, name: str) -> Container:
    wants_gpu = get_config()["backend"] != "cpu" and why_no_gpu() is None
    try:
        inner = proxy.as_gpu_object() if wants_gpu else proxy.as_cpu_object()
    except (NotImplementedError, TypeError, ValueError):  # a dtype that only pandas has
        inner = proxy.as_cpu_object()
    return open_local(inner, name).restored_by(sys.modules["cudf.pandas"].as_proxy_object)


def _open_array(array: Any, name: str) -> Container:
    if array.ndim == 0:
        raise ValueError(
            f"{name} should be an array, a frame or a list with one entry a row, not {array!r}."
        )
    if array.dtype.kind in "OUST" and array.ndim <= 2:
        return ObjectContainer(array)
    return ArrayContainer(array)


def _from_lists(rows: Any, name: str) -> Any:
    try:
        array = np.asarray(rows)
    except ValueError as error:
        raise ValueError(f"{name}'s rows differ in length. Pad them to one length.") from error
    # NumPy would turn the numbers beside text into text, and large ints beside floats into floats.
    lossy = array.dtype.kind == "f" and array.size and np.abs(array).max() >= 2**53
    return np.asarray(rows, object) if lossy or array.dtype.kind in "US" else array


def _share(data: Any) -> Any:
    on_host = data.__dlpack_device__()[0] in (_DLPACK_CPU, _DLPACK_PINNED)
    return (np if on_host else import_module("cupy")).from_dlpack(data)


def _cuda_view(data: Any) -> Any:
    """A CuPy view of an array, made on its own device. From any other, CuPy would copy it."""
    cupy, address = import_module("cupy"), data.__cuda_array_interface__["data"][0]
    with on_device(cupy.cuda.runtime.pointerGetAttributes(address).device if address else None):
        return cupy.asarray(data)


def _open_dlpack(data: Any, name: str) -> Container:
    if hasattr(data, "__array_namespace__"):
        library = data.__array_namespace__()
    else:
        library = import_module(type(data).__module__.partition(".")[0])
    container = _open_array(_share(data), name)
    if not hasattr(library, "from_dlpack"):
        return container
    # NumPy 2.0 takes such an array in as read-only, and then cannot hand a view of it back.
    return container.restored_by(
        lambda array: library.from_dlpack(
            np.require(array, requirements="W") if isinstance(array, np.ndarray) else array
        )
    )


def _open_tensor(tensor: Any, name: str) -> Container:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor. Pass a SciPy or CuPy sparse matrix instead.")
    # NumPy has no bfloat16, and float32 holds every one of its values.
    values = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor.detach()
    return _open_array(_share(values), name).restored_by(partial(_to_tensor, tensor.dtype))


def _to_tensor(dtype: DTypeLike, array: Any) -> Any:
    return sys.modules["torch"].from_dlpack(array).to(dtype)
