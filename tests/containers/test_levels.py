"""A column's levels are the same whether they are counted or sorted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuimb._core.arrays import to_host
from gpuimb.containers.base import levels_of_numbers

COLUMNS = [
    np.array([3, -2, 3, 0], np.float32),
    np.array([1, 0.5, 0, 1]),
    np.array([1, np.inf, 0]),
    np.array([1e30, 1e30]),
    np.array([2**63 + 1, 2**63], np.uint64),
    np.array([2**60 + 2, 2**60 + 1]),
    np.array([200, 7, 200], np.uint8),
    np.array([127, -128], np.int8),
    np.array([True, False]),
]


@pytest.mark.parametrize("column", COLUMNS, ids=str)
def test_levels_are_the_distinct_values(backend, column):
    values, codes = np.unique(column, return_inverse=True)
    levels = levels_of_numbers(backend(column))
    assert_array_equal(levels.values, values, strict=True)
    assert_array_equal(to_host(levels.codes), codes)
