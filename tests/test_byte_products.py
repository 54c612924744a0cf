"""The byte filter's arithmetic, by every set of instructions that this processor has."""

import numba
import numpy as np
import pytest

from cpu_fallback import jit_byte_dots as dots
from cpu_fallback import jit_bytes
from cpu_fallback.jit_simd import LANES
from cpu_fallback.question import Metric
from cpu_fallback.space import fit_space

pytestmark = pytest.mark.skipif(not dots.IS_SUPPORTED, reason="this processor has no AVX2")


@pytest.mark.parametrize("instructions", dots.AVAILABLE, ids=str)
def test_products_are_exact_up_to_the_largest_values(instructions):
    rng, top, width = np.random.RandomState(0), instructions.largest, 40
    queries, references = (rng.randint(-top, top + 1, (n, width)) for n in (6, LANES))
    queries[0], queries[1], references[0], references[-1] = top, -top, top, -top
    lanes = np.array([5, 0, 3, 1])
    terms, limits = rng.randint(1000, size=LANES), rng.randint(1000, size=6)
    expected = terms - 2 * queries[lanes] @ references.T

    own = np.empty((6, 2), np.int32)
    own[:, 0], own.view(np.float32)[:, 1] = -instructions.bias * queries.sum(axis=1), -2
    entries = np.empty((4, LANES), np.float32)
    entries_under = dots.entries_under_by(instructions)
    masks = numba.njit(lambda a, b, c, d, e, f, g, h: entries_under(a, b, c, d, e, f, g, h))(
        (references + instructions.bias).astype(np.uint8).view(np.int32).T.copy(),
        np.array([np.ones(LANES), terms], np.float32),
        queries.astype(np.int8).view(np.int32),
        own,
        limits.astype(np.float32),
        lanes,
        width // dots.COLUMNS_AT_ONCE,
        entries,
    )
    np.testing.assert_array_equal(entries, expected)
    bits = [[bool(mask >> place & 1) for place in range(LANES)] for mask in masks]
    np.testing.assert_array_equal(bits, expected <= limits[lanes, None])


def test_no_more_columns_are_kept_than_a_sum_can_hold(monkeypatch):
    assert jit_bytes.MOST_COLUMNS * jit_bytes.BIAS * jit_bytes.LARGEST < 2**31
    sample = np.random.RandomState(0).randn(512, 64)
    space = fit_space(sample, Metric())
    assert len(jit_bytes.columns_if_sharp(sample, space, 1)) == 64
    monkeypatch.setattr(jit_bytes, "MOST_COLUMNS", 32)
    assert jit_bytes.columns_if_sharp(sample, space, 1) is None
