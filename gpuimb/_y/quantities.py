"""A finite number for each row, which samplers see cut into runs of rare and of common values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import (
    Array,
    Device,
    namespace_on,
    on_device,
    to_host,
)
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.types import Estimator, PerRow, Table
from gpuimb._inputs.quantities import Run
from gpuimb._interop.placement import host_array
from gpuimb._y.base import Focus, ReadY, YKind, open_y
from gpuimb._y.relevance import fitted_relevance, relevance_at
from gpuimb.backend.matrix import LARGEST_VALUE
from gpuimb.containers import Container, open_values


class HeldQuantities(NamedTuple):
    """What a Plan keeps of a quantity, which it builds as if it were one more column of X."""

    exemplars: Any  # all of y

    def built(self, recipe: Recipe, index: Any) -> Any:
        container = open_values(self.exemplars, "y")
        with on_device(container.device):
            return container.build(recipe.for_y(), Layout(), index)


class Quantities(NamedTuple):
    """A checked quantity. To a sampler, each run of its values is a class."""

    container: Container
    values: Array  # float64, on the host
    codes: Array
    classes: Array  # of Run, ascending

    def counts(self) -> list[int]:
        return [run.size for run in self.classes]

    def held(self, device: Device) -> HeldQuantities:
        with on_device(own := self.container.device):
            return HeldQuantities(self.container.take(namespace_on(own).arange(len(self.values))))


def read_numbers(y: PerRow, n_rows: int | None = None, name: str = "y") -> tuple[Container, Array]:
    container = open_y(y, n_rows, name)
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
        raise ValueError(f"{name} has {n_missing:,} missing values (NaN or null). Drop those rows.")
    if np.abs(values).max() > LARGEST_VALUE:
        raise ValueError(
            f"{name} has infinite values, or values beyond {LARGEST_VALUE:g}. Clip or drop them."
        )
    return container, values


def numbers_of(y: PerRow, name: str = "y") -> Array:
    """A quantity in any container, as checked float64 numbers on the host. `name` is for errors."""
    return read_numbers(y, name=name)[1]


def cut_into_runs(container: Container, values: Array, is_rare: Array) -> Quantities:
    """Cut sorted y into runs of rare and of common values. `is_rare` has an entry for each row."""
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


class QuantityKind(YKind):
    name = "quantities"
    weighted_name = "relevance weights"
    of_predictions = usual_scores = "neg_sera", "neg_root_mean_squared_error", "r2"
    chance = "r2", 0.0
    held = HeldQuantities

    def read(self, y: PerRow, n_rows: int, is_rare: Callable[[Array], Array]) -> ReadY:
        container, values = read_numbers(y, n_rows)
        return cut_into_runs(container, values, is_rare(values))

    def plain(self, y: PerRow, n_rows: int | None = None) -> Array:
        return read_numbers(y, n_rows)[1]

    def focus(self, given: Focus, y: Array) -> Focus:
        return given._replace(relevance=fitted_relevance(given.relevance, y))

    def strata(self, y: Array) -> Array:
        """Which tenth of sorted y each row is in, numbered so that the tails come first."""
        tenths = np.searchsorted(np.quantile(y, np.arange(1, 10) / 10), y)
        return np.array([1, 3, 5, 7, 9, 8, 6, 4, 2, 0])[tenths]

    def outputs(self, model: Estimator, X: Table, y: Array, focus: Focus) -> Array:
        return host_array(model.predict(X)).ravel()

    def balancing(self, y: Array, weights: Array | None, focus: Focus) -> Array:
        """Half of the weight is shared out evenly, and half by relevance."""
        relevance = relevance_at(focus.relevance, y)
        mean = np.average(relevance, weights=weights)
        return (1 + relevance / mean) / 2 if mean else np.ones(len(y))
