"""NumPy and SciPy in the place of Thrust and cuSPARSE, under CuPy's own code."""

import ctypes
from types import ModuleType, SimpleNamespace

import cupy
import cupy_backends.cuda.libs
import cupyx.scipy.sparse
import numpy as np
from scipy import sparse

from tests import simulator

_AVAILABLE = {"csrgeam2", "csr2cscEx2", "csc2csrEx2", "csr2coo", "sparseToDense", "denseToSparse"}


def _at(pointer, dtype, shape):
    counts = simulator.Counts.in_dll(simulator.driver, "sim_counts")
    waits = counts.waits  # the real libraries queue their work, and do not wait
    cupy.cuda.get_current_stream().synchronize()
    counts.waits = waits
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(pointer), dtype).reshape(shape)


def _launched():
    simulator.Counts.in_dll(simulator.driver, "sim_counts").launches += 1


def _sort(dtype, data, keys, shape):
    _launched()
    _at(data, dtype, shape).sort(kind="stable")


def _argsort(dtype, out, data, keys, shape):
    _launched()
    _at(out, np.int64, shape)[...] = _at(data, dtype, shape).argsort(kind="stable")


def _lexsort(dtype, out, keys, k, n):
    _launched()
    _at(out, np.int64, n)[...] = np.lexsort(_at(keys, dtype, (k, n)))


def _expand_rows(handle, starts, nnz, n_rows, out, base):
    sizes = np.diff(_at(starts, np.int32, n_rows + 1))
    _at(out, np.int32, nnz)[...] = np.repeat(np.arange(n_rows), sizes)


def _compress_rows(handle, rows, nnz, n_rows, out, base):
    _at(out, np.int32, n_rows + 1)[...] = _at(rows, np.int32, nnz).searchsorted(range(n_rows + 1))


def _on_host(function):
    def call(*arguments, **keywords):
        assert all(a.dtype.kind in "fc" for a in arguments if hasattr(a, "dtype")), "floats only"
        result = function(*(a.get() if hasattr(a, "get") else a for a in arguments), **keywords)
        if isinstance(result, np.ndarray):
            return cupy.asarray(result, order="F")
        return getattr(cupyx.scipy.sparse, f"{result.format}_matrix")(result)

    return call


def _reordered(matrix, major, minor, *names):
    order = cupy.lexsort(cupy.stack([minor, major]))
    for array in (getattr(matrix, name) for name in ("data", *names)):
        array[...] = array[order]


def _sort_compressed(matrix):
    _reordered(matrix, cupyx.cusparse._indptr_to_coo(matrix.indptr), matrix.indices, "indices")


def _sort_coo(matrix, sort_by="r"):
    keys = (matrix.row, matrix.col) if sort_by == "r" else (matrix.col, matrix.row)
    _reordered(matrix, *keys, "row", "col")


def install():
    absent = cupy_backends.cuda.libs.cusparse = ModuleType("cusparse")
    absent.__getattr__ = lambda name: name  # its constants are read on import; a call fails
    absent.xcsr2coo, absent.xcoo2csr = _expand_rows, _compress_rows
    cupy.cuda.device.get_cusparse_handle = lambda: None
    import cupyx.cusparse

    vars(cupy.cuda.thrust).update(sort=_sort, argsort=_argsort, lexsort=_lexsort)
    vars(cupyx.cusparse).update(
        check_availability=lambda name: name in _AVAILABLE,
        MatDescriptor=SimpleNamespace(create=lambda: None),
        csrsort=_sort_compressed,
        cscsort=_sort_compressed,
        coosort=_sort_coo,
        csrgeam2=_on_host(lambda a, b, alpha=1, beta=1: (a * alpha + b * beta).astype(a.dtype)),
        csr2cscEx2=_on_host(lambda a: a.tocsc()),
        csc2csrEx2=_on_host(lambda a: a.tocsr()),
        sparseToDense=_on_host(lambda a: a.toarray()),
        denseToSparse=_on_host(lambda a, format="csr": sparse.csr_matrix(a).asformat(format)),
        csr2csr_compress=_on_host(lambda a, tol: a.multiply(abs(a) > tol).tocsr()),
    )
