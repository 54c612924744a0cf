"""From a pilot's scores to each row's chance of being kept."""

from numbers import Real

import numpy as np

from gpuimb._core.arrays import Array, namespace

MOST_FOR_PILOT, _FEWEST_FOR_PILOT = 10_000, 500  # rows of each side
FLOOR = 0.1  # of a class's mean chance, so that no weight is over ten times the usual
SUREST = 12.0  # log-odds


def is_met_already(strategy: object, sizes: list[int]) -> bool:
    return isinstance(strategy, Real) and min(sizes) >= float(strategy) * max(sizes)


def pilot_sizes(n_rare: int, n_common: int) -> tuple[int, int]:
    """How many rows of each side the pilot learns from. It leaves most common rows unseen."""
    n_rare = min(n_rare, MOST_FOR_PILOT)
    return n_rare, min(max(n_rare, _FEWEST_FOR_PILOT), -(-n_common // 4))


def root_odds(log_odds: Array) -> Array:
    xp = namespace(log_odds)
    return xp.exp(xp.clip(log_odds, -SUREST, SUREST) / 2)


def scale_for(scores: Array, n: float, floor: float, counts: Array | float = 1.0) -> float:
    """The factor on the scores at which they add up to n, once held between the floor and 1.

    `counts` says how many rows have each score.
    """
    low, high, scale = 0.0, 1 / scores.min(), n / (scores * counts).sum()
    for _ in range(100):  # Newton's steps, held inside a bracket
        chances = np.clip(scale * scores, floor, 1)
        if abs(excess := (chances * counts).sum() - n) <= 1e-9:
            break
        low, high = (low, scale) if excess > 0 else (scale, high)
        slope = (scores * counts)[(chances > floor) & (chances < 1)].sum()
        step = scale - excess / (slope or np.nan)
        scale = step if low < step < high else (low + high) / 2
    return float(scale)


def keeping_chances(scores: Array, n: int) -> Array:
    """Chances in proportion to the scores, but between a floor and 1, that add up to n."""
    floor = FLOOR * n / len(scores)
    return np.clip(scale_for(scores, n, floor) * scores, floor, 1)
