"""A table in this process: pandas', cuDF's, polars' or Arrow's. Every engine hands over these."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, is_loaded_instance, spans
from gpuimb._core.text import listed
from gpuimb._inputs.pairing import column_names
from gpuimb._thinning import hashing
from gpuimb._thinning.cells import Cells
from gpuimb.containers.in_memory.opening import open_local

ROWS_AT_ONCE = 2**17


def require_columns(names: Sequence[Hashable], needed: Sequence[Hashable]) -> None:
    for name in needed:
        if (n := names.count(name)) != 1:
            raise ValueError(
                f"StreamingUnderSampler needs one column {name!r}, and the table has "
                f"{n or 'none'}. Its columns are {listed(list(map(repr, names)))}: name one of "
                "those, or rename it."
            )


def rows_of(table: Any, rows: Array | slice) -> Any:
    if isinstance(rows, slice) or is_loaded_instance(table, "polars", "DataFrame"):
        return getattr(table, "iloc", table)[rows]
    is_arrow = is_loaded_instance(table, "pyarrow", "Table", "RecordBatch")
    return open_local(table).take(rows) if is_arrow else table.take(rows)


def with_weights(table: Any, name: str, weights: Array) -> Any:
    if is_loaded_instance(table, "polars", "DataFrame"):
        return table.with_columns(sys.modules["polars"].Series(name, weights, nan_to_null=True))
    if not is_loaded_instance(table, "pyarrow", "Table", "RecordBatch"):
        return table.assign(**{name: weights})
    column, names = (
        sys.modules["pyarrow"].array(weights, mask=np.isnan(weights)),
        table.column_names,
    )
    if name in names:
        return table.set_column(names.index(name), name, column)
    return table.append_column(name, column)


class Batch:
    """Some rows, whose columns are read when they are first asked for."""

    def __init__(self, table: Any) -> None:
        self.table, self.names = table, column_names(table) or []
        self._read: dict[Hashable, Cells] = {}

    def __getitem__(self, name: Hashable) -> Cells:
        if name not in self._read:
            require_columns(self.names, [name])
            self._read[name] = Cells(self.table[name])
        return self._read[name]

    def total(self, names: Sequence[Hashable]) -> Array:
        """One digest of these columns, whatever their order."""
        terms = (hashing.term(self[name].digests, hashing.factor_of(name)) for name in names)
        total = next(terms)
        for term in terms:
            total += term
        return total


def batches_of(table: Any) -> Iterator[Batch]:
    is_cudf = is_loaded_instance(table, "cudf", "DataFrame")
    for span in spans(len(table), ROWS_AT_ONCE * (64 if is_cudf else 1)):
        yield Batch(rows_of(table, span))
