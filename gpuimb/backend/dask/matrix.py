"""A matrix whose rows are on the workers, each partition as an ordinary local matrix."""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, as_indices, joined, move, on_device, to_host
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building.resampled import resampled
from gpuimb.backend.dask.partitions import Partitions, RowTools
from gpuimb.backend.dask.scheduling import compute, constant, task
from gpuimb.backend.matrix import Dense, Matrix, working_dtype


def _pick(rows: Array | slice, matrix: Matrix) -> Matrix:
    with on_device(matrix.device):
        return Dense(matrix.gather(rows))


def _join(*parts: Dense) -> Matrix:
    return Dense(joined([move(part.array, parts[0].device) for part in parts]))


MATRIX_TOOLS = RowTools(_pick, _join)


def _call(method: str, arguments: tuple[Any, ...], matrix: Matrix) -> Any:
    with on_device(matrix.device):
        return getattr(matrix, method)(*arguments)


def _totals(combine: Any, arguments: tuple[Any, ...], matrix: Matrix) -> Array:
    with on_device(matrix.device):
        return matrix.totals(*arguments, combine=combine)


def _resampled(layout: Layout, span: slice, recipe: Recipe, rows: Matrix) -> Matrix:
    return _pick(slice(0, len(recipe)), resampled(rows, recipe, layout))


def _host_values(matrix: Dense) -> Array:
    return to_host(matrix.array)


class Partitioned(Matrix):
    is_distributed = True
    device = None

    known_largest: float | None = None

    def __init__(
        self, route: Callable[[], Partitions], shape: tuple[int, int], dtype: DTypeLike
    ) -> None:
        self._route, self.shape, self.dtype = route, shape, np.dtype(dtype)

    @cached_property
    def partitions(self) -> Partitions:
        """The matrix's partitions.

        They are worked out on first use, since many views are never read.
        """
        return self._route()

    def _each(self, method: str, *arguments: Any) -> Partitions:
        return self.partitions.mapped(partial(_call, method, arguments))

    def _gather(self, rows: Array | slice) -> Array:
        distinct, places = np.unique(as_indices(rows, np), return_inverse=True)
        picks = self.partitions.picks(distinct, MATRIX_TOOLS)
        parts = compute(task(_host_values)(pick) for pick in picks)
        return np.concatenate([np.empty((0, self.shape[1]), self.dtype), *parts])[places]

    def largest(self) -> float:
        if self.known_largest is None:
            self.known_largest = float(np.max(compute(self._each("largest").tasks)))
        return self.known_largest

    def totals(self, measure: Callable[..., Array], *per_row: Array, combine: Any = add) -> Array:
        parts = self.partitions
        cuts = [slice(*ends) for ends in pairwise(parts.starts)]
        tasks = (
            task(_totals, combine, (measure, *(values[cut] for values in per_row)))(part)
            for cut, part in zip(cuts, parts.tasks, strict=True)
        )
        return reduce(combine, compute(tasks))

    def beside(self, other: Matrix) -> Matrix:
        def route() -> Partitions:
            return self.partitions.mapped(Matrix.beside, partitions_of(other))

        width = self.shape[1] + other.shape[1]
        return Partitioned(route, (len(self), width), working_dtype(self.dtype, other.dtype))

    def mapped(self, function: Callable[[Array], Array], width: int, dtype: DTypeLike) -> Matrix:
        route = partial(self._each, "mapped", function, width, dtype)
        return Partitioned(route, (len(self), width), dtype)


@resampled.register
def _(matrix: Partitioned, recipe: Recipe, layout: Layout) -> Matrix:
    def route() -> Partitions:
        size = matrix.shape[1] * matrix.dtype.itemsize
        return matrix.partitions.resampled(recipe, MATRIX_TOOLS, partial(_resampled, layout), size)

    return Partitioned(route, (len(recipe), matrix.shape[1]), matrix.dtype)


def partitions_of(matrix: Matrix) -> Partitions:
    if isinstance(matrix, Partitioned):
        return matrix.partitions
    return Partitions([constant(matrix)], [len(matrix)])
