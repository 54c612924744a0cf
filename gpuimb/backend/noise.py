"""Gaussian noise that depends only on a row's key and a column's number.

So a Plan stores one integer for a noisy row, and any batch, worker or device can build that row.
Integer arithmetic picks one of 65,536 equally likely normal quantiles, which rounds nowhere.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from gpuimb._core.arrays import Array, device_of, move, namespace
from gpuimb._core.recipe import Noise

_BITS = 16


@cache
def _quantiles() -> Array:
    # Cut to float32's precision, so that SciPy's last bits do not matter.
    return ndtri((np.arange(2**_BITS) + 0.5) / 2**_BITS).astype(np.float32).astype(np.float64)


def steps_of(block: Noise) -> Array:
    """What is added to each of the block's rows, with a column for each of its `columns`."""
    xp, device = namespace(block.key), device_of(block.key)
    # SplitMix64 (Steele, Lea and Flood, 2014), seeded by the key, read at the column's place.
    places = (np.array(block.columns, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = block.key.astype(np.uint64)[:, None] + xp.asarray(places)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    steps = move(_quantiles(), device)[(bits >> np.uint64(64 - _BITS)).astype(np.int64)]
    steps *= xp.asarray(np.array(block.spread, np.float64))
    steps *= block.scale[:, None]
    return steps
