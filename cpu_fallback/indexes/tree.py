"""A k-d tree on the principal axes: for narrow rows, and wide ones that lie near a few directions.

kernels/tree_build.h and kernels/tree_search.h have the loops.
"""

from functools import partial

import numpy as np

from cpu_fallback import native
from cpu_fallback.indexes.space import Space
from cpu_fallback.native import LANES, Allocate, Kernels, aligned
from cpu_fallback.request import Advance, Array, Kind, Request, Rows
from cpu_fallback.threads import run, run_spans

_LEADING = 16  # as in kernels/tree_build.h
_SPLIT_AXES = 10  # later axes are too narrow to split on, or to repay a place in the boxes
_LEFT_TO_FLOATS = 0.03  # of the variance, which the 16-bit coordinates leave out
_ROWS_PER_JOB = 64 * LANES
_CELLS_PER_JOB = 2**33  # of queries x references x columns: under a second even with no pruning


def _coarse_grid(variances: Array) -> dict[str, float]:
    """How many pairs of axes get 16-bit coordinates, and in what unit."""
    rest = np.cumsum(variances[::-1])[::-1]
    n_pairs = (np.count_nonzero(rest > _LEFT_TO_FLOATS * rest[0]) + 1) // 2
    if len(variances) <= 6 or not rest[0] > 0:
        return {"n_pairs": 0, "unit": 1.0, "largest": 0.0}
    largest = min(np.floor((2**31 / (10 * n_pairs)) ** 0.5), 8191)  # so that no sum overflows
    return {"n_pairs": n_pairs, "unit": largest / (5 * variances[0] ** 0.5), "largest": largest}


class TreeIndex:
    name = "tree"
    is_reusable = True

    def __init__(
        self,
        kernels: Kernels,
        references: Rows,
        space: Space,
        axes: Array,
        variances: Array,
        n_threads: int,
        allocate: Allocate = aligned,
    ) -> None:
        self.kernels, self.space, self.n_threads = kernels, space.record(), n_threads
        self._allocate = allocate
        n_leaves, width = -(-len(references.ids) // LANES), len(axes)
        n_split, grid = min(width, _SPLIT_AXES), _coarse_grid(variances)
        by_column = np.zeros((width, -(-width // _LEADING) * _LEADING))
        by_column[:, :width] = axes.T
        n_words = int(grid["n_pairs"] and 1 + grid["n_pairs"])
        self.tree = native.Tree(
            axes=by_column,
            panels=allocate((n_leaves, width, LANES), np.float32),
            coarse=allocate((n_leaves, n_words, LANES), np.int32),
            boxes=np.empty((2 * n_leaves, 2, n_split), np.float32),
            split_axes=np.zeros(n_leaves, np.int32),
            split_values=np.zeros(n_leaves, np.float32),
            n_leaves=n_leaves,
            width=width,
            stride=by_column.shape[1],
            **{"n_split": n_split, **grid},
        )
        order = self._leaf_order(references)
        self.references = native.rows_record(references.at(order))
        fill = partial(kernels.fill_leaves, self.tree, self.space, self.references)
        run_spans(fill, n_leaves, _ROWS_PER_JOB // LANES, n_threads)
        kernels.join_boxes(self.tree)

    def _projected(self, rows: Rows, n_axes: int) -> Array:
        points, given = (
            self._allocate((len(rows.ids), n_axes), np.float32),
            native.rows_record(rows),
        )
        project = partial(self.kernels.project, self.tree, self.space, given, n_axes, points)
        run_spans(project, len(points), _ROWS_PER_JOB, self.n_threads)
        return points

    def _leaf_order(self, references: Rows) -> Array:
        """Sort the rows into leaves.

        Near the root a thread's job is one split, and later a subtree.
        """
        points, order = self._projected(references, _LEADING), np.arange(len(references.ids))
        split = partial(self.kernels.split, self.tree, points, order, len(order))
        nodes = [(0, self.tree.n_leaves)]
        while nodes:
            size = (nodes[-1][1] - nodes[-1][0]) * LANES
            whole = size <= _ROWS_PER_JOB or (len(nodes) >= self.n_threads and size <= 2**19)
            jobs = [(first, stop, 1 if whole else stop - first - 1) for first, stop in nodes]
            run(lambda job: split(*job), jobs, self.n_threads)
            halves = (((a, (a + b) // 2), ((a + b) // 2, b)) for a, b in nodes)
            nodes = [] if whole else [half for pair in halves for half in pair]
        return order & 0xFFFFFFFF

    def scan(self, request: Request, advance: Advance) -> None:
        tree, points = self.tree, self._projected(request.queries, self.tree.stride)
        homes = np.empty(len(points), np.int32)
        run_spans(
            partial(self.kernels.find_homes, tree, points, homes), len(homes), 2**14, self.n_threads
        )
        order = np.argsort(homes.astype(np.min_scalar_type(tree.n_leaves)), kind="stable")
        given = native.request_record(request, self.references)
        search = partial(self.kernels.search_tree, given, self.space, tree, points, homes, order)
        n_met = 16 if request.kind == Kind.NEARBY else tree.n_leaves
        size = min(
            _CELLS_PER_JOB // (n_met * LANES * tree.width), len(order) // (8 * self.n_threads)
        )
        run_spans(search, len(order), LANES * max(2, size // LANES), self.n_threads, advance)
