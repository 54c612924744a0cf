"""Write a recipe's rows into a numeric array. Every container builds its numbers through here."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuimb._core.arrays import Array, cast, device_of, n_selected, namespace
from gpuimb._core.recipe import Blend, Block, Layout, Noise, Recipe, Take, Values, compacted
from gpuimb.backend.building.noise import steps_of
from gpuimb.backend.choice import builder_on
from gpuimb.backend.local import LocalBackend
from gpuimb.backend.matrix import Dense, row_spans

_EXACT_IN_FLOAT64 = 2**53


class Stored(NamedTuple):
    """Input rows in the output's dtype."""

    n_rows: int
    take: Callable[[Array | slice, Array], None]  # (rows, out)
    direct: Array | None = None  # all of them, if a kernel can blend them where they are


def rounded(values: Array, dtype: Any) -> Array:
    """Floats as `dtype`. Integers and booleans round to nearest and clip rather than wrap."""
    xp, dtype = namespace(values), np.dtype(dtype)
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind not in "iu":
        return cast(values, dtype)
    limits = np.iinfo(dtype)
    highest = float(limits.max) if dtype.itemsize < 8 else np.nextafter(float(limits.max), 0)
    return xp.clip(
        xp.rint(values.astype(np.float64, copy=False)), float(limits.min), highest
    ).astype(dtype)


def _blend_large_integers(start: Array, end: Array, gap: Array) -> Array:
    """Blend integers that float64 cannot hold. Only the step is a float, and never the values."""
    xp = namespace(start)
    # With its sign bit flipped, an int64 sorts as a uint64 does, and no difference overflows.
    flip = np.uint64(2**63 if start.dtype.kind == "i" else 0)
    first, second = start.astype(np.uint64) ^ flip, end.astype(np.uint64) ^ flip
    apart = xp.maximum(first, second) - xp.minimum(first, second)
    upward = (second >= first) == (gap >= 0)
    room = xp.where(gap >= 0, apart, xp.where(upward, ~first, first))
    step = xp.minimum(rounded(xp.abs(gap) * apart.astype(np.float64), np.uint64), room)
    return (xp.where(upward, first + step, first - step) ^ flip).astype(start.dtype)


def _steps(block: Blend | Noise, start: Array, pool: Array) -> Array:
    """What is added to rows that are no plain blend, in float64. A missing value adds nothing."""
    xp, steps = namespace(start), steps_of(block) if isinstance(block, Noise) else 0.0
    if block.gap is not None:
        point = getattr(block, "point", None)
        end = cast(pool[block.partner], np.float64) if point is None else xp.asarray(point)
        steps = block.gap[:, None] * (end - start) + steps
    return xp.where(steps == steps, steps, 0.0)


def write_numbers(
    backend: LocalBackend, pool: Array, block: Block, layout: Layout, out: Array
) -> None:
    """The numeric columns of a block of new rows, whose row numbers point into `pool`."""
    xp = backend.xp
    assert not isinstance(block, Take)
    if isinstance(block, Values):
        # An integer column's missing values are put back by its container.
        values = block.values if out.dtype.kind == "f" else xp.nan_to_num(block.values)
        out[...] = rounded(values, out.dtype)
    elif isinstance(block, Blend) and block.point is None:
        _write_blends(backend, pool, block, layout, out)
    else:
        for span in row_spans(len(out), 4 * out.shape[1], backend.device):
            wide = cast(start := pool[block.source[span]], np.float64)
            steps = _steps(block.part(span), wide, pool)
            # float64 would round a large integer.
            out[span] = xp.where(steps == 0, start, rounded(wide + steps, out.dtype))
    if block.bounds is not None:
        low, high = map(xp.asarray, np.array(block.bounds).T.copy())
        least, most = rounded(low, out.dtype), rounded(high, out.dtype)
        for span in row_spans(len(out), out.shape[1], backend.device):
            new = out[span]  # compared as floats, as the bounds were measured
            out[span] = xp.where(new < low, least, xp.where(new > high, most, new))


def is_plain_blend(block: Block) -> bool:
    return isinstance(block, Blend) and block.point is None and block.bounds is None


def _write_blends(
    backend: LocalBackend, pool: Array, block: Blend, layout: Layout, out: Array
) -> None:
    xp = backend.xp
    floats = xp.ascontiguousarray(
        cast(pool, layout.dtype if pool.dtype.kind == "f" else np.float64)
    )
    if floats.dtype == out.dtype and not layout.has_missing:
        backend.blend(floats, block.source, block.partner, block.gap, out)
        return
    large = pool.dtype.kind in "iu" and bool((xp.abs(floats) >= _EXACT_IN_FLOAT64).any())
    for span in row_spans(len(out), out.shape[1] // 8, backend.device):
        source, partner, gap = block.source[span], block.partner[span], block.gap[span]
        new = xp.empty(out[span].shape, floats.dtype)
        backend.blend(floats, source, partner, gap, new)
        if layout.has_missing:
            new = xp.where(xp.isnan(new), floats[source], new)
        out[span] = rounded(new, out.dtype)
        if large:
            start, end = pool[source], pool[partner]
            reach = xp.maximum(xp.abs(floats[source]), xp.abs(floats[partner]))
            exact = _blend_large_integers(start, end, gap[:, None])
            out[span] = xp.where(reach >= _EXACT_IN_FLOAT64, exact, out[span])


def _write_all_then_mend(
    backend: LocalBackend, values: Any, block: Block, layout: Layout, out: Array
) -> None:
    """Blend every column, then overwrite those that are copied. That is quicker if they are few."""
    write_numbers(backend, values, block, layout, out)
    donors = {column: block.donor_of(slot) for slot, column in enumerate(layout.categorical)}
    for column in set(range(out.shape[1])) - set(layout.numeric or ()):
        out[:, column] = values[donors.get(column, block.source), column]


def _write_block(
    backend: LocalBackend, stored: Stored, block: Block, layout: Layout, out: Array
) -> None:
    if isinstance(block, Take):
        stored.take(block.source, out)
        return
    if layout.numeric is None and stored.direct is not None and not layout.has_missing:
        write_numbers(backend, stored.direct, block, layout, out)
        return
    n_others = out.shape[1] - len(layout.numeric or ())
    is_direct = stored.direct is not None and stored.direct.dtype == layout.dtype
    if (
        is_direct
        and is_plain_blend(block)
        and not layout.has_missing
        and 4 * n_others < out.shape[1]
    ):
        _write_all_then_mend(backend, stored.direct, block, layout, out)
        return
    rows, block = compacted(block, stored.n_rows)
    pool = backend.xp.empty((len(rows), out.shape[1]), out.dtype)
    stored.take(rows, pool)
    if layout.numeric is None:
        write_numbers(backend, pool, block, layout, out)
        return
    backend.take(pool, block.source, out)
    if layout.numeric:
        columns = backend.xp.asarray(layout.numeric)
        numbers = backend.xp.empty((len(out), len(columns)), out.dtype)
        write_numbers(backend, pool[:, columns], block, layout, numbers)
        out[:, columns] = numbers
    for slot, column in enumerate(layout.categorical):
        out[:, column] = pool[:, column][block.donor_of(slot)]


def write_rows(
    backend: LocalBackend, stored: Stored, recipe: Recipe, layout: Layout, out: Array
) -> None:
    for block, where in recipe.pieces():
        if isinstance(where, slice):
            _write_block(backend, stored, block, layout, out[where])
            continue
        for span in row_spans(len(block), out[0].size // 16, backend.device):
            rows = backend.xp.empty((n_selected(span), *out.shape[1:]), out.dtype)
            _write_block(backend, stored, block.part(span), layout, rows)
            out[where[span]] = rows


def built_array(array: Array, recipe: Recipe, layout: Layout, out: Array | None = None) -> Array:
    backend = builder_on(device_of(array))
    if out is None:
        out = backend.xp.empty((len(recipe), *array.shape[1:]), array.dtype)
    if recipe.only_takes:
        write_rows(backend, Stored(len(array), partial(backend.take, array)), recipe, layout, out)
        return out

    def take(rows: Array | slice, flat: Array) -> None:
        backend.take(array, rows, flat.reshape(len(flat), *array.shape[1:]))

    flat = out.reshape(len(out), -1) if out.ndim != 2 else out
    write_rows(backend, Stored(len(array), take, Dense(array).direct), recipe, layout, flat)
    return out
