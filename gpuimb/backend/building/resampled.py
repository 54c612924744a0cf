"""A recipe's output as a matrix, so that one sampler can follow another."""

from functools import singledispatch

from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Layout, Recipe
from gpuimb.backend.building.dense import Stored, write_rows
from gpuimb.backend.building.sparse import built_csr
from gpuimb.backend.choice import builder_on
from gpuimb.backend.matrix import Matrix, Sparse


class Selected(Matrix):
    """Some of another matrix's rows."""

    def __init__(self, base: Matrix, rows: Array) -> None:
        self.base, self.rows, self.cells_at_once = base, rows, base.cells_at_once
        self.shape, self.dtype, self.device = (len(rows), base.shape[1]), base.dtype, base.device

    def _gather(self, rows: Array | slice) -> Array:
        return self.base.gather(self.rows[rows])


class Resampled(Matrix):
    """A recipe's output as a matrix, which is built a tile at a time as it is read."""

    def __init__(self, base: Matrix, recipe: Recipe, layout: Layout) -> None:
        self.base, self.recipe, self.layout = base, recipe.on(base.device), layout
        self.shape, self.dtype, self.device = (len(recipe), base.shape[1]), base.dtype, base.device
        self.cells_at_once = base.cells_at_once

    def _gather(self, rows: Array | slice) -> Array:
        backend, recipe = builder_on(self.device), self.recipe.select(rows)
        if recipe.only_takes:
            return self.base.gather(recipe.sources())

        def take(rows: Array | slice, out: Array) -> None:
            out[...] = self.base.gather(rows)

        out = backend.xp.empty((len(recipe), self.shape[1]), self.dtype)
        write_rows(
            backend, Stored(len(self.base), take, self.base.direct), recipe, self.layout, out
        )
        return out


@singledispatch
def resampled(matrix: Matrix, recipe: Recipe, layout: Layout) -> Matrix:
    if recipe.only_takes:
        return Selected(matrix, recipe.on(matrix.device).sources())
    return Resampled(matrix, recipe, layout)


@resampled.register
def _(matrix: Sparse, recipe: Recipe, layout: Layout) -> Matrix:
    return Sparse(built_csr(matrix.csr, recipe.on(matrix.device), layout))
