"""Compile the kernel files and launch their kernels."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from gpuimb._core.arrays import namespace_on

THREADS = 256
_SCALARS = {"int": np.int32, "int64": np.int64, "double": np.float64}


@cache
def source_of(file: str) -> str:
    folder = files("gpuimb.backend.cuda") / "kernels"
    text = '#include "common.cuh"\n' + (folder / f"{file}.cu").read_text("utf-8")
    return re.sub(r'#include "(.*)"', lambda line: (folder / line[1]).read_text("utf-8"), text)


def options_for(dtype: Any) -> tuple[str, ...]:
    return "--std=c++17", f"-DREAL={'float' if dtype == np.float32 else 'double'}"


@cache
def module_of(file: str, options: tuple[str, ...]) -> Any:
    return namespace_on(0).RawModule(code=source_of(file), options=options)


@cache
def _parameters(file: str, name: str) -> list[str]:
    listed: str = re.findall(rf"\b{name}\(([^)]*)\) {{", source_of(file))[0]
    return listed.split(",")


class Kernel:
    """Launches on the current device and stream."""

    def __init__(self, file: str, name: str, dtype: Any) -> None:
        self.file, self.name, self.dtype = file, name, dtype
        self.parameters = _parameters(file, name)
        self._function = module_of(file, options_for(dtype)).get_function(name)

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
