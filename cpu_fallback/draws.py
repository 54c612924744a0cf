"""A RandomState's `randint` and `random_sample`: the same numbers, and the same state after."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
from numpy.random import RandomState

from cpu_fallback import native
from cpu_fallback.request import Array

_FEWEST = 2**14  # fewer draws do not repay copying the state out and back
_lending = Lock()  # two threads that drew from one stream at once would get the same numbers


def _kernels_for(rng: RandomState, n: int) -> native.Kernels | None:
    is_plain = n >= _FEWEST and type(rng) is np.random.RandomState
    is_twister = is_plain and rng.get_state(legacy=False)["bit_generator"] == "MT19937"
    return native.kernels() if is_twister else None


@contextmanager
def _state_of(rng: Any) -> Iterator[Array]:
    with _lending:
        name, words, n_used, *spare_normal = rng.get_state()
        yield (state := np.append(words, np.uint32(n_used)))
        rng.set_state((name, state[:-1], int(state[-1]), *spare_normal))


def integers(rng: RandomState, high: int, n: int) -> Array:
    """Draw n integers from 0 up to `high`, as int32 if that holds them."""
    dtype = np.int32 if high < 2**31 else np.int64
    if not 1 < high < 2**31 or (kernels := _kernels_for(rng, n)) is None:
        return rng.randint(0, high, n, dtype)
    with _state_of(rng) as state:
        kernels.draw_integers(state, high - 1, out := np.empty(n, dtype), n)
    return out


def fractions(rng: RandomState, n: int) -> Array:
    if (kernels := _kernels_for(rng, n)) is None:
        return rng.random_sample(n)
    with _state_of(rng) as state:
        kernels.draw_fractions(state, out := np.empty(n), n)
    return out
