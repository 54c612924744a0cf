"""Real CuPy, and the PTX that NVRTC really builds, run on the CPU. It is never a GPU result.

`python -m tests.simulator ARGUMENTS` is `python ARGUMENTS` on a machine with two such devices.
Thrust and cuSPARSE come only as machine code, so NumPy and SciPy answer for them, and CUB is off.
"""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tests.simulator.ptx import translate

FOLDER = Path(__file__).parent
BUILD = FOLDER.parents[1] / "build" / "simulator"
_FLAGS = "-shared -fPIC -march=native -ffp-contract=off -fno-strict-aliasing -fwrapv -w -pipe"
_SOURCES = "races.cpp", "blocks.cpp", "driver.cpp"
driver = None  # once started


class Counts(ctypes.Structure):
    """As in device.h."""

    _fields_ = [
        (name, ctypes.c_uint64)
        for name in ("launches", "waits", "uploaded", "downloaded", "loaded", "tensor_products")
    ]


def variable(name, kind=ctypes.c_uint64):
    """One of the driver's, to be read or set through `value`."""
    return kind.in_dll(driver, f"sim_{name}")


def counts():
    now = Counts.in_dll(driver, "sim_counts")
    return {name: getattr(now, name) for name, _ in Counts._fields_}


@contextmanager
def races_unchecked():
    """Looking for them takes most of a large job's time."""
    checks = variable("checks_races", ctypes.c_int)
    before, checks.value = checks.value, 0
    try:
        yield
    finally:
        checks.value = before


@contextmanager
def clock_running():
    """The simulated device's clock otherwise stands still. A real one needs no help."""
    pace = variable("pace") if driver else ctypes.c_uint64()
    pace.value = 100
    try:
        yield
    finally:
        pace.value = 0


def confine_next_launch(arrays):
    ends = [end for a in arrays if a.size for end in (a.data.ptr, a.data.ptr + a.nbytes)]
    driver.sim_confine((ctypes.c_uint64 * len(ends))(*ends), len(ends) // 2)


def _built(source, compiler, *flags):
    key = repr((source, flags, (FOLDER / "device.h").read_text()))
    path = BUILD / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:  # other processes build it too
            command = [compiler, *_FLAGS.split(), f"-I{FOLDER}", *flags, "-o", f"{scratch}/built"]
            subprocess.run(command, input=source, text=True, check=True)
            os.replace(f"{scratch}/built", path)
    return str(path)


@cache
def _library_of(ptx):
    level = "-O1" if b"maxntid" in ptx else "-Og"  # the filters declare their block's size
    path = _built(translate(ptx.decode()), "gcc", level, "-fno-math-errno", "-xc", "-", "-lm")
    return ctypes.create_string_buffer(path.encode())


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
def _translate(ptx):
    return ctypes.addressof(_library_of(ptx))


def _redirect_runtime(module):
    """CuPy links the CUDA runtime statically, so its functions are overwritten with jumps."""
    listing = subprocess.check_output(["nm", "--defined-only", module.__file__], text=True)
    offsets = {name: int(at, 16) for at, _, name in map(str.split, listing.splitlines())}
    loaded = ctypes.cast(ctypes.CDLL(module.__file__).PyInit_runtime, ctypes.c_void_p).value
    for name, offset in offsets.items():
        if name.startswith("cuda") and hasattr(driver, name):
            address = loaded - offsets["PyInit_runtime"] + offset
            driver.sim_redirect(ctypes.c_void_p(address), getattr(driver, name))


def start():
    global driver
    BUILD.mkdir(parents=True, exist_ok=True)
    os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="")
    os.environ.setdefault("CUPY_CACHE_DIR", str(BUILD / "ptx"))
    headers = Path(find_spec("nvidia.cu13").submodule_search_locations[0]) / "include"
    source = "".join((FOLDER / name).read_text() for name in _SOURCES)
    flags = "-O2", "-fcf-protection=none", f"-I{headers}", "-Wl,-soname,libcuda.so.1"
    path = _built(source, "g++", *flags, "-xc++", "-")
    driver = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    pointer = ctypes.cast(_translate, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(driver, "sim_translate").value = pointer

    import cupy  # noqa: F401
    from cupy_backends.cuda.api import runtime

    from tests.simulator import libraries

    _redirect_runtime(runtime)
    libraries.install()
    if find_spec("pylibcudf"):
        from tests.simulator import rapids

        rapids.install()
        variable("checks_races", ctypes.c_int).value = 0  # cuML uses reductions of CuPy, which race
