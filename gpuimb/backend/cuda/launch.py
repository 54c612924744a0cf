"""Compile the kernel files and launch their kernels."""

import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from gpuimb.backend.arrays import namespace_on

THREADS = 256
_SCALARS = {"int": np.int32, "int64": np.int64, "double": np.float64}


class Tuning(NamedTuple):
    """The search's shape. `python -m benchmarks.gpu_check --tune` sweeps it."""

    tile_queries: int = 128
    tile_references: int = 128
    depth: int = 8  # columns staged in shared memory at a time
    span: int = 32  # the most reference tiles that one block takes
    growth: int = 4  # each stage multiplies the rows seen by this

    @property
    def threads(self) -> int:
        return self.tile_queries * self.tile_references // 64


@cache
def source_of(file: str) -> str:
    folder = files("gpuimb.backend.cuda") / "kernels"
    return "\n".join((folder / name).read_text("utf-8") for name in ("common.cuh", f"{file}.cu"))


def options_for(dtype: Any, tuning: Tuning | None = None) -> tuple[str, ...]:
    options = ["--std=c++17", f"-DREAL={'float' if dtype == np.float32 else 'double'}"]
    if tuning is not None:
        sizes = zip(("TILE_Q", "TILE_R", "DEPTH"), tuning[:3], strict=True)
        options += [f"-D{name}={size}" for name, size in sizes]
    return tuple(options)


@cache
def _module(cupy: Any, file: str, options: tuple[str, ...]) -> Any:
    return cupy.RawModule(code=source_of(file), options=options)


@cache
def _scalar_types(file: str, name: str) -> list[Any]:
    """Read from the signature, because CuPy passes every Python int as 64 bits, unchecked."""
    parameters = re.findall(rf"\b{name}\(([^)]*)\) {{", source_of(file))[0].split(",")
    return [None if "*" in text else _SCALARS[text.split()[0]] for text in parameters]


class Kernel:
    """Launches on the current device and stream."""

    def __init__(self, file: str, name: str, dtype: Any, tuning: Tuning | None = None) -> None:
        module = _module(namespace_on(0), file, options_for(dtype, tuning))
        self._function = module.get_function(name)
        self._types = _scalar_types(file, name)

    def launch(self, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        pairs = zip(self._types, arguments, strict=True)
        typed = tuple(value if kind is None else kind(value) for kind, value in pairs)
        if all(grid):
            self._function(grid, (threads,), typed)

    def over(self, n_threads: int, *arguments: Any) -> None:
        self.launch((-(-n_threads // THREADS),), THREADS, *arguments)
