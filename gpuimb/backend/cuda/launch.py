"""Compile the kernel files and launch their kernels."""

import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, namespace_on

THREADS = 256
_SCALARS = {"int": np.int32, "int64": np.int64, "double": np.float64}


def _with_includes(name: str) -> str:
    text = (files("gpuimb.backend.cuda") / "kernels" / name).read_text("utf-8")
    return re.sub(r'#include "(.*)"', lambda line: _with_includes(line[1]), text)


@cache
def source_of(file: str) -> str:
    return _with_includes("common.cuh") + _with_includes(f"{file}.cu")


def options_for(dtype: DTypeLike, depth: int = 0) -> tuple[str, ...]:
    return (
        "--std=c++17",
        f"-DREAL={'float' if dtype == np.float32 else 'double'}",
        f"-DDEPTH={depth}",
    )


@cache
def module_of(file: str, options: tuple[str, ...]) -> Any:
    return namespace_on(0).RawModule(code=source_of(file), options=options)


@cache
def _parameters(file: str, name: str) -> list[str]:
    listed: str = re.findall(rf"\b{name}\(([^)]*)\) {{", source_of(file))[0]
    return listed.split(",")


class Kernel:
    """One compiled kernel, which launches on the current device and stream."""

    def __init__(self, file: str, name: str, dtype: DTypeLike, depth: int = 0) -> None:
        self.file, self.name, self.dtype = file, name, dtype
        self.parameters = _parameters(file, name)
        self._function = module_of(file, options_for(dtype, depth)).get_function(name)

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


class Turns:
    """Launches that stop themselves when their time is up, by the device's own clock.

    Between turns the host waits, so that Ctrl-C, the progress bar and a desktop's watchdog keep up,
    however slow the card or hard the data. Each turn goes on where the last one stopped.
    """

    def __init__(self, seconds: float) -> None:
        self.nanoseconds = int(seconds * 1e9)
        self.state: Array = namespace_on(0).zeros(3, np.uint64)  # Turn, in kernels/lists.cuh

    def run(
        self, launch: Callable[[], None], n_steps: int, advance: Callable[[float], None]
    ) -> int:
        """`advance` is told each turn's share of the steps. Returns how many queries gave up."""
        n_done = 0
        while True:
            launch()
            n_before, (_, n_done, n_given_up) = n_done, self.state.tolist()
            advance((n_done - n_before) / n_steps)
            if n_done == n_steps:
                return int(n_given_up)
            self.state[:1] = 0
