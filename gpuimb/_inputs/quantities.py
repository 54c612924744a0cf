"""A regression y: one finite number a row, cut into runs of rare and of common values."""

from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._inputs.labels import open_target
from gpuimb.backend.matrix import LARGEST_VALUE
from gpuimb.containers import Container


class Run(NamedTuple):
    """The rows whose targets lie from `low` to `high`, which are all rare or all common."""

    low: float
    high: float
    is_rare: bool
    size: int


class Quantities(NamedTuple):
    """Each run stands as a class."""

    container: Container
    values: Array  # float64, on the host
    codes: Array
    classes: Array  # of Run, ascending

    def counts(self) -> list[int]:
        return [run.size for run in self.classes]


def read_numbers(y: Any, n_rows: int | None = None, name: str = "y") -> tuple[Container, Array]:
    container = open_target(y, n_rows, name)
    if container.n_columns > 1:
        raise ValueError(
            f"{name} has {container.n_columns} columns, and a regression sampler takes one. Pass "
            "the one whose rare values matter, or for a 0/1 matrix use gpuimb.multilabel."
        )
    if (kind := container.kinds()[0]) != "number":
        raise ValueError(
            f"{name} is of the kind {kind!r}, not a number. Convert it, or for classes use "
            "gpuimb.over_sampling or gpuimb.under_sampling."
        )
    with on_device(container.device):
        column = to_host(container.matrix().gather(slice(0, len(container))))
    values = column.ravel().astype(np.float64, copy=False)
    if n_missing := int(np.isnan(values).sum()):
        raise ValueError(
            f"{name} has {n_missing:,} missing targets (NaN or null). Drop those rows."
        )
    if np.abs(values).max() > LARGEST_VALUE:
        raise ValueError(
            f"{name} has infinite values, or values beyond {LARGEST_VALUE:g}. Clip or drop them."
        )
    return container, values


def numbers_of(y: Any, name: str = "y") -> Array:
    """A quantity in any container, as checked float64 numbers on the host. `name` is for errors."""
    return read_numbers(y, name=name)[1]


def cut_into_runs(container: Container, values: Array, is_rare: Array) -> Quantities:
    """Equal values share a run. `is_rare` has an entry for each row."""
    order = values.argsort()  # np.unique would sort stably, at several times the cost
    ordered = values[order]
    changes = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    distinct, rare = ordered[changes], is_rare[np.minimum.reduceat(order, changes)]
    starts = np.flatnonzero(np.r_[True, rare[1:] != rare[:-1]])
    lows, highs = distinct[starts], distinct[np.r_[starts[1:] - 1, -1]]
    codes = np.searchsorted(highs, values).astype(np.int32)
    columns = lows, highs, rare[starts], np.bincount(codes)
    runs = np.fromiter(map(Run, *(column.tolist() for column in columns)), object)
    return Quantities(container, values, codes, runs)
