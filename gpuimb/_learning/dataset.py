"""Rows, with all that belongs to each of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._core.types import PerRow, Table
from gpuimb._inputs.groups import group_codes, time_ranks
from gpuimb._inputs.pairing import column_named, paired, without_columns
from gpuimb._interop.costs import read_costs
from gpuimb._interop.fitting import checked_weights
from gpuimb._interop.placement import fetched, fetched_pair, rows_of
from gpuimb._interop.samplers import per_row_values
from gpuimb._y import YKind
from gpuimb.containers import is_streamed, open_container

_PER_ROW = "y", "weights", "groups", "times", "costs"


@dataclass(frozen=True, eq=False)
class Dataset:
    """X, y and all that goes with each row.

    X is as the caller gave it, and the rest is on the host.
    """

    X: Table
    y: Array
    weights: Array | None = None
    groups: Array | None = None  # as codes
    times: Array | None = None  # as ranks
    costs: Array | None = None  # of a miss, and of a false alarm
    params: Mapping[str, Any] = field(default_factory=dict)  # those with a value for each row
    gap: int = 0  # how many ranks of time lie unused between training rows and later ones
    is_settled: bool = False  # whether it has been searched for copies
    _parts: dict[bytes, "Dataset"] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_structured(self) -> bool:
        return self.groups is not None or self.times is not None

    def at(self, rows: Array) -> "Dataset":
        own = {name: v[rows] for name in _PER_ROW if (v := getattr(self, name)) is not None}
        params = {name: rows_of(values, rows) for name, values in self.params.items()}
        return replace(self, X=rows_of(self.X, rows), params=params, **own)

    def part(self, rows: Array) -> "Dataset":
        """As `at`, but the same rows give the same object, so that models can share work on it."""
        if (key := rows.tobytes()) not in self._parts:
            self._parts[key] = self.at(rows)
        return self._parts[key]


def in_memory(X: Table) -> Any:
    """X in a form that can be split by rows: a lazy table collected, and documents unpadded."""
    if is_streamed(X):
        return fetched(open_container(X))
    is_documents = isinstance(X, list | tuple) and len(X) and isinstance(X[0], str | bytes)
    return np.fromiter(X, object, len(X)) if is_documents else X


def names_among(*given: Any) -> tuple[str, ...]:
    return tuple(name for name in given if isinstance(name, str))


def read_dataset(
    X: Table,
    y: PerRow,
    kind: YKind,
    *,
    groups: Any,
    time: Any,
    sample_weight: PerRow,
    costs: Mapping[str, Any] | None,
    params: Mapping[str, Any],
) -> Dataset:
    """Read and check a fit's arguments.

    Columns named as y, `groups` or `time` are taken out of X.
    """
    pair = paired(X, y)
    if is_streamed(pair.X):
        X, y = fetched_pair(pair)
    else:
        X, y = in_memory(pair.X), pair.y
    apart = names_among(groups, time)
    n_rows = len(open_container(X))

    def values_of(given: Any, name: str) -> Any:
        return column_named(X, given, name) if isinstance(given, str) else pair.in_step(given, name)

    return Dataset(
        without_columns(X, apart),
        kind.plain(y, n_rows),
        checked_weights(pair.in_step(sample_weight, "sample_weight"), n_rows),
        None if groups is None else group_codes(values_of(groups, "groups"), n_rows),
        None if time is None else time_ranks(values_of(time, "time"), n_rows),
        None if costs is None else read_costs(X, **costs),
        {name: in_memory(values_of(v, name)) for name, v in per_row_values(params, X).items()},
    )
