"""Every kernel builds with NVRTC for every supported GPU, with no driver, and fits on it."""

import re
from importlib.resources import files

import numpy as np
import pytest

from benchmarks.gpu_code import ARCHITECTURES, build, filter_loop, listing

pytest.importorskip("cupy")

FILES = sorted(
    path.name.removesuffix(".cu")
    for path in (files("gpuimb.backend.cuda") / "kernels").iterdir()
    if path.name.endswith(".cu")
)
DEPTHS = {"narrow_filter": 32}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_kernels_build_without_spills_or_warnings(file, architecture):
    for dtype in np.float32, np.float64:
        report = build(file, dtype, architecture, DEPTHS.get(file, 0))[1]
        assert "warning" not in report
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}


@pytest.mark.parametrize("depth", [16, 48, 64])
def test_the_narrow_filter_spills_at_no_depth(depth):
    report = build("narrow_filter", np.float32, 90, depth)[1]
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}


@pytest.mark.parametrize("file", ["narrow_filter", "wide_filter", "float_filter", "rows"])
def test_exact_arithmetic_is_neither_fused_nor_flushed(file):
    ptx = build(file, np.float32, 90, DEPTHS.get(file, 0))[0]
    assert "mul.rn.f64" in ptx
    assert "add.rn.f64" in ptx
    assert "cvt.f64.f32" in ptx
    assert file != "rows" or not re.findall(
        r"fma\.\S*|\S*\.ftz\.f64\S*|(?:cvt|sub|add)\S*\.ftz", ptx
    )


def test_the_tensor_filters_loop_is_mostly_products_and_their_tests():
    """With some room, since each release of the compiler differs by a few instructions."""
    loop = filter_loop(listing(build("narrow_filter", np.float32, 90, 32)[2]))
    assert sum("HMMA" in line for line in loop) == 128
    assert len(loop) < 3.7 * 128
