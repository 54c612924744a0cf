"""Each row's nearest centres, kept up to date as centres are added or moved."""

from collections.abc import Iterator

import numpy as np

from cpu_fallback import native
from cpu_fallback.indexes import row_tree
from cpu_fallback.request import NO_ROW, Found, Kind, Metric, Request, Rows
from gpuimb._core.arrays import Array, spans, to_host
from gpuimb.backend.base import Backend, ClusterStep
from gpuimb.backend.cpu import CpuBackend
from gpuimb.backend.matrix import Dense, Matrix

_MANY_CENTRES = 32


def nearest_centres(
    backend: Backend,
    matrix: Matrix,
    rows: Array,
    centres: Array,
    k: int,
    within: Array | None = None,
) -> Found:
    xp = backend.xp
    queries = Rows(matrix, rows, rows, xp.full(len(rows), -1, np.int64))
    references = Rows.of(Dense(centres), xp.arange(len(centres), dtype=np.int64))
    found = Found.blank(len(rows), k, xp, within)
    backend.search(Request(Kind.NEAREST, k, Metric(), queries, references, found))
    return found


def step_to(backend: Backend, matrix: Matrix, centres: Array) -> ClusterStep:
    """Put every row with its nearest centre, by a search if there are many."""
    if len(centres) <= _MANY_CENTRES:
        return backend.cluster_step(matrix, centres, backend.xp.ones(matrix.shape[1]))
    found = nearest_centres(backend, matrix, backend.xp.arange(len(matrix)), centres, 1)
    return backend.cluster_step(matrix, centres, None, found.ids[:, 0])


class Assignment:
    """A row's list holds every centre that is nearer than its last entry, which may be blank.

    So a centre that moves need only be offered again, and a row is searched anew only when its list
    is left empty.
    """

    def __init__(self, backend: Backend, matrix: Matrix) -> None:
        self.backend, self.matrix = backend, matrix
        self.rows = backend.xp.arange(len(matrix), dtype=np.int64)

    def keep(self, lists: Found) -> None:
        self.lists = lists

    def _tables(self, candidates: Array) -> Iterator[tuple[Array, Array]]:
        """For runs of rows: their squared distances so far, and those to the candidates."""
        backend, matrix = self.backend, self.matrix
        for span in spans(
            len(matrix), backend.working_memory // (32 * (matrix.shape[1] + 16)) + 64
        ):
            table = backend.squared_distances(matrix, self.rows[span], candidates, Metric())
            yield self.lists.keys[span], table

    def gains(self, candidates: Array) -> Array:
        """How much each of these rows, as one more centre, would take off the squared distances."""
        xp = self.backend.xp
        parts = [xp.maximum(own - table, 0).sum(axis=0) for own, table in self._tables(candidates)]
        return to_host(xp.stack(parts).sum(axis=0))

    def accept(self, candidates: Array, which: int) -> None:
        """Make a centre of one of the last `gains`' candidates. Only the distances are kept up."""
        for own, table in self._tables(candidates[which : which + 1]):
            self.backend.xp.minimum(own, table, out=own)

    def forget(self, has_moved: Array) -> None:
        xp, (keys, ids, _) = self.backend.xp, self.lists
        stays = (ids != NO_ROW) & ~has_moved[xp.minimum(ids, len(has_moved) - 1)]
        self._enter(xp.where(stays, keys, keys[:, -1:]), xp.where(stays, ids, NO_ROW))

    def offer(self, centres: Array, ids: Array) -> None:
        """Enter these centres, whose `ids` ascend, in the list of each row that they are near
        enough to.
        """
        xp, (keys, listed, _) = self.backend.xp, self.lists
        reach = keys[:, -1].copy()
        new = nearest_centres(self.backend, self.matrix, self.rows, centres, keys.shape[1], reach)
        named = xp.where(new.ids == NO_ROW, NO_ROW, ids[xp.minimum(new.ids, len(ids) - 1)])
        self._enter(xp.hstack([keys, new.keys]), xp.hstack([listed, named]))

    def _enter(self, keys: Array, ids: Array) -> None:
        xp, (own_keys, own_ids, _) = self.backend.xp, self.lists
        for slot in range(own_keys.shape[1]):
            least = keys.min(axis=1, keepdims=True)
            first = xp.where(keys == least, ids, NO_ROW).min(axis=1, keepdims=True)
            own_keys[:, slot], own_ids[:, slot] = least[:, 0], first[:, 0]
            keys = xp.where((ids == first) & (ids != NO_ROW), np.inf, keys)
            ids = xp.where(ids == first, NO_ROW, ids)


class TreeAssignment(Assignment):
    """An Assignment that the CPU's kernels keep up, with the rows in a tree."""

    def __init__(self, backend: CpuBackend, matrix: Matrix, kernels: native.Kernels) -> None:
        super().__init__(backend, matrix)
        assert matrix.direct is not None
        allocate = backend.allocator(len(matrix) * (10 * matrix.shape[1] + 64))
        self._values = matrix.direct
        self._tree = row_tree.RowTree(kernels, matrix.direct, backend.n_threads, allocate)

    def keep(self, lists: Found) -> None:
        super().keep(lists)
        self._tree.keep(lists)

    def gains(self, candidates: Array) -> Array:
        return self._tree.gains(self._values.take(candidates, axis=0))

    def accept(self, candidates: Array, which: int) -> None:
        self._tree.accept(which)

    def forget(self, has_moved: Array) -> None:
        self._tree.forget(has_moved)

    def offer(self, centres: Array, ids: Array) -> None:
        self._tree.offer(centres, ids)


def assignment_of(backend: Backend, matrix: Matrix) -> Assignment:
    suits_tree = matrix.direct is not None and matrix.shape[1] <= row_tree.WIDEST
    if suits_tree and isinstance(backend, CpuBackend) and (kernels := native.kernels()):
        return TreeAssignment(backend, matrix, kernels)
    return Assignment(backend, matrix)
