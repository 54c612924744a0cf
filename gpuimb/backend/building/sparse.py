"""Build a recipe's rows from a canonical CSR matrix, SciPy's or CuPy's."""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import (
    as_indices,
    cast,
    device_of,
    joined,
    move,
    namespace,
    owners,
    sparse_on,
    to_host,
    with_values,
)
from gpuimb._core.recipe import Blend, Block, Layout, Recipe, Take, compacted
from gpuimb._core.types import SparseMatrix
from gpuimb.backend.building.dense import built_array, is_plain_blend, rounded
from gpuimb.backend.matrix import row_spans

_ROWS_IN_A_TILE = 128


def _stored_as(csr: SparseMatrix, dtype: DTypeLike) -> Any:
    return with_values(csr, cast(csr.data, dtype))


def _stacked(parts: list[Any]) -> Any:
    sparse = sparse_on(device_of(parts[0].data))
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _blended(csr: SparseMatrix, block: Blend, layout: Layout, xp: ModuleType) -> Any:
    """Blend sparse rows by the very steps that dense ones take, on the stored values alone."""
    assert block.gap is not None
    start, end = (_stored_as(csr[rows], np.float64) for rows in (block.source, block.partner))
    step = end - start
    step.data = cast(cast(step.data, layout.dtype), np.float64)
    step.data *= block.gap[owners(xp.diff(step.indptr))]
    new = start + step
    new.data = cast(rounded(new.data, csr.dtype), np.float64)
    new.eliminate_zeros()  # which CuPy does for floats only
    return _stored_as(new, csr.dtype)


def _by_dense_tiles(csr: SparseMatrix, block: Block, layout: Layout) -> Any:
    """Build sparse rows by way of dense tiles, for noise or centroids, which fill every column."""
    parts, device = [], device_of(csr.data)
    for span in row_spans(len(block), csr.shape[1], device):
        rows, local = compacted(block.part(span), csr.shape[0])
        pool = csr[rows].toarray(order="C")
        parts.append(type(csr)(built_array(pool, Recipe([local], device), layout)))
    return _stacked(parts)


def _by_narrow_tiles(csr: SparseMatrix, block: Blend, layout: Layout) -> Any:
    """Blend with categories, gaps or bounds, in tiles that are dense only in the columns in use."""
    parts, device, width = [], device_of(csr.data), csr.shape[1]
    numeric = None if layout.numeric is None else np.array(layout.numeric, np.int64)
    per_number = {
        n: np.array(v) for n in ("point", "bounds") if (v := getattr(block, n)) is not None
    }
    pulled = np.flatnonzero(per_number.get("point", []))
    always = np.r_[layout.categorical, pulled if numeric is None else numeric[pulled], 0]
    n_held = min(width, len(always) + _ROWS_IN_A_TILE * 2 * (csr.nnz // csr.shape[0] + 1))
    for span in row_spans(len(block), n_held, device):
        rows, local = compacted(block.part(span), csr.shape[0])
        used = np.union1d(to_host((pool := csr[rows]).indices), always).astype(np.int64)
        slots, places = used, None
        if numeric is not None:
            slots = np.minimum(numeric.searchsorted(used), len(numeric) - 1)
            places = np.flatnonzero(numeric[slots] == used) if len(numeric) else slots[:0]
            slots = slots[places]
        narrow = layout._replace(
            numeric=None if places is None else tuple(places.tolist()),
            categorical=tuple(used.searchsorted(layout.categorical).tolist()),
        )
        own: Any = {name: tuple(values[slots].tolist()) for name, values in per_number.items()}
        columns = move(used, device)
        places_held = (
            namespace(columns).searchsorted(columns, pool.indices).astype(pool.indices.dtype)
        )
        dense = type(csr)((pool.data, places_held, pool.indptr), (len(rows), len(used))).toarray(
            order="C"
        )
        new = type(csr)(built_array(dense, Recipe([replace(local, **own)], device), narrow))
        indices = columns[new.indices].astype(csr.indices.dtype)
        parts.append(type(csr)((new.data, indices, new.indptr), (new.shape[0], width)))
    return _stacked(parts)


def _block(csr: SparseMatrix, block: Block, layout: Layout, xp: ModuleType) -> Any:
    if isinstance(block, Take):
        return csr[as_indices(block.source, xp)]
    if not isinstance(block, Blend):
        return _by_dense_tiles(csr, block, layout)
    if layout.numeric is None and not layout.has_missing and is_plain_blend(block):
        return _blended(csr, block, layout, xp)
    return _by_narrow_tiles(csr, block, layout)


def assembled(recipe: Recipe, rows_of: Callable[[Block], Any]) -> Any:
    """One CSR matrix in the recipe's order, from one for each of its pieces."""
    pieces = list(recipe.pieces())
    built = _stacked([rows_of(block) for block, _ in pieces])
    if recipe.order is None:
        return built
    return built[recipe.xp.argsort(joined([as_indices(where, recipe.xp) for _, where in pieces]))]


def built_csr(csr: SparseMatrix, recipe: Recipe, layout: Layout) -> Any:
    if not len(recipe):
        return csr[:0]
    built = assembled(recipe, lambda block: _block(csr, block, layout, recipe.xp))
    built.sum_duplicates()
    return built
