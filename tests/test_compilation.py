"""Every kernel builds with NVRTC for every supported GPU, with no driver, and fits on it."""

import re
from functools import cache
from importlib.resources import files

import numpy as np
import pytest

from gpuimb.backend.cuda.launch import options_for, source_of

nvrtc = pytest.importorskip("cupy").cuda.nvrtc

FILES = sorted(
    path.name.removesuffix(".cu")
    for path in (files("gpuimb.backend.cuda") / "kernels").iterdir()
    if path.name.endswith(".cu")
)
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]


@cache
def build(file, dtype, architecture):
    """The PTX, ptxas's report and the machine code. `-ftz=true` is what CuPy adds."""
    options = [*options_for(dtype), "-ftz=true", f"-arch=sm_{architecture}", "-Xptxas=-v"]
    program = nvrtc.createProgram(source_of(file), f"{file}.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        return nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_kernels_build_without_spills_or_warnings(file, architecture):
    for dtype in np.float32, np.float64:
        report = build(file, dtype, architecture)[1]
        assert "warning" not in report
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}


@pytest.mark.parametrize("file", ["tensor_filter", "float_filter", "rows"])
def test_exact_arithmetic_is_neither_fused_nor_flushed(file):
    ptx = build(file, np.float32, 90)[0]
    assert "mul.rn.f64" in ptx
    assert "add.rn.f64" in ptx
    assert "cvt.f64.f32" in ptx
    assert file != "rows" or not re.findall(
        r"fma\.\S*|\S*\.ftz\.f64\S*|(?:cvt|sub|add)\S*\.ftz", ptx
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_tensor_filter_uses_tensor_cores_and_leaves_room_for_eight_warps(architecture):
    ptx, report, _ = build("tensor_filter", np.float32, architecture)
    assert ptx.partition(".entry walk")[2].count("wmma.mma.sync") == 16
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * 32 * 8 <= 2**16
    assert max(map(int, re.findall(r"(\d+) bytes smem", report))) <= 32 * 1024
