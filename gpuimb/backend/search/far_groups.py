"""Bring groups of rows that lie far apart together, so that a filter can still tell rows apart.

A sentinel, a date or a code puts rows at distances beside which the others vanish in float32. So
each group is moved near the origin by an exact subtraction, and new columns keep groups a short
way apart. Distances inside a group stay the same, bit for bit. A query that cannot be answered
within that short way is asked again of the rows as they are.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.request import NO_ROW, Kind, Request, Rows
from gpuimb._core.arrays import (
    Array,
    cast,
    device_of,
    joined,
    move,
    namespace,
    spans,
    tally,
    to_host,
)
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Matrix

WORTHWHILE_PAIRS = 2**22
_SAMPLE_ROWS = 512
_FAR = 64  # times the separation: a gap that is worth closing
_SMALLEST_USUAL_GROUP = 16
_BASE = 16  # of the digits that number a group, one a column


class _Division(NamedTuple):
    """How one column divides the rows further."""

    column: int
    starts: Array  # of its runs of values
    offsets: Array  # what is subtracted in each run
    groups: Array  # the combinations that occur, of the group so far and the run


class Folded(NamedTuple):
    separation: float
    n_groups: int
    matrices: list[Matrix]
    groups: list[Array]  # for each matrix, each row's


def _suspects(sample: Array) -> Iterator[tuple[float, list[int]]]:
    """Separations that exceed a group's spread, the least first, and the columns to cut."""
    steps = np.sort(np.diff(np.sort(np.ascontiguousarray(sample.T)))).T
    n_steps = (steps > 0).sum(axis=0)
    spreads = steps[len(steps) - 1 - n_steps // 2, np.arange(len(n_steps))] * n_steps
    spreads = np.sort(spreads[spreads > 0])
    norms = np.sqrt(np.cumsum(np.square(spreads)))
    for norm in norms[np.append(spreads[1:] > 16 * norms[:-1], True)[: len(norms)]].tolist():
        separation = 2.0 ** (np.frexp(norm)[1] + 1)
        columns = np.flatnonzero(steps[-1] > _FAR * separation)
        if len(columns) and 1e-30 < separation < 1e30:
            yield separation, columns.tolist()


def _sample_of(rows: Rows) -> Array:
    """A random sample, large enough that some dozens of its rows meet another of their group."""
    n = len(rows.positions)
    size = min(n, max(_SAMPLE_ROWS, int(4 * n**0.5)))
    places = np.sort(np.random.default_rng(0).choice(n, size, replace=False))
    ids = rows.positions[move(places, device_of(rows.positions))]
    return to_host(rows.source.gather(ids)).astype(np.float64)


def _runs_of(rows: Rows) -> Iterator[Array]:
    matrix, ids = rows[:2]
    for span in matrix.runs(len(ids)):
        yield matrix.gather(span if len(ids) == len(matrix) else ids[span])


def _share_in_groups(sample: Array, n_rows: int, separation: float) -> float:
    """Of all the rows, roughly how many have a usual group's worth of others within the separation.

    Beside one column on a tiny scale, all the others have wide gaps. This shows, without a pass
    over the rows, that there are no groups between those gaps.
    """
    centre = np.median(sample[:: -(-len(sample) // 64)], axis=0)
    cells = np.rint((sample - centre) / separation) + 0.0  # no minus zero
    keys = np.ascontiguousarray(cells).view(f"V{cells[0].nbytes}")
    sizes = np.unique(keys, return_counts=True)[1]
    chance_to_meet = min(1.0, _SMALLEST_USUAL_GROUP * len(sample) / n_rows)
    return float(sizes[sizes > 2].sum() + sizes[sizes == 2].sum() / chance_to_meet) / len(sample)


def _values_of(backend: Backend, sources: list[Rows], columns: list[int]) -> Iterator[Array]:
    """Yield columns one by one. Each pass over the rows reads as many as fit in half the budget."""
    n, dtype = sum(len(rows.positions) for rows in sources), sources[0].source.dtype
    for span in spans(len(columns), max(1, backend.working_memory // (2 * n * dtype.itemsize))):
        table, at = backend.xp.empty((len(columns[span]), n), dtype), 0
        for run in (run for rows in sources for run in _runs_of(rows)):
            table[:, at : (at := at + len(run))] = backend.asarray(run[:, columns[span]]).T
        yield from (cast(values, np.float64) for values in table)


def _divisions(
    table: Iterator[Array], columns: list[int], separation: float
) -> tuple[list[_Division], Array]:
    divisions: list[_Division] = []
    groups: Any = 0
    for column, values in zip(columns, table, strict=True):
        xp = namespace(values)
        ranked = xp.sort(values)
        breaks = xp.flatnonzero(xp.diff(ranked) > separation)
        low, high = joined([ranked[:1], ranked[breaks + 1]]), joined([ranked[breaks], ranked[-1:]])
        # The difference of two floats within a factor of two of each other is exact.
        is_exact = (xp.abs(high) <= 2 * xp.abs(low)) & (xp.abs(low) <= 2 * xp.abs(high))
        offsets = xp.where(is_exact & (xp.sign(low) == xp.sign(high)), low, 0.0)
        combined = groups * len(low) + xp.searchsorted(low, values, side="right") - 1
        occurring, groups = xp.unique(combined, return_inverse=True)
        divisions.append(_Division(column, low, offsets, occurring))
    return divisions, groups


def _moved(divisions: list[_Division], n_digits: int, separation: float, rows: Array) -> Array:
    xp, device = namespace(rows), device_of(rows)
    out, groups = xp.empty((len(rows), n_digits + rows.shape[1]), rows.dtype), 0
    out[:, n_digits:] = rows
    for column, *arrays in divisions:
        starts, offsets, occurring = (move(array, device) for array in arrays)
        values = cast(rows[:, column], np.float64)
        run = xp.searchsorted(starts, values, side="right") - 1
        out[:, n_digits + column] = cast(values - offsets[run], rows.dtype)
        groups = xp.searchsorted(occurring, groups * len(starts) + run)
    for digit in range(n_digits):
        out[:, digit] = groups // _BASE**digit % _BASE * separation
    return out


def folded(backend: Backend, sources: list[Rows], n_codes: int) -> Folded | None:
    """The matrices with these rows' groups brought together, or None if there are no such groups.

    What it makes of any other row means nothing.
    """
    (first, ids, *_), xp = sources[0], backend.xp
    if len({matrix.dtype for matrix, *_ in sources}) > 1 or n_codes == first.shape[1]:
        return None
    sample = _sample_of(sources[0])[:, : first.shape[1] - n_codes]
    for separation, columns in _suspects(sample[:: -(-len(sample) // _SAMPLE_ROWS)]):
        if _share_in_groups(sample, len(ids), separation) < 1 / 4:
            continue
        divisions, groups = _divisions(_values_of(backend, sources, columns), columns, separation)
        n_groups = len(divisions[-1].groups)
        if 2 * int((tally(groups, n_groups)[groups] >= _SMALLEST_USUAL_GROUP).sum()) > len(groups):
            n_digits = -(-(n_groups - 1).bit_length() // 4)
            function, width = (
                partial(_moved, divisions, n_digits, separation),
                n_digits + first.shape[1],
            )
            fold = Folded(separation, n_groups, [], [])
            for (matrix, rows, *_), own in zip(sources, xp.split(groups, [len(ids)]), strict=False):
                moved = matrix.mapped(function, width, matrix.dtype)
                fold.matrices.append(backend.resident(moved) if len(rows) == len(matrix) else moved)
                fold.groups.append(xp.zeros(len(matrix), np.int64))
                fold.groups[-1][rows] = own
            return fold
    return None


def search_in_groups(
    backend: Backend, request: Request, fold: Folded, search: Callable[[Request], None]
) -> None:
    kind, k, _, queries, references, found, *_ = request
    xp, reach = backend.xp, 0.99 * fold.separation**2
    is_local, is_open = found.keys[:, -1] <= reach, found.keys[:, -1] > reach
    if kind != Kind.COUNT:
        sizes = tally(fold.groups[0][references.positions], fold.n_groups)
        is_local |= sizes[fold.groups[-1][queries.positions]] > k
    near = request.for_queries(local := xp.flatnonzero(is_local))
    xp.minimum(near.found.keys, reach, out=near.found.keys)
    asked, among = near.queries, references._replace(source=fold.matrices[0])
    search(near._replace(queries=asked._replace(source=fold.matrices[-1]), references=among))
    is_open[local] &= near.found.ids[:, -1] == NO_ROW
    answered = xp.flatnonzero(~is_open[local])
    request.put(local[answered], near.found.part(answered))
    far = request.for_queries(rest := xp.flatnonzero(is_open))
    search(far)
    request.put(rest, far.found)
