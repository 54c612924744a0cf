"""The search in NumPy and SciPy."""

import time
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cpu_fallback.plain.distances import paired_distances
from cpu_fallback.plain.lists import record_pairs
from cpu_fallback.request import Advance, Array, Kind, Request
from cpu_fallback.threads import run, single_threaded_blas, spans

_CELLS = 2**19  # of one product
_FOLD = 16  # columns of a product that share one least value
_WIDEST_TRIED, _N_TRIED = 32, 32  # columns and queries, of a trial of the tree


def tree_seconds(width: int) -> float:
    """Roughly how long SciPy's k-d tree takes for one query."""
    return 1.5e-6 * 1.5 ** min(width, 60)


def product_seconds(width: int) -> float:
    """Roughly how long a matrix product takes for one pair of rows."""
    return 1e-9 + 3e-11 * width


def _kth_at_most(table: Array, k: int) -> Array:
    """For each row, a value that at least k of its entries do not exceed."""
    if k == 1:
        return table.min(axis=1)
    if (n_folds := table.shape[1] // _FOLD) >= 4 * k:
        table = table[:, : n_folds * _FOLD].reshape(len(table), _FOLD, n_folds).min(axis=1)
    return np.partition(table, k - 1, axis=1)[:, k - 1]


class PlainIndex:
    """A float64 matrix product bounds every distance, and the few pairs left are measured."""

    name = "plain"
    is_reusable = False

    def __init__(self, request: Request, n_threads: int = 1) -> None:
        self.kind, self.references, self.n_threads = request.kind, request.references, n_threads
        rows = self.references.source[self.references.positions]
        self.values = rows.astype(np.float64, copy=False)
        self.n_numeric = self.values.shape[1] - request.metric.n_codes
        self.rounding = (self.n_numeric + 16) * 2.0**-51
        self.sign = -1.0 if request.kind == Kind.FARTHEST else 1.0
        self.is_sparse = sparse.issparse(self.values)
        if not self.is_sparse:
            few = self.values[:: -(-len(self.values) // 32), : self.n_numeric]
            self.centre = np.sort(few, axis=0)[len(few) // 2]

    def _centred(self, values: Any) -> tuple[Any, Array]:
        """Sparse rows stay as they are, because centring would fill them."""
        if self.is_sparse:
            return values, values.power(2) @ np.ones(self.n_numeric)
        centred = values[:, : self.n_numeric] - self.centre
        return centred, np.einsum("ij,ij->i", centred, centred)

    @cached_property
    def _stages(self) -> list[tuple[Array, Any, Array]]:
        """(Positions, their rows transposed, their norms). A count starts with the rows nearest
        the centre, which are near the most queries, and drops each query that is done."""
        centred, norms = self._centred(self.values)
        if self.kind != Kind.COUNT or len(norms) < 1024:
            return [(np.arange(len(norms)), _transposed(centred), norms)]
        cuts = [4**power for power in range(4, 20) if 2 * 4**power < len(norms)]
        parts = np.split(norms.argsort(), cuts)
        return [(part, _transposed(centred[part]), norms[part]) for part in parts]

    def scan(self, request: Request, advance: Advance) -> None:
        values = request.queries.source[request.queries.positions].astype(np.float64, copy=False)
        pending = self._by_tree(values, request)
        advance(values.shape[0] - len(pending))
        share = len(pending) / self.values.shape[0]
        for stage in self._stages if len(pending) else ():

            def work(which: Array, stage: Any = stage) -> None:
                part, rows = request.for_queries(which), values[which]
                self._measure(rows, part, *self._candidates(rows, part, *stage))
                request.put(which, part.found)

            # Under another metric most pairs may be candidates, at many bytes each.
            cells = _CELLS if request.metric.is_euclidean else _CELLS // 16
            size = max(1, min(cells // len(stage[0]), 4096))
            jobs = [pending[span] for span in spans(len(pending), size)]
            with single_threaded_blas(len(jobs) > 1):
                run(work, jobs, self.n_threads)
            advance(share * len(stage[0]))
            pending = pending[request.found.counts[pending] < request.k]

    def _measure(self, values: Array, request: Request, query: Array, position: Array) -> None:
        keys = paired_distances(values, query, self.values, position, request.metric)
        record_pairs(request, query, self.sign * keys, self.references.ids[position])

    def _candidates(
        self, values: Array, request: Request, places: Array, rows: Any, norms: Array
    ) -> tuple[Array, Array]:
        """With s the sign, s (|q|² + |r|² - 2 q·r) is within rounding (|q|² + |r|²) of a key."""
        kind, k, metric, (*_, tags), _, found, _, by_class = request
        centred, own_norms = self._centred(values)
        low = (centred * (-2.0 * self.sign)) @ rows
        low = low.toarray() if self.is_sparse else low
        low += norms * (self.sign - self.rounding)
        own = own_norms * (self.sign - self.rounding) - 1e-300
        bound, other_tags = found.keys[:, -1], self.references.tags[places]
        if by_class:
            low[tags[:, None] == other_tags] = np.inf
        needed = k + (not by_class)  # one of them may be the query itself
        if kind != Kind.COUNT and needed <= len(norms):
            # An outlier's norm would blunt every bound, so those are added where they belong.
            usual = min(norms.max(), 1e6 * float(norms[:: -(-len(norms) // 8)].min()))
            high = low if usual == norms.max() else low + 2 * self.rounding * norms
            kth = (
                _kth_at_most(high, needed) + own + 2 * self.rounding * (own_norms + usual) + 2e-300
            )
            bound = np.minimum(bound, kth if kind == Kind.FARTHEST else metric.at_most(kth))
        if kind == Kind.FARTHEST:
            bound = -metric.at_least(-bound)
        query, column = np.divmod(np.flatnonzero(low <= (bound - own)[:, None]), len(norms))
        other = tags[query] != other_tags[column]
        return query[other], places[column[other]]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.values, 24, balanced_tree=False)

    def _suits_tree(self, queries: Array, n_asked: int) -> bool:
        n, width = self.values.shape
        by_product = len(queries) * n * product_seconds(width)
        fixed = len(queries) * n_asked * 3e-7 + 4e-7 * n + 1e-3
        if fixed + len(queries) * tree_seconds(width) < by_product:
            return True
        if width > _WIDEST_TRIED or by_product < 2 * fixed or len(queries) < 32 * _N_TRIED:
            return False
        # Columns on unequal scales make a tree far quicker than its width suggests.
        few, tree = queries[:: len(queries) // _N_TRIED], self._tree
        started = time.perf_counter()
        tree.query(few, n_asked)
        return bool(fixed + len(queries) * (time.perf_counter() - started) / len(few) < by_product)

    def _by_tree(self, values: Array, request: Request) -> Array:
        """Answer from SciPy's k-d tree where that is sure, and return the other queries."""
        tags, pending, n_asked = request.queries.tags, np.arange(values.shape[0]), request.k + 2
        if not request.metric.is_euclidean or self.sign < 0 or self.is_sparse:
            return pending
        unsure = np.ones(len(tags), bool)
        while len(pending) and n_asked < len(self.values) and self._suits_tree(values, n_asked):

            def work(which: Array, n_asked: int = n_asked) -> None:
                reach, nearest = self._tree.query(values[which], n_asked)
                query, slot = np.nonzero(self.references.tags[nearest] != tags[which, None])
                part = request.for_queries(which)
                self._measure(values[which], part, query, nearest[query, slot])
                sure = reach[:, -1] ** 2 * (1 - self.rounding) - 1e-300 > part.found.keys[:, -1]
                sure |= part.found.counts == request.k
                request.put(which[sure], part.found.part(sure))
                unsure[which] = ~sure

            jobs = [pending[span] for span in spans(len(pending), max(16, 2**13 // n_asked))]
            self._tree  # noqa: B018  (built here, and not by each thread)
            run(work, jobs, self.n_threads)
            pending, n_asked = np.flatnonzero(unsure), 4 * n_asked
        return pending


def _transposed(rows: Any) -> Any:
    return rows.T.tocsr() if sparse.issparse(rows) else rows.T
