"""Columns whose cells are vectors of one length, such as embeddings, as tables of numbers."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array

Read = tuple[Array, Array]  # the numbers of the cells that are not missing, and which are missing


def as_table(lengths: Array, flat: Array, missing: Array) -> Read | None:
    if not len(lengths) or not lengths[0] or (lengths != lengths[0]).any():
        return None
    return (flat.reshape(len(lengths), -1), missing) if flat.dtype.kind in "biuf" else None


def read_arrow(column: Any) -> Read | None:
    compute, types = import_module("pyarrow.compute"), sys.modules["pyarrow"].types
    kinds = types.is_list, types.is_large_list, types.is_fixed_size_list
    if not any(is_kind(column.type) for is_kind in kinds):
        return None
    present = column.drop_null()
    parts = compute.list_value_length(present), compute.list_flatten(present), column.is_null()
    return as_table(*map(np.asarray, parts))


def read_polars(column: Any) -> Read | None:
    polars = sys.modules["polars"]
    if not isinstance(column.dtype, polars.List | polars.Array):
        return None
    present = column.drop_nulls()
    if isinstance(column.dtype, polars.Array) and not len(present):
        zeros = np.zeros(
            (1, column.dtype.size), polars.Series(dtype=column.dtype.inner).to_numpy().dtype
        )
        return (
            (zeros[: len(column)], np.ones(len(column), bool))
            if zeros.dtype.kind in "biuf"
            else None
        )
    lengths = (present.list if isinstance(column.dtype, polars.List) else present.arr).len()
    if not len(lengths) or lengths.n_unique() > 1 or not lengths[0]:
        return None
    # Not by reshape, which in polars 1.30 ignores that a column of lists is a slice.
    flat = present.cast(polars.Array(column.dtype.inner, lengths[0])).to_numpy().ravel()
    return as_table(lengths.to_numpy(), flat, column.is_null().to_numpy())


def read_objects(cells: Array, missing: Array) -> Read | None:
    present = cells[~missing]
    if not all(isinstance(cell, list | tuple) or np.ndim(cell) == 1 for cell in present):
        return None
    lengths = np.fromiter(map(len, present), np.int64)
    is_even = len(present) and (lengths == lengths[0]).all()
    try:
        table = np.array(present.tolist() if is_even else [])
    except ValueError:  # the cells hold lists of their own
        return None
    return as_table(lengths, table.ravel(), missing) if table.ndim == 2 else None


def arrow_like(column: Any, table: Array) -> Any:
    arrow = sys.modules["pyarrow"]
    flat = arrow.array(table.ravel())
    starts = np.arange(len(table) + 1) * table.shape[1]
    return arrow.chunked_array([arrow.LargeListArray.from_arrays(starts, flat).cast(column.type)])


def polars_like(column: Any, table: Array) -> Any:
    return type(column)(column.name, table).cast(column.dtype)


def objects_of(example: Any, table: Array) -> Array:
    cells = table if isinstance(example, np.ndarray) else map(type(example), table.tolist())
    return np.fromiter(cells, object, len(table))
