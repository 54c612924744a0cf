"""What a missed row and a false alarm cost, for each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.types import Table
from gpuimb._inputs.pairing import column_named
from gpuimb._interop.placement import host_array
from gpuimb._interop.samplers import length_of

COST = rules.number(0, 1e300) | rules.Rule("a column's name", lambda v: isinstance(v, str))
COST |= rules.Rule("a function of X", callable)
COSTS = rules.NONE | rules.Rule(
    "a dict of false_negative and false_positive",
    lambda value: isinstance(value, Mapping) and set(value) == {"false_negative", "false_positive"},
)


def checked_costs(values: Any, n_rows: int, name: str) -> Array:
    try:
        costs = host_array(np.full(n_rows, values) if np.isscalar(values) else values).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, with none missing: {error}.") from error
    if costs.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {costs.shape}, and there are {n_rows:,} rows. Give one number, or a "
            "cost for each row."
        )
    if n_bad := int((~(np.isfinite(costs) & (costs >= 0))).sum()):
        raise ValueError(
            f"{name} is negative, missing or infinite in {n_bad:,} rows. Fill or clip those costs."
        )
    return costs.ravel()


def read_costs(X: Table, false_negative: Any, false_positive: Any) -> Array:
    """The cost of a miss and of a false alarm, for each row of X."""

    def read(name: str, cost: Any) -> Array:
        rules.check_values("costs", {name: COST}, {name: cost})
        values = column_named(X, cost, name) if isinstance(cost, str) else cost
        return checked_costs(cost(X) if callable(cost) else values, length_of(X) or 0, name)

    return np.c_[read("false_negative", false_negative), read("false_positive", false_positive)]


def savings(is_positive: Array, is_called: Array, costs: Array, weights: Array | None) -> float:
    """The share saved of the cost of calling every row negative, or positive if that is less."""
    each = np.where(is_positive, costs[:, 0], costs[:, 1]) * (1.0 if weights is None else weights)
    cost, plain = (
        each[is_positive != is_called].sum(),
        min(each[is_positive].sum(), each[~is_positive].sum()),
    )
    return float(1 - cost / plain) if plain else -np.inf if cost else 0.0
