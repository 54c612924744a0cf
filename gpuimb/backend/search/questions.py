"""The exact questions that samplers ask about rows, put to any back end."""

from typing import NamedTuple

import numpy as np

from cpu_fallback.request import NO_ROW, Found, Kind, Metric, Request, Rows
from gpuimb._core.arrays import Array, checked_rows, joined, spans, tally, to_host
from gpuimb._core.rules import check_values, integer
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Matrix

EUCLIDEAN = Metric()
_FEWEST_IN_A_ROUND = 2**15
_LISTED_IN_A_ROUND = 2**19
_PAIRS_PER_INDEXED_ROW = 128  # passing over this many costs as much as indexing a row


class Neighbours(NamedTuple):
    """A search's answer, with a row for each query and a column for each neighbour, in order.

    Attributes
    ----------
    squared : array of float
        The squared distances.
    rows : array of int
        The neighbours' row numbers. Where a radius holds too few, the rest are `NO_ROW`.
    """

    squared: Array
    rows: Array


class Search:
    """Exact questions about distances between rows. Get one from `data.search`.

    Queries and references are arrays of row numbers. Answers are ordered by squared float64
    distance, and then by row number. A query is left out of its own answer unless `keep_self`.

    Attributes
    ----------
    width : int
        The number of columns that are searched.
    dtype : dtype
        Their type: float32 or float64.
    reads_again : bool
        Whether each search reads the rows anew, from a file or a cluster.
    """

    def __init__(self, backend: Backend, matrix: Matrix, metric: Metric = EUCLIDEAN) -> None:
        self.backend, self.matrix, self.metric = backend, matrix, metric
        self.xp, self.reads_again = backend.xp, matrix.reads_again
        self.width, self.dtype = matrix.shape[1], matrix.dtype
        self._ascending: Array | None = None  # the last references: checking costs a device a wait

    def in_rounds(self, queries: Array, k: int = 1, n_references: int = 1) -> list[slice]:
        """Runs of queries to search one after another, so that few lists of k are held at once."""
        n = len(queries)
        if self.matrix.is_distributed:
            return spans(n, max(n // 16, _FEWEST_IN_A_ROUND))
        if self.reads_again or self.backend.device is not None:  # a round costs a pass, or waits
            return spans(n, max(n, 1))
        # Each round may index the references anew, so it lists several rows for each of those.
        return spans(n, max(_LISTED_IN_A_ROUND // k, 8 * n_references // max(k, 8), 1))

    def _request(
        self,
        kind: Kind,
        queries: Array,
        references: Array,
        k: int,
        keep_self: bool = False,
        source: Matrix | None = None,
        within: Array | None = None,
        found: Found | None = None,
    ) -> Request:
        xp = self.xp
        if self.backend.checks_rows:
            check_values("The search", {"k": integer()}, {"k": k})
            queries, references = (
                checked_rows(rows, len(matrix), self.backend.device, "The search")
                for rows, matrix in ((queries, source or self.matrix), (references, self.matrix))
            )
        queries, references = (xp.ascontiguousarray(r, np.int64) for r in (queries, references))
        if references is not self._ascending and bool((references[1:] < references[:-1]).any()):
            references = xp.sort(references)
        self._ascending = None if self.backend.checks_rows else references
        asking = Rows.of(self.matrix if source is None else source, queries)
        if keep_self or source is not None:
            asking = asking._replace(tags=xp.full(len(queries), -1, np.int64))
        self.backend.check_answer_fits(len(queries), 1 if found else int(k))
        found = found or Found.blank(len(queries), int(k), xp, within)
        return Request(kind, int(k), self.metric, asking, Rows.of(self.matrix, references), found)

    def _answer(self, request: Request) -> Found:
        self.backend.search(request)
        return request.found

    def nearest(
        self,
        queries: Array,
        references: Array,
        k: int,
        *,
        keep_self: bool = False,
        within: Array | None = None,
    ) -> Neighbours:
        """Each query's `k` nearest references, or those `within` its squared radius, if given."""
        within = None if within is None else self._radii(within, queries)
        request = self._request(Kind.NEAREST, queries, references, k, keep_self, None, within)
        return Neighbours(*self._complete(self._answer(request), request, within is None)[:2])

    def _nearest_to(
        self, source: Matrix | None, queries: Array, references: Array, k: int
    ) -> Neighbours:
        """The nearest references to rows of another matrix."""
        request = self._request(Kind.NEAREST, queries, references, k, source=source)
        return Neighbours(*self._answer(request)[:2])

    def _complete(self, found: Found, request: Request, is_wanted: bool = True) -> Found:
        if is_wanted and self.backend.checks_rows and bool((found.ids[:, -1] == NO_ROW).any()):
            raise ValueError(
                f"The search was asked for {request.k} neighbours among "
                f"{len(request.references.ids):,} rows, which are too few, since a row is not its "
                "own neighbour. Lower k, or leave so small a class alone."
            )
        return found

    def _radii(self, squared: Array, queries: Array) -> Array:
        squared = self.xp.asarray(squared, np.float64)
        if squared.shape != (len(queries),):
            raise ValueError("The search needs one radius for each query. Use data.xp.full.")
        return squared

    def reach(self, rows: Array, k: int, n_others: int) -> Array | None:
        """For each of some rows, a squared radius that holds k more of them, though not the least.

        None unless that is quick beside the search that it would bound, among `n_others` rows.
        """
        if not self.backend.finds_nearby_quickly(self.matrix, n_others):
            return None
        found = self._answer(self._request(Kind.NEARBY, rows, rows, k))
        return self.xp.ascontiguousarray(found.keys[:, -1])

    def nearest_enemies(
        self, queries: Array, references: Array, k: int, classes: Array
    ) -> Neighbours:
        """Each query's nearest references of other classes than its own. `classes` has each row's.

        One search serves all classes, passing over each query's own. A class too large for that to
        be cheap gets a search without its rows.
        """
        xp, own, theirs = self.xp, classes[queries], classes[references]
        found = Neighbours(xp.empty((len(queries), k)), xp.empty((len(queries), k), np.int64))
        n_classes = int(classes.max()) + 1
        passed_over = tally(own, n_classes) * tally(theirs, n_classes)
        is_large = passed_over > _PAIRS_PER_INDEXED_ROW * len(references)
        for code in np.flatnonzero(to_host(is_large)).tolist():
            asking = xp.flatnonzero(own == code)
            answer = self.nearest(queries[asking], references[theirs != code], k)
            found.squared[asking], found.rows[asking] = answer
        asking = xp.flatnonzero(~is_large[own])
        request = self._request(Kind.NEAREST, queries[asking], references, k)
        asked, among = (r._replace(tags=classes[r.ids].astype(np.int64)) for r in request[3:5])
        request = request._replace(queries=asked, references=among, by_class=True)
        found.squared[asking], found.rows[asking], _ = self._answer(request)
        return found

    def farthest(self, queries: Array, references: Array, k: int) -> Neighbours:
        """Each query's `k` farthest references, the farthest first."""
        request = self._request(Kind.FARTHEST, queries, references, k, True)
        found = self._complete(self._answer(request), request)
        return Neighbours(-found.keys, found.ids)

    def count_within(
        self,
        queries: Array,
        references: Array,
        squared_radius: Array,
        limit: int,
        *,
        before: Array | int = -1,
        keep_self: bool = False,
    ) -> Array:
        """How many references lie inside each radius, counting no further than `limit`.

        One that lies on the radius counts if its row number is under `before`.
        """
        xp, radii = self.xp, self._radii(squared_radius, queries)
        before = xp.full(len(queries), before) if isinstance(before, int) else before
        edges = xp.ascontiguousarray(radii), xp.ascontiguousarray(before, np.int64)
        found = Found(edges[0][:, None], edges[1][:, None], xp.zeros(len(queries), np.int32))
        limit = min(limit, 2**31 - 2)
        request = self._request(Kind.COUNT, queries, references, limit, keep_self, found=found)
        return self._answer(request).counts

    def tied_nearest(self, queries: Array, references: Array) -> tuple[Array, Array, Array]:
        """Every (query, row, squared distance) in which no reference is nearer than the row.

        Later copies of a reference may be left out, which bounds the output.
        """
        xp, k, within = self.xp, 2, None
        parts = []
        while True:
            request = self._request(Kind.NEAREST, queries, references, k, within=within)
            keys, ids, _ = self._answer(request._replace(copies=2))
            tied = (keys == keys[:, :1]) & (ids != NO_ROW)
            cut_short = tied[:, -1] & (keys[:, 0] > 0)
            query, slot = xp.nonzero(tied & ~cut_short[:, None])
            parts.append((queries[query], ids[query, slot], keys[query, slot]))
            queries, within, k = queries[cut_short], keys[:, 0][cut_short], 8 * k
            if not len(queries):
                first, second, squared = map(joined, zip(*parts, strict=True))
                return first, second, squared

    def squared_distances(self, first: Array, second: Array) -> Array:
        """The table between two sets of at most `block_rows` rows each."""
        return self.backend.squared_distances(self.matrix, first, second, self.metric)

    @property
    def block_rows(self) -> int:
        """The most rows that `squared_distances` should be given on either side."""
        most = 1024 if self.backend.device is None else 4096
        return int(np.clip(2**20 // self.matrix.shape[1], 128, most))

    def distance_sums(self, queries: Array, references: Array) -> Array:
        """Per query, its distances to all the references, added in the references' order."""
        xp, backend = self.xp, self.backend
        totals = xp.zeros(len(queries))
        backend.progress.start("distance sums")
        for part in spans(len(queries), self.block_rows):
            for block in spans(len(references), self.block_rows):
                table = self.squared_distances(references[block], queries[part])
                totals[part] = backend.running_sum(xp.sqrt(table, out=table), totals[part])
            backend.progress.advance((part.stop - part.start) / len(queries))
        return totals
