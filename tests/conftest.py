"""Every test that takes `backend` runs on the CPU, on a real GPU and on the emulated one."""

import sys
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec

import numpy as np
import pytest

import gpuimb
from gpuimb.backend.arrays import move
from gpuimb.backend.choice import why_no_gpu

ON_GPU = [pytest.param("cuda", marks=pytest.mark.cuda), "emulated"]

# The stand-in is checked against an installed CuPy. Asking the platform, and not whether CuPy
# imports, keeps a broken install from skipping the emulation unnoticed.
CAN_EMULATE = sys.platform == "linux" and sys.version_info < (3, 15)
NO_EMULATION = "the emulation needs CuPy's wheels: Linux, and Python before 3.15"
collect_ignore = ["emulation"]


class Place:
    """Puts a test's input where the back end under test runs it."""

    def __init__(self, name, record=None):
        self.name, self.record = name, record
        self.device = None if name == "cpu" else 0

    def __call__(self, array):
        array = np.asarray(array)
        return move(array, self.device) if array.dtype.kind in "biuf" else array


@contextmanager
def running_on(name):
    equipment = nullcontext()
    if name == "cuda" and (obstacle := why_no_gpu()):
        pytest.skip(f"no GPU: {obstacle}")
    if name == "emulated":
        if not CAN_EMULATE:
            pytest.skip(NO_EMULATION)
        from tests.emulation import emulated_gpu

        equipment = emulated_gpu()
    setting = "cpu" if name == "cpu" else "cuda"
    with equipment as record, gpuimb.config_context(backend=setting, engine="cupy"):
        yield Place(name, record)


@pytest.fixture(params=["cpu", *ON_GPU])
def backend(request):
    with running_on(request.param) as place:
        yield place


@pytest.fixture(params=ON_GPU)
def gpu(request):
    with running_on(request.param) as place:
        yield place


@pytest.fixture
def emulated():
    with running_on("emulated") as place:
        yield place


@pytest.fixture
def cuml(gpu, monkeypatch):
    """The real cuML on a real GPU, and the stand-in on the emulated one."""
    if gpu.name == "cuda" and find_spec("cuml") is None:
        pytest.skip("cuML is not installed")
    if gpu.name == "emulated":
        from tests.emulation import strict_cuml

        monkeypatch.setitem(sys.modules, "cuml", strict_cuml.module)
    with gpuimb.config_context(engine="auto"):
        yield __import__("cuml")
