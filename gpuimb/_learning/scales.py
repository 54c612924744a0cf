"""Carry scores from the scale of a model that saw some rows to that of one that saw them all.

A penalty weighs less beside more rows, so a refitted model's scores spread wider than those of its
folds, and a threshold from the folds would flag too much. No row is held out from the refitted
model, but both can score rows that both have seen, and that shows how the scale has changed.
"""

import numpy as np
from scipy.special import expit, logit

from gpuimb._core.arrays import Array

_CLIPPED = 0.01  # the share at each end that counts as no more extreme than the next row
_MOST_TIED = 0.1


def probed_rows(n_rows: int, n_probes: int) -> Array:
    """So many row numbers, evenly spaced. They repeat if the rows are fewer."""
    return np.arange(n_probes) * n_rows // n_probes


def _centre_and_unit(values: Array) -> tuple[float, float] | None:
    """None for scores that are mostly votes, such as a forest's. Those keep their scale."""
    if not len(values) or np.unique(values, return_counts=True)[1].max() > _MOST_TIED * len(values):
        return None
    values = np.clip(values, *np.quantile(values, [_CLIPPED, 1 - _CLIPPED], method="nearest"))
    return (values.mean(), values.std()) if np.isfinite(values).all() else None


def rescaled(scores: Array, own: Array, wanted: Array, *, are_probabilities: bool) -> Array:
    """Move a model's scores by the line that takes `own` to the centre and spread of `wanted`.

    Those are its scores and another model's for the same rows, and NaN for a row that it never saw.
    """

    def unbounded(values: Array) -> Array:
        return logit(values.astype(np.float64)) if are_probabilities else values.astype(np.float64)

    both = ~(np.isnan(own) | np.isnan(wanted))
    source, target = (_centre_and_unit(unbounded(values[both])) for values in (own, wanted))
    if source is None or target is None:
        return scores
    moved = (unbounded(scores) - source[0]) * (target[1] / source[1]) + target[0]
    return expit(moved) if are_probabilities else moved
