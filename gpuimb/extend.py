"""Write a sampler that gets Plans, every container, mixed tables, the GPU and Dask.

Subclass `BaseOverSampler`, `BaseUnderSampler` or `BaseCleaningSampler`, and define
`choose(self, data, targets)`. It works with row numbers only, and never builds a row.
"""

from typing import Any, Protocol

from gpuimb._core.arrays import Array
from gpuimb._core.recipe import Blend, Take
from gpuimb._sampling.conformance import check_sampler
from gpuimb.backend.search import Neighbours

__all__ = ["Blend", "Data", "Neighbours", "Search", "Take", "check_sampler"]


class Search(Protocol):
    """Exact questions about distances between rows. Get one from `data.search`.

    Rows are given by number. Answers are ordered by distance and then by row number.
    """

    def nearest(
        self, queries: Array, references: Array, k: int, *, keep_self: bool = False
    ) -> Neighbours:
        """Each query's `k` nearest references. It is not its own neighbour unless `keep_self`."""

    def farthest(self, queries: Array, references: Array, k: int) -> Neighbours:
        """Each query's `k` farthest references, the farthest first."""

    def count_within(
        self, queries: Array, references: Array, squared_radius: Array, limit: int
    ) -> Array:
        """How many other references lie strictly inside each query's radius, up to `limit`."""


class Data(Protocol):
    """All that `choose` sees of X and y. A class is known by its code: its place in `classes`.

    Attributes
    ----------
    xp : module
        NumPy, or CuPy on a GPU. Make arrays with it.
    rows : array
        Every row number, from 0.
    codes : array
        Each row's class code.
    classes : ndarray
        The sorted labels.
    sizes : list of int
        Each class's number of rows.
    search : Search
        Finds neighbours.
    """

    xp: Any
    rows: Array
    codes: Array
    classes: Array
    sizes: list[int]
    search: Search

    def rows_of(self, code: int) -> Array:
        """The row numbers of one class, ascending."""

    def rows_outside(self, code: int) -> Array:
        """The row numbers of all the other classes, ascending."""

    def recipe(self, *blocks: Take | Blend) -> Any:
        """What `choose` returns: the output is these blocks' rows, end to end."""
