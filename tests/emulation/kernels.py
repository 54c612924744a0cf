"""Build kernel source with g++, and check each launch's arguments, which CuPy does not."""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("cuda_on_cpu.h")
BUILD = Path(__file__).parents[2] / "build" / "emulation"
DTYPES = {
    "int": np.int32,
    "int64": np.int64,
    "uint64": np.uint64,
    "float": np.float32,
    "double": np.float64,
    "bool": np.bool_,
}
_one_launch_at_a_time = threading.Lock()


def signatures(source):
    """Each kernel's parameters, as (type, is a pointer, is const)."""
    pattern = r'extern "C" __global__ void (?:__launch_bounds__\([^)]*\) )?(\w+)\(([^)]*)\)'
    return {
        name: [
            (re.findall(r"\w+", text.replace("const ", ""))[0], "*" in text, "const " in text)
            for text in parameters.split(",")
        ]
        for name, parameters in re.findall(pattern, source)
    }


def _launcher(name, parameters):
    fences, values = [], []
    for i, (kind, pointer, const) in enumerate(parameters):
        if pointer:
            fences.append(f"emulation::Fenced a{i}(data[{i}], sizes[{i}], {int(not const)});")
        values.append(f"({kind}*)a{i}.data" if pointer else f"*({kind}*)data[{i}]")
    return (
        f'extern "C" int launch_{name}(int x, int y, int threads, void** data, size_t* sizes) {{'
        f"{' '.join(fences)}"
        f"return emulation::launch(x, y, threads, [&] {{ {name}({', '.join(values)}); }}); }}\n"
    )


@cache
def _library(source, options):
    launchers = "".join(_launcher(*item) for item in signatures(source).items())
    text = HEADER.read_text() + source + launchers
    path = BUILD / f"{hashlib.sha256(repr((text, options)).encode()).hexdigest()[:20]}.so"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        flags = "-O2 -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -fno-gnu-unique"
        command = ["g++", *flags.split(), "-shared", "-fPIC", *options, "-xc++", "-", "-o", partial]
        subprocess.run(command, input=text, text=True, check=True)
        partial.replace(path)
    return ctypes.CDLL(str(path))


def launch(source, options, name, grid, block, arguments):
    """`arguments` has NumPy arrays for pointers, and NumPy scalars for the rest."""
    parameters = signatures(source)[name]
    real = next(option[7:] for option in options if option.startswith("-DREAL="))
    assert len(arguments) == len(parameters), f"{name} takes {len(parameters)} arguments"
    for i, (value, (kind, pointer, _)) in enumerate(zip(arguments, parameters, strict=True)):
        assert isinstance(value, np.ndarray if pointer else np.generic), (name, i, type(value))
        assert value.dtype == DTYPES[real if kind == "real" else kind], (name, i, value.dtype)
        assert value.flags.c_contiguous, f"{name}'s argument {i} is not contiguous"
    (threads,), (x, y) = block, (*grid, 1)[:2]
    assert 0 < x < 2**31, grid
    assert 0 < y < 2**16, grid
    assert threads in range(32, 1025, 32), block
    arrays = [np.asarray(value) for value in arguments]
    data = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    sizes = (ctypes.c_size_t * len(arrays))(*(array.nbytes for array in arrays))
    with _one_launch_at_a_time:
        finished = getattr(_library(source, options), f"launch_{name}")(x, y, threads, data, sizes)
    assert finished, f"{name} has a barrier that only some threads reach"
