"""Every kind of container: how to make one from NumPy, and how to read it back."""

from importlib import import_module

import numpy as np
import pytest
from scipy import sparse

from gpuimb._core.arrays import is_loaded_instance, to_host

library = pytest.importorskip


def _columns(X):
    return {f"c{j}": column for j, column in enumerate(X.T)}


def _pandas(dtype_for):
    def make(X):
        pd = library("pandas")
        return pd.DataFrame(_columns(X)).astype(dtype_for(pd, X.dtype))

    return make


def _nullable(pd, dtype):
    return pd.array(np.zeros(1, dtype)).dtype


def _arrow_backed(pd, dtype):
    return pd.ArrowDtype(library("pyarrow").from_numpy_dtype(dtype))


class Foreign:
    """An array library that offers only DLPack."""

    def __init__(self, array):
        self.array, self.dtype = array, array.dtype

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        return Foreign(np.from_dlpack(array).copy())


ON_HOST = {
    "numpy": np.array,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X[::-1], 2, axis=0), 2, axis=1)[::-2, ::2],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "pandas": lambda X: library("pandas").DataFrame(_columns(X)),
    "pandas nullable": _pandas(_nullable),
    "pandas arrow": _pandas(_arrow_backed),
    "pandas sparse": _pandas(lambda pd, dtype: pd.SparseDtype(dtype, dtype.type(0).item())),
    "polars": lambda X: library("polars").DataFrame(_columns(X)),
    "arrow": lambda X: library("pyarrow").table(_columns(X)),
    "arrow batch": lambda X: library("pyarrow").record_batch(_columns(X)),
    "csr": sparse.csr_matrix,
    "csc array": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "torch": lambda X: library("torch").tensor(X),
    "dlpack": lambda X: Foreign(X.copy()),
}


def _cuda_tensor(X):
    if not library("torch").cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    return library("torch").tensor(X, device="cuda")


ON_DEVICE = {
    "cupy": lambda X: import_module("cupy").asarray(X),
    "cupy fortran": lambda X: import_module("cupy").asarray(np.asfortranarray(X)),
    "cupy csr": lambda X: import_module("cupyx.scipy.sparse").csr_matrix(sparse.csr_matrix(X)),
}
OF_OTHER_GPU_LIBRARIES = {
    "cudf": lambda X: library("cudf").DataFrame(_columns(X)),
    "torch cuda": _cuda_tensor,
}


def values_of(data):
    if is_loaded_instance(data, "cupyx.scipy.sparse", "spmatrix"):
        data = data.get()
    if sparse.issparse(data):
        return data.toarray()
    if isinstance(data, Foreign):
        return data.array
    if is_loaded_instance(data, "torch", "Tensor"):
        return data.cpu().numpy()
    if is_loaded_instance(data, "cudf", "DataFrame", "Series", "Index"):
        data = data.to_pandas()
    if hasattr(data, "columns"):
        names = getattr(data, "column_names", data.columns)
        return np.stack([np.asarray(data[name]) for name in names], axis=1)
    return np.asarray(to_host(data))


def description_of(data):
    """All that must come out as it went in."""
    if hasattr(data, "schema"):
        return type(data), data.schema
    if hasattr(data, "columns"):
        return type(data), dict(data.dtypes)
    stored = data.data if hasattr(data, "nnz") else data
    return type(data), getattr(data, "dtype", None), str(getattr(stored, "device", None))
