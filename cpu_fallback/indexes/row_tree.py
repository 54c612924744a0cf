"""The rows that k-means clusters, in a tree that is built once and that centres visit.

kernels/centres.h has the loops.
"""

from functools import partial
from typing import Any

import numpy as np

from cpu_fallback import native
from cpu_fallback.indexes.space import fit_space, principal_axes, sample_of
from cpu_fallback.indexes.tree import TreeIndex
from cpu_fallback.native import LANES, Allocate, Kernels
from cpu_fallback.request import Array, Found, Metric, Rows
from cpu_fallback.threads import run_spans

WIDEST = 1024  # beyond it, finding the principal axes costs more than they save
_VISITS_PER_JOB = 2**14  # of a centre to a leaf: fewer do not repay waking a thread
_CENTRES_AT_ONCE = 2048  # which stay in cache while the leaves go by


class RowTree:
    def __init__(self, kernels: Kernels, values: Array, n_threads: int, allocate: Allocate) -> None:
        rows = Rows.of(values, np.arange(len(values)))
        sample = sample_of(rows, Metric())
        axes, variances = principal_axes(sample, space := fit_space(sample, Metric()))
        variances = variances / len(sample)
        index = TreeIndex(kernels, rows, space, axes, variances, n_threads, allocate)
        self.kernels, self.n_threads, self.rows = kernels, n_threads, index.references
        self.space, self.tree, self.n_leaves = index.space, index.tree, index.tree.n_leaves
        self._values = np.empty((_CENTRES_AT_ONCE, values.shape[1]), values.dtype)
        self._ids = np.zeros(_CENTRES_AT_ONCE, np.int64)
        self._gainers = np.zeros(self.n_leaves, np.uint64)
        self._centres = native.Centres(
            rows=native.rows_record(
                Rows(self._values, np.arange(_CENTRES_AT_ONCE), *[self._ids] * 2)
            ),
            points=np.empty((_CENTRES_AT_ONCE, self.tree.stride), np.float32),
            leading=np.zeros(_CENTRES_AT_ONCE * self.tree.n_split, np.float32),
            words=np.empty((_CENTRES_AT_ONCE, 1 + self.tree.n_pairs), np.int32),
        )

    def _each_leaf(self, kernel: Any, cost: int, *arguments: Any) -> None:
        size = _VISITS_PER_JOB // cost
        run_spans(partial(kernel, *arguments), self.n_leaves, size, self.n_threads)

    def keep(self, lists: Found) -> None:
        """From now on these are the rows' lists. Call `forget` after any change to them."""
        self._assignment = native.Assignment(
            rows=self.rows,
            keys=lists.keys,
            ids=lists.ids,
            limits=np.full(self.n_leaves * LANES, -1, np.float32),
            coarse_limits=np.full(self.n_leaves * LANES, -1, np.int32),
            leaf_limits=np.empty(self.n_leaves, np.float32),
            slacks=np.empty(self.n_leaves),
            n_listed=lists.keys.shape[1],
        )
        self._each_leaf(self.kernels.set_slacks, LANES, self._assignment, self.space, self.tree)

    def forget(self, has_moved: Array) -> None:
        given = self._assignment, self.space, self.tree, has_moved
        self._each_leaf(self.kernels.forget_centres, LANES, *given)

    def _place(self, centres: Array) -> int:
        self._values[: len(centres)] = centres
        self.kernels.place_centres(self._centres, self.space, self.tree, len(centres))
        return len(centres)

    def gains(self, centres: Array) -> Array:
        n, size = self._place(centres), _VISITS_PER_JOB // len(centres)
        gains = np.zeros((-(-self.n_leaves // size), n))
        given = self._assignment, self._centres, self.tree, n, self._gainers

        def add(first: int, stop: int) -> None:
            self.kernels.centre_gains(*given, gains[first // size], first, stop)

        self._each_leaf(add, n)
        return gains.sum(axis=0)

    def accept(self, which: int) -> None:
        given = self._assignment, self._centres, self.space, self.tree
        self.kernels.accept_centre(*given, self._gainers, which)

    def offer(self, centres: Array, ids: Array) -> None:
        for first in range(0, len(ids), _CENTRES_AT_ONCE):
            n = self._place(centres[first : first + _CENTRES_AT_ONCE])
            self._ids[:n] = ids[first : first + n]
            given = self._assignment, self._centres, self.space, self.tree, n
            self._each_leaf(self.kernels.offer_centres, min(n + 3, 256), *given)
