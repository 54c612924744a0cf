"""Test equipment that runs the real CUDA back end with no GPU. It is never a GPU result."""

import sys
from contextlib import contextmanager
from unittest import mock

from gpuimb.backend import choice
from tests.emulation import strict_cupy


@contextmanager
def emulated_gpu():
    """Put the stand-in in CuPy's place, and yield its record of transfers and launches."""
    replaced = {name: sys.modules.get(name) for name in strict_cupy.MODULES}
    sys.modules.update(strict_cupy.MODULES)
    choice.why_no_gpu.cache_clear()
    strict_cupy.record.reset()
    try:
        # A real cuML, if there is one, cannot take the stand-in's arrays.
        with mock.patch("gpuimb.backend.cuda.cuml_adapter.find_spec", return_value=None):
            yield strict_cupy.record
    finally:
        for name, module in replaced.items():
            del sys.modules[name]
            if module is not None:
                sys.modules[name] = module
        choice.why_no_gpu.cache_clear()
