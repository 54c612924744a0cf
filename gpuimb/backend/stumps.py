"""Columns that are sorted once, and then asked for their best cut under changing row weights.

A cut's purity is, summed over its two sides, the squares of the classes' weights over the side's
weight. The purest cut is the one with the least Gini impurity.
"""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback import native
from gpuimb._core.arrays import Array, spans, to_host
from gpuimb.backend.local import LocalBackend

_CACHED_CELLS = 2**15
_SCRATCH_PER_CELL = 96


class Cut(NamedTuple):
    column: int
    below: float  # the values on either side of the cut
    above: float
    left_rows: Array  # on the host
    lead: float  # in purity, over the next best cut


class SortedColumns:
    """Dense float32 columns, sorted once on the back end's device, for fitting many stumps."""

    def __init__(self, backend: LocalBackend, X: Array, codes: Array) -> None:
        self.backend, xp = backend, backend.xp
        self.X, self.n_classes = backend.asarray(X), int(codes.max()) + 1
        self.codes = backend.asarray(codes.astype(np.int64))
        n_rows, n_columns = X.shape
        cells = backend.working_memory // _SCRATCH_PER_CELL
        if backend.device is None:
            cells = min(cells, _CACHED_CELLS)
        self.tiles = spans(n_columns, max(cells // n_rows, 1))
        self.order = xp.empty((n_columns, n_rows), np.uint32 if n_rows < 2**32 else np.int64)
        self.can_cut = xp.empty((n_columns, n_rows - 1), bool)
        for tile in self.tiles:
            values = xp.ascontiguousarray(self.X[:, tile].T)
            order = xp.argsort(values, axis=1)
            values = xp.take_along_axis(values, order, axis=1)
            self.order[tile], self.can_cut[tile] = order, values[:, 1:] > values[:, :-1]
        is_suited = backend.device is None and self.order.dtype == np.uint32
        self.kernels: Any = native.kernels() if is_suited else None

    def best_cut(self, weights: Array) -> Cut | None:
        """The best split under these positive weights, or None if every column is constant."""
        search = self._plain_search if self.kernels is None else self._compiled_search
        column, position, lead = search(weights)
        if column < 0:
            return None
        rows = self.order[column]
        below, above = to_host(self.X[:, column][rows[position : position + 2]]).tolist()
        return Cut(column, below, above, to_host(rows[: position + 1]), lead)

    def _compiled_search(self, weights: Array) -> tuple[int, int, float]:
        columns, cut = (self.order, self.can_cut, *self.order.shape), np.empty(4)
        if self.n_classes == 2:
            signed = weights * (2 * self.codes - 1)
            self.kernels.best_cut_of_two(*columns, signed, weights.sum(), signed.sum(), cut)
        else:
            totals, weights = np.bincount(self.codes, weights), np.ascontiguousarray(weights)
            self.kernels.best_cut(*columns, self.codes, weights, totals, len(totals), cut)
        column, position = cut[:2].view(np.int64).tolist()
        return column, position, float(cut[2] - cut[3])

    def _plain_search(self, weights: Array) -> tuple[int, int, float]:
        xp, weights = self.backend.xp, self.backend.asarray(weights)
        by_class = [weights * (self.codes == code) for code in range(self.n_classes)]
        best, second, column, position = -1.0, -1.0, -1, -1
        for tile in self.tiles:
            purity = xp.where(self.can_cut[tile], self._purities(by_class, tile), -1.0).ravel()
            place = int(purity.argmax())
            top = float(purity[place])
            purity[place] = -1.0
            second = max(second, min(best, top), float(purity.max()))
            if top > best:
                offset, position = divmod(place, self.can_cut.shape[1])
                best, column = top, tile.start + offset
        return column, position, best - second

    def _purities(self, by_class: list[Array], tile: slice) -> Array:
        xp, order = self.backend.xp, self.order[tile].astype(np.int64)
        left, right, left_squares, right_squares = xp.zeros((4, *self.can_cut[tile].shape))
        for weights in by_class:
            sums = xp.cumsum(weights[order], axis=1)
            before, after = sums[:, :-1], sums[:, -1:] - sums[:, :-1]
            left += before
            right += after
            left_squares += before * before
            right_squares += after * after
        return left_squares / left + right_squares / xp.maximum(right, 1e-300)
