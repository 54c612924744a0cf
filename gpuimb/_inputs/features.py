"""From a container to the numbers that distances are measured on, checked."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cpu_fallback.categories import indicators
from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array, cast, device_of, move, namespace, on_device, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb._core.text import listed
from gpuimb._core.types import Estimator
from gpuimb._inputs.scaling import Ranks
from gpuimb.backend.building.dense import rounded
from gpuimb.backend.building.resampled import resampled
from gpuimb.backend.matrix import LARGEST_VALUE, Matrix, Sparse
from gpuimb.containers.base import NUMBER_KINDS, Container, distinct

_TABLE_SAMPLER = "gpuimb.compose.TableSampler"


def check_table(container: Container, name: str = "X") -> None:
    if len(container.shape) < 2 and container.kinds() != ["vector"]:
        raise ValueError(
            f"{name} has shape {container.shape}, and distances need rows by columns. Reshape "
            f"your data, for instance with {name}.reshape(-1, 1)."
        )
    if not container.n_columns:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={container.shape}) while a minimum of 1 is required. "
            "Give it a column."
        )


def _is_nan(values: Array) -> Array:
    return values != values


def _is_huge(values: Array) -> Array:
    xp = namespace(values)
    return xp.abs(values.astype(np.float64, copy=False)) > LARGEST_VALUE


def _refuse_bad_values(
    container: Container, matrix: Matrix, columns: Sequence[int], has_missing: bool, name: str
) -> None:
    faults = [
        (
            _is_nan,
            "missing values (NaN or null)",
            f"Fill or drop them, or use {_TABLE_SAMPLER}(sampler, missing='ignore')",
        ),
        (_is_huge, f"infinite values, or values beyond {LARGEST_VALUE:g},", "Clip or drop them"),
    ]
    for test, what, fix in faults[has_missing:]:
        counts = matrix.column_totals(test)
        if counts.any():
            places = [
                f"{container.title_of_number(columns, slot)} ({int(counts[slot]):,})"
                for slot in np.flatnonzero(counts).tolist()
            ]
            raise ValueError(f"{name} has {what} in {listed(places)}. {fix}.")


def numeric_matrix(
    container: Container,
    columns: Sequence[int] | None = None,
    *,
    has_missing: bool = False,
    name: str = "X",
) -> Matrix:
    """A view of columns that must all be numbers, and finite unless `has_missing` admits NaN."""
    check_table(container, name)
    chosen, kinds = range(container.n_columns) if columns is None else columns, container.kinds()
    is_mixed = not distinct(kinds) <= {*NUMBER_KINDS}
    if is_mixed and (unfit := [j for j in chosen if kinds[j] not in NUMBER_KINDS]):
        places = [f"{container.column_title(j)} ({kinds[j]})" for j in unfit]
        raise ValueError(
            f"Distances need real numbers, but {name} has {listed(places)}. Convert or drop such "
            f"columns, or wrap the sampler in {_TABLE_SAMPLER}, which takes text, categories and "
            "times, and passes other columns through."
        )
    with on_device(container.device):
        matrix = container.matrix(columns)
        if not matrix.largest() <= LARGEST_VALUE:
            _refuse_bad_values(container, matrix, chosen, has_missing, name)
    return matrix


def _as_stored(dtypes: dict[Any, list[int]], values: Array) -> Array:
    xp, values = namespace(values), values.copy()
    for dtype, slots in dtypes.items():
        part = values[:, xp.asarray(slots)]
        missing = _is_nan(part)
        stored = cast(rounded(xp.where(missing, 0, part), dtype), values.dtype)
        values[:, xp.asarray(slots)] = xp.where(missing, part, stored)
    return values


def _standardised(centre: Array, unit: Array, values: Array) -> Array:
    xp, device = namespace(values), device_of(values)
    centre, unit = move(centre, device), move(unit, device)
    return xp.where(_is_nan(values), centre, cast(values, np.float64)) / unit


class Features(NamedTuple):
    """`stored` has the numeric columns, then the `metric.n_codes` columns of category codes."""

    stored: Matrix
    dtypes: Sequence[np.dtype[Any]]  # of the numeric columns, in the container
    metric: Metric = Metric()
    fill: Array | None = None  # per column, what stands in for a missing value while searching
    unit: Array | None = None  # and what it is divided by
    n_levels: tuple[int, ...] = ()  # of each categorical column
    needs_source: bool = False  # whether a new row must start from a real one
    ranks: Ranks | None = None  # which stand for the values while searching
    name_of: Callable[[int], str] = str  # a number's column
    hold: Callable[[Array], None] | None = None  # see Container.hold

    @property
    def n_numeric(self) -> int:
        return self.stored.shape[1] - self.metric.n_codes

    def searched(self) -> Matrix:
        matrix = self.stored if self.ranks is None else self.ranks.applied_to(self.stored)
        if self.unit is None:
            return matrix
        if isinstance(matrix, Sparse) and not np.isnan(matrix.largest()):
            return matrix.divided(self.unit)
        fill = np.zeros(matrix.shape[1]) if self.fill is None else self.fill
        return matrix.mapped(partial(_standardised, fill, self.unit), matrix.shape[1], np.float64)

    def one_hot(self, rows: Array) -> Any:
        """Searched rows as a sparse matrix on the host, with an indicator for every level."""
        n_codes = self.metric.n_codes
        numbers, codes = np.split(to_host(rows), [-n_codes], axis=1)
        columns, height = indicators(codes, self.metric, max(self.n_levels))
        hot = sparse.csr_matrix(
            (np.full(codes.size, height), columns.ravel(), np.arange(len(codes) + 1) * n_codes),
            shape=(len(codes), max(self.n_levels) * n_codes),
        )
        return sparse.hstack([numbers, hot], format="csr")

    def weighted(self, factors: Array) -> "Features":
        """The same features, with each numeric column's squared differences times its factor."""
        width = self.stored.shape[1]
        unit = np.ones(width) if self.unit is None else self.unit.copy()
        with np.errstate(divide="ignore"):
            unit[: self.n_numeric] /= np.sqrt(factors[: self.n_numeric])
        return self._replace(unit=unit)

    def resampled(self, recipe: Recipe) -> "Features":
        """The features of a recipe's output, rounded as its container would round them."""
        if recipe.only_takes:
            return self._replace(stored=resampled(self.stored, recipe, Layout()), hold=None)
        width, n_numeric, dtype = self.stored.shape[1], self.n_numeric, self.stored.dtype
        narrower: dict[Any, list[int]] = {}
        for slot, stored_as in enumerate(self.dtypes if distinct(self.dtypes) - {dtype} else ()):
            if stored_as != dtype:
                narrower.setdefault(stored_as, []).append(slot)
        layout = Layout(
            tuple(range(n_numeric)) if n_numeric < width else None,
            tuple(range(n_numeric, width)),
            dtype.name,
            has_missing=self.fill is not None,
        )
        stored = resampled(self.stored, recipe, layout)
        if narrower:
            stored = stored.mapped(partial(_as_stored, narrower), width, dtype)
        return self._replace(stored=stored, hold=None)


def record_columns(estimator: Estimator, X: Container) -> None:
    """Set scikit-learn's `n_features_in_` and `feature_names_in_`."""
    estimator.n_features_in_ = X.shape[1] if len(X.shape) > 1 else 1
    estimator.__dict__.pop("feature_names_in_", None)
    if X.names and all(isinstance(name, str) for name in X.names):
        estimator.feature_names_in_ = np.array(X.names, dtype=object)
