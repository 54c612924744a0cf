"""Compile the kernel files and launch their kernels."""

import re
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import namespace_on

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
def module_of(file: str, options: tuple[str, ...]) -> Any:
    return namespace_on(0).RawModule(code=source_of(file), options=options)


@cache
def _parameters(file: str, name: str) -> list[str]:
    listed: str = re.findall(rf"\b{name}\(([^)]*)\) {{", source_of(file))[0]
    return listed.split(",")


class Kernel:
    """Launches on the current device and stream."""

    def __init__(self, file: str, name: str, dtype: Any, tuning: Tuning | None = None) -> None:
        self.name, self.dtype, self.parameters = name, dtype, _parameters(file, name)
        self._function = module_of(file, options_for(dtype, tuning)).get_function(name)

    def launch(self, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        # Typed from the signature, because CuPy passes every Python int as 64 bits, unchecked.
        typed = tuple(
            value if "*" in declared else _SCALARS[declared.split()[0]](value)
            for declared, value in zip(self.parameters, arguments, strict=True)
        )
        if all(grid):
            self._function(grid, (threads,), typed)

    def over(self, n_threads: int, *arguments: Any) -> None:
        self.launch((-(-n_threads // THREADS),), THREADS, *arguments)
