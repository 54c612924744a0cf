"""Gaussian noise that depends only on a row's key and a column's number.

So a Plan stores one integer for a noisy row, and any batch, worker or device can build that row.
Integer arithmetic picks one of 65,536 equally likely normal quantiles, which rounds nowhere.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from gpuimb._core.arrays import Array, device_of, move, namespace, spans, to_host
from gpuimb._core.recipe import Noise, Replayed

_BITS = 16


@cache
def _quantiles() -> Array:
    # Cut to float32's precision, so that SciPy's last bits do not matter.
    return ndtri((np.arange(2**_BITS) + 0.5) / 2**_BITS).astype(np.float32).astype(np.float64)


@lru_cache(2)
def _drawn_again(state: tuple[Any, ...], shape: tuple[int, int]) -> Array:
    rng = np.random.RandomState()
    name, words, position, has_spare, spare = state
    rng.set_state((name, np.frombuffer(words, np.uint32), position, has_spare, spare))
    return rng.randn(*shape)


def _replayed(block: Replayed) -> Array:
    runs, places = np.divmod(to_host(block.key), block.run_shape[0])
    steps = np.empty((len(runs), len(block.columns)))
    for run in np.unique(runs).tolist():
        drawn = _drawn_again(block.states[run], block.run_shape)
        steps[runs == run] = drawn[places[runs == run]][:, block.columns]
    return move(steps * block.spread, device_of(block.key))


def skipped_over(rng: np.random.RandomState, source: Array, spread: Array) -> Replayed:
    """The source rows plus `rng.randn(n, width) * spread`, drawn again when they are built."""
    n, width, states = len(source), len(spread), []
    rows_per_run = max(1, 2**17 // width)
    for span in spans(n, rows_per_run):
        name, words, *rest = rng.get_state()
        states.append((name, np.asarray(words).tobytes(), *rest))
        rng.randn(span.stop - span.start, width)
    xp, columns = namespace(source), (tuple(range(width)), tuple(spread.tolist()))
    return Replayed(
        source,
        xp.arange(n),
        xp.ones(n, bool),
        *columns,
        0.0,
        states=tuple(states),
        run_shape=(rows_per_run, width),
    )


def normals(keys: Array, columns: Sequence[int]) -> Array:
    """SplitMix64 (Steele, Lea and Flood, 2014), seeded by the key, read at the column's place."""
    places = (np.array(columns, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = keys.astype(np.uint64)[:, None] + namespace(keys).asarray(places)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits >>= np.uint64(64 - _BITS)
    return move(_quantiles(), device_of(keys)).take(bits.view(np.int64))


def steps_of(block: Noise) -> Array:
    """What is added to each of the block's rows, with a column for each of its `columns`."""
    if isinstance(block, Replayed):
        return _replayed(block)
    steps = normals(block.key, block.columns)
    steps *= namespace(steps).asarray(np.array(block.spread, np.float64))
    steps *= block.scale[:, None]
    return steps
