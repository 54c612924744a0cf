"""Every test that takes `backend` runs on the CPU and on a GPU, real or simulated."""

import re
import sys
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

import gpuimb
from gpuimb._core.arrays import move
from gpuimb.backend.choice import self_check, why_no_gpu
from tests import simulator

if find_spec("hypothesis"):
    from hypothesis import HealthCheck, Phase, settings

    quick = {"derandomize": True, "database": None, "deadline": None, "phases": [Phase.generate]}
    settings.register_profile("quick", **quick, suppress_health_check=list(HealthCheck))
    settings.load_profile("quick")

ON_GPU = [pytest.param("cuda", marks=pytest.mark.cuda)]
collect_ignore = ["simulator", "peer", "released/api.py", "released/__main__.py"]
collect_ignore += ["training/programs.py"]
# Each of these needs a process that has its accelerator on, so `make test-rapids` names them.
collect_ignore += ["rapids/test_cudf_pandas.py", "rapids/test_cuml_accel.py"]
_POINTEES = {"int": "i4", "int64": "i8", "uint64": "u8", "float": "f4", "double": "f8", "bool": "?"}
_POINTEES |= {"half": "u2", "Query": "i4", "Group": "i4", "Box": "f4", "Turn": "u8"}


class Place:
    """Puts a test's input where the back end under test runs it, and records what goes on there."""

    def __init__(self, name):
        self.name, self.device = name, None if name == "cpu" else 0
        self.launches, self.downloads = [], []  # kernels' names, and arrays' shapes

    def __call__(self, array):
        array = np.asarray(array)
        return move(array, self.device) if array.dtype.kind in "biuf" else array


@contextmanager
def _watched(place):
    """CuPy checks none of a kernel's arguments, so that is done here."""
    import cupy

    from gpuimb.backend.cuda.launch import Kernel

    launch, get = Kernel.launch, cupy.ndarray.get

    def checked_launch(kernel, grid, threads, *arguments):
        arrays = []
        for value, declared in zip(arguments, kernel.parameters, strict=True):
            if "*" in declared:
                kind = re.findall(r"\w+", declared.replace("const ", ""))[0]
                packed = "f4" if kernel.file == "float_filter" else "u2"
                wanted = {**_POINTEES, "packed_type": packed, "real": kernel.dtype}
                assert value.dtype == wanted[kind], (kernel.name, declared)
                assert value.flags.c_contiguous, (kernel.name, declared)
                arrays.append(value)
        if simulator.driver and all(grid):
            simulator.confine_next_launch(arrays)
        place.launches.append(kernel.file if kernel.name == "sweep" else kernel.name)
        launch(kernel, grid, threads, *arguments)

    def recorded_get(array, *arguments, **keywords):
        if not sys._getframe(1).f_globals["__name__"].startswith(("tests.simulator", "cupyx")):
            place.downloads.append(array.shape)
        return get(array, *arguments, **keywords)

    def sample_to_host(sample):
        """A search fits its filter to a few rows, which is no download of the data."""
        assert len(sample) <= 1024
        return get(sample)

    with (
        mock.patch("gpuimb.backend.cuda.layout.to_host", sample_to_host),
        mock.patch.object(Kernel, "launch", checked_launch),
        mock.patch.object(cupy.ndarray, "get", recorded_get),
    ):
        yield
    cupy.cuda.Device().synchronize()  # so that a kernel's fault is charged to its own test


@contextmanager
def running_on(name):
    place = Place(name)
    if name == "cpu":
        with gpuimb.config_context(backend="cpu"):
            yield place
        return
    if obstacle := why_no_gpu():
        assert not simulator.driver, obstacle
        pytest.skip(f"no GPU: {obstacle}")
    with simulator.races_unchecked() if simulator.driver else nullcontext():
        assert self_check(0) is None
    with _watched(place), gpuimb.config_context(backend="cuda", engine="cupy"):
        yield place


@pytest.fixture(params=["cpu", *ON_GPU])
def backend(request):
    with running_on(request.param) as place:
        yield place


@pytest.fixture(params=ON_GPU)
def gpu(request):
    with running_on(request.param) as place:
        yield place


@pytest.fixture
def simulated(gpu):
    if not simulator.driver:
        pytest.skip("only the simulator can show this")
    return gpu


@pytest.fixture
def cuml(gpu):
    """On a simulated GPU, scikit-learn stands in for its solvers."""
    module = pytest.importorskip("cuml")
    with gpuimb.config_context(engine="auto"):
        yield module


@pytest.fixture(params=["pandas", pytest.param("cudf", marks=pytest.mark.cuda)])
def frames(request):
    """Turns a pandas object into one of each library that has pandas' interface."""
    library = pytest.importorskip(request.param)
    with running_on("cuda" if request.param == "cudf" else "cpu"):
        yield getattr(library, "from_pandas", lambda frame: frame)


def pytest_itemcollected(item):
    """What takes the `cuml` fixture, or has cuDF among its parameters, needs RAPIDS."""
    if "cuml" in getattr(item, "fixturenames", ()) or re.search(r"\[.*cudf", item.name):
        item.add_marker("rapids")


@pytest.fixture
def no_probes(monkeypatch):
    """Measure no model's scale on its training rows, so that it scores only held-out ones."""
    monkeypatch.setattr("gpuimb._learning.decisions.probed_rows", lambda _, n: np.full(n, -1))
