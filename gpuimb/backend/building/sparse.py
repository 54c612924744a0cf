"""Build a recipe's rows from a canonical CSR matrix, SciPy's or CuPy's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuimb._core.arrays import as_indices, cast, device_of, joined, owners, sparse_on, with_values
from gpuimb._core.recipe import Blend, Block, Layout, Recipe, Take, compacted
from gpuimb.backend.building.dense import built_array, is_plain_blend, rounded
from gpuimb.backend.matrix import row_spans


def _stored_as(csr: Any, dtype: Any) -> Any:
    return with_values(csr, cast(csr.data, dtype))


def _stacked(parts: list[Any]) -> Any:
    sparse = sparse_on(device_of(parts[0].data))
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def _blended(csr: Any, block: Blend, layout: Layout, xp: Any) -> Any:
    """The dense arithmetic, step for step, on the stored values."""
    assert block.gap is not None
    start, end = (_stored_as(csr[rows], np.float64) for rows in (block.source, block.partner))
    step = end - start
    step.data = cast(cast(step.data, layout.dtype), np.float64)
    step.data *= block.gap[owners(xp.diff(step.indptr))]
    new = start + step
    new.data = cast(rounded(new.data, csr.dtype), np.float64)
    new.eliminate_zeros()  # which CuPy does for floats only
    return _stored_as(new, csr.dtype)


def _by_dense_tiles(csr: Any, block: Block, layout: Layout) -> Any:
    """For categories, missing values or noise, which no sparse arithmetic expresses."""
    parts, device = [], device_of(csr.data)
    for span in row_spans(len(block), csr.shape[1], device):
        rows, local = compacted(block.part(span), csr.shape[0])
        pool = csr[rows].toarray(order="C")
        parts.append(type(csr)(built_array(pool, Recipe([local], device), layout)))
    return _stacked(parts)


def _block(csr: Any, block: Block, layout: Layout, xp: Any) -> Any:
    if isinstance(block, Take):
        return csr[as_indices(block.source, xp)]
    if layout.numeric is None and not layout.has_missing and is_plain_blend(block):
        assert isinstance(block, Blend)
        return _blended(csr, block, layout, xp)
    return _by_dense_tiles(csr, block, layout)


def assembled(recipe: Recipe, rows_of: Callable[[Block], Any]) -> Any:
    """One CSR matrix in the recipe's order, from one for each of its pieces."""
    pieces = list(recipe.pieces())
    built = _stacked([rows_of(block) for block, _ in pieces])
    if recipe.order is None:
        return built
    return built[recipe.xp.argsort(joined([as_indices(where, recipe.xp) for _, where in pieces]))]


def built_csr(csr: Any, recipe: Recipe, layout: Layout) -> Any:
    if not len(recipe):
        return csr[:0]
    built = assembled(recipe, lambda block: _block(csr, block, layout, recipe.xp))
    built.sum_duplicates()
    return built
