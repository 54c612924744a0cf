"""Features from a table that mixes numbers with categories."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from cpu_fallback.request import Metric
from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Layout
from gpuimb._core.text import listed
from gpuimb._inputs.features import Features, numeric_matrix
from gpuimb.backend.matrix import Matrix
from gpuimb.containers.base import NUMBER_KINDS, Container, distinct

CATEGORY_KINDS = "text", "categorical", "boolean"


def columns_named(X: Container, selection: Any, parameter: str) -> list[int]:
    """The positions of the columns that are given by name, by position or by a mask."""
    items = [selection] if isinstance(selection, str | Integral) else list(selection)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != X.n_columns:
            raise ValueError(
                f"{parameter} is a mask of {len(items)} entries. Give {X.n_columns}, one a column."
            )
        return [position for position, chosen in enumerate(items) if chosen]
    positions = []
    for item in items:
        if isinstance(item, Integral) and -X.n_columns <= int(item) < X.n_columns:
            positions.append(int(item) % X.n_columns)
        elif X.names is not None and item in X.names:
            positions += [position for position, name in enumerate(X.names) if name == item]
        else:
            names = f", or among {listed(list(map(repr, X.names)))}" if X.names else ""
            raise ValueError(
                f"{parameter} has {item!r}, which is no column of X. Choose positions from 0 to "
                f"{X.n_columns - 1}{names}."
            )
    return list(dict.fromkeys(positions))


def all_but(X: Container, left_out: Collection[int]) -> Sequence[int]:
    unwanted, columns = set(left_out), range(X.n_columns)
    return [j for j in columns if j not in unwanted] if unwanted else columns


def columns_of_kind(X: Container, wanted: Collection[str], among: Sequence[int]) -> Sequence[int]:
    present = distinct(kinds := X.kinds())
    if present.isdisjoint(wanted):
        return []
    return among if present.issubset(wanted) else [j for j in among if kinds[j] in wanted]


class TableColumns:
    """X's columns, for a sampler that says which of them are categories.

    Attributes
    ----------
    positions : list of int
        The columns that the sampler is to use.
    is_sparse : bool
        Whether X is sparse.
    """

    def __init__(self, X: Container, left_out: Collection[int] = ()) -> None:
        self._X, self.is_sparse = X, X.is_sparse
        self._used = all_but(X, left_out)

    @cached_property
    def positions(self) -> list[int]:
        """The places of the columns that the sampler reads."""
        return list(self._used)

    def of_categories(self) -> list[int]:
        """The positions of the text, categorical and boolean columns."""
        return list(columns_of_kind(self._X, CATEGORY_KINDS, self._used))

    def named(self, selection: Any, parameter: str) -> list[int]:
        """Positions, from a parameter's column names, positions or mask."""
        return [j for j in columns_named(self._X, selection, parameter) if j in self._used]

    def name(self, position: int) -> str:
        """What to call a column in a message."""
        return self._X.column_title(position)


def unchecked_features(X: Container, columns: Sequence[int]) -> Features:
    """Features for trees, which need no pass over the rows. Categories are hashed."""
    numeric = columns_of_kind(X, NUMBER_KINDS, columns)
    categorical = columns_of_kind(X, ("text", "categorical"), columns)
    parts = [X.matrix(None if len(numeric) == X.n_columns else numeric)] if numeric else []
    parts += [X.hashed(categorical)] if categorical else []
    if not parts:
        raise ValueError("X has no numbers and no categories to learn from. Give it such a column.")
    matrix = parts[0] if len(parts) == 1 else parts[0].beside(parts[1])
    return Features(matrix, X.dtypes(numeric), Metric(len(categorical), 1.0), hold=X.hold)


def table_features(
    X: Container,
    numeric: Sequence[int],
    categorical: Sequence[int],
    *,
    has_missing: bool = False,
    missing_category_fix: str | None = None,
) -> tuple[Features, Layout, list[Array]]:
    """Also gives each categorical column's levels. A missing category is one more level, unless
    `missing_category_fix` is given, which makes it an error."""
    blended = None if len(numeric) == X.n_columns else tuple(numeric)
    matrix = numeric_matrix(X, blended, has_missing=has_missing) if numeric else None
    dtype = np.dtype(np.float32) if matrix is None else matrix.dtype
    layout = Layout(blended, tuple(categorical), dtype.name, has_missing)
    levels: list[Array] = []
    if categorical:
        codes, levels, missing = X.coded(categorical, dtype)
        for slot in np.flatnonzero(missing).tolist():
            if missing_category_fix:
                raise ValueError(
                    f"X has missing values (NaN or null) in {X.column_title(categorical[slot])} "
                    f"({missing[slot]:,}). {missing_category_fix}."
                )
            none = np.nan if levels[slot].dtype.kind == "f" else None
            levels[slot] = np.append(levels[slot], np.array([none]))
        matrix = codes if matrix is None else matrix.beside(codes)
    assert matrix is not None
    metric, n_levels = Metric(len(levels), 1.0), tuple(map(len, levels))
    features = Features(
        matrix, X.dtypes(numeric), metric if levels else Metric(), n_levels=n_levels
    )
    return features._replace(name_of=partial(X.title_of_number, numeric)), layout, levels


def _last_columns(n: int, values: Array) -> Array:
    return values[:, -n:]


def category_codes(features: Features) -> Matrix:
    n, stored = features.metric.n_codes, features.stored
    return stored.mapped(partial(_last_columns, n), n, stored.dtype)
