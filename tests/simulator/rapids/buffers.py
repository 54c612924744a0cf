"""Device memory for RAPIDS: CuPy's pool stands in for RMM."""

import ctypes
from importlib import import_module

import cupy
import numpy as np


def upload(content):
    with cupy.cuda.Stream.null:
        return cupy.asarray(np.frombuffer(content, np.uint8))


def download(address, n_bytes):
    cupy.cuda.Stream.null.synchronize()
    return ctypes.string_at(address, n_bytes) if n_bytes else b""


def overwrite(address, content):
    """Queued, so that a reader on a stream that does not wait sees the old bytes."""
    source, runtime = upload(content), cupy.cuda.runtime
    runtime.memcpyAsync(address, source.data.ptr, len(content), runtime.memcpyDeviceToDevice, 0)


class DeviceBuffer:
    def __init__(self, ptr=0, size=0, **_):
        self._bytes = upload(download(ptr, size) if ptr else bytes(size))
        self.ptr, self.size, self.nbytes = self._bytes.data.ptr, size, size
        self.__cuda_array_interface__ = self._bytes.__cuda_array_interface__ | {"stream": None}

    @staticmethod
    def to_device(content, *_):
        values = np.frombuffer(content, np.uint8)
        return DeviceBuffer(values.ctypes.data, values.size)


def _copy_to_host(address, target, *_):
    view = np.frombuffer(target, np.uint8)
    view[:] = np.frombuffer(download(address, view.size), np.uint8)


def install():
    import_module("libcudf").load_library()
    allocators, rmm = import_module("rmm.allocators.cupy"), import_module("rmm")
    allocators.rmm_cupy_allocator = cupy.get_default_memory_pool().malloc
    import_module("pylibcudf")  # its Cython takes the real DeviceBuffer's layout on import
    rmm.DeviceBuffer, rmm.pylibrmm.device_buffer.copy_ptr_to_host = DeviceBuffer, _copy_to_host
