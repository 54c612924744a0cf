"""Every kernel builds with NVRTC for every supported GPU, with no driver, and fits on it."""

import re
from importlib.resources import files

import numpy as np
import pytest

from benchmarks.tuning import TUNINGS
from gpuimb.backend.cuda.launch import Tuning, options_for, source_of

nvrtc = pytest.importorskip("cupy.cuda.nvrtc")

FILES = sorted(
    path.name.removesuffix(".cu")
    for path in (files("gpuimb.backend.cuda") / "kernels").iterdir()
    if path.name.endswith(".cu")
)
ARCHITECTURES = [75, 80, 86, 89, 90]


def build(file, dtype, architecture, tuning=None):
    """The PTX, and ptxas's report. `-ftz=true` is what CuPy adds."""
    tuning = tuning or (Tuning() if file == "filter" else None)
    options = [*options_for(dtype, tuning), "-ftz=true", f"-arch=sm_{architecture}", "-Xptxas=-v"]
    program = nvrtc.createProgram(source_of(file), f"{file}.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        assert nvrtc.getCUBIN(program)
        return nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)


def spilled_bytes(report):
    counts = re.findall(r"(\d+) bytes spill", report)
    assert counts, report
    return sum(map(int, counts))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_kernels_build_without_spills_or_warnings(file, architecture):
    for dtype in [np.float32] if file == "filter" else [np.float32, np.float64]:
        _, report = build(file, dtype, architecture)
        assert "warning" not in report
        assert spilled_bytes(report) == 0


@pytest.mark.parametrize("tuning", sorted({Tuning(*tuning[:3]) for tuning in TUNINGS}), ids=str)
def test_every_shape_that_is_swept_builds(tuning):
    assert "filter_pairs" in build("filter", np.float32, 90, tuning)[1]


@pytest.mark.parametrize("file", ["refine", "rows"])
def test_exact_arithmetic_is_neither_fused_nor_flushed(file):
    ptx, _ = build(file, np.float32, 90)
    assert "mul.rn.f64" in ptx
    assert not re.findall(
        r"fma\.\S*|\S*\.ftz\.f64\S*|cvt\S*\.ftz\S*|(?:sub|add|neg)\S*\.ftz\S*", ptx
    )


def test_the_filter_loads_wide_and_leaves_room_for_two_blocks():
    ptx, report = build("filter", np.float32, 90)
    assert re.search(r"ld\.global\.nc\.v4", ptx)
    assert re.search(r"ld\.shared\.v4", ptx)
    assert int(re.search(r"Used (\d+) registers", report)[1]) * Tuning().threads * 2 <= 2**16
