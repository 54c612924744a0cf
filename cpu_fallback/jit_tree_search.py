"""Search the k-d tree with 64 neighbouring queries at a time, so that leaves stay in cache."""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.jit_options import bound_to_types, frozen_tile, inlined, kernel
from cpu_fallback.jit_select import (
    Job,
    Notes,
    measure,
    new_notes,
    note,
    offer_upper,
    sort_long_lists,
)
from cpu_fallback.jit_simd import LANES, lanes_near_box, lanes_near_point, lanes_under, pop_lane
from cpu_fallback.jit_tree import MAX_DEPTH, Tree, aligned, build_tree, node_of, rotated
from cpu_fallback.question import Advance, Array, Found, Kind, Question, Tile
from cpu_fallback.space import UNCLAMPED, Space
from cpu_fallback.threads import run, spans

_CELLS_PER_JOB = 2**33  # of queries x references x columns: under a second even with no pruning


class _Batch(NamedTuple):
    """Scratch for the queries under way, one lane each."""

    queries: Array
    points: Array
    panel: Array  # the leading axes of `points`, transposed
    limits: Array  # a float32 squared distance over this cannot matter
    slack: Array  # how far rounding the coordinates can move a distance
    trusted: Array  # whether float32 distances bound the true ones from above too
    sums: Array
    stack: Array
    notes: Notes


@inlined
def _tighten(job: Job, space: Space, batch: _Batch, lane: int) -> None:
    query, slack, growth = batch.queries[lane], batch.slack[lane], 1.0 + space.rounding
    if job.question.kind == Kind.COUNT and job.found.counts[query] >= job.question.k:
        batch.limits[lane] = -1.0
        return
    reach = np.sqrt(job.found.keys[query, -1]) * space.scale
    kth = batch.notes.uppers[lane, -1]
    if kth < UNCLAMPED:
        reach = min(reach, (np.sqrt(kth) + slack) * growth)
    batch.limits[lane] = ((reach + slack) * growth) ** 2


@inlined
def _settle(job: Job, query: int, notes: Notes, lane: int, limit: float, spare: Any) -> None:
    """Forget the candidates over `limit`, then measure the rest if more than `spare` remain."""
    kept = 0
    for slot in range(notes.sizes[lane]):
        lower = notes.lowers[lane, slot]
        notes.lowers[lane, kept], notes.positions[lane, kept] = lower, notes.positions[lane, slot]
        kept += lower <= limit
    if kept > spare:
        for slot in range(kept):
            measure(job, query, notes.positions[lane, slot])
        kept = 0
    notes.sizes[lane] = kept


@inlined
def _count(job: Job, space: Space, batch: _Batch, lane: int, leaf: int, hits: np.uint64) -> None:
    query, counts = batch.queries[lane], job.found.counts
    radius = np.sqrt(job.found.keys[query, 0]) * space.scale
    inner = max(radius / (1.0 + space.rounding) - batch.slack[lane], 0.0)
    surely_inside = min(inner * inner, UNCLAMPED) if batch.trusted[lane] else 0.0
    while hits and counts[query] < job.question.k:
        hit, hits = pop_lane(hits)
        if job.references.tags[leaf * LANES + hit] == job.queries.tags[query]:
            continue
        if batch.sums[hit] < surely_inside:
            counts[query] += 1
        else:
            measure(job, query, leaf * LANES + hit)
    _tighten(job, space, batch, lane)


@inlined
def _collect(job: Job, space: Space, batch: _Batch, lane: int, leaf: int, hits: np.uint64) -> None:
    query, notes = batch.queries[lane], batch.notes
    tags, own_tag = job.references.tags, job.queries.tags[query]
    if batch.trusted[lane]:
        # Tighten first: few of a leaf's hits are still worth a note after that.
        rest = hits
        while rest:
            hit, rest = pop_lane(rest)
            if tags[leaf * LANES + hit] != own_tag:
                offer_upper(notes.uppers[lane], batch.sums[hit])
        _tighten(job, space, batch, lane)
        hits &= lanes_under(batch.sums, 0, batch.limits[lane])
    while hits:
        hit, hits = pop_lane(hits)
        estimate, position = batch.sums[hit], leaf * LANES + hit
        if estimate > batch.limits[lane] or tags[position] == own_tag:
            continue
        if note(notes, lane, estimate, position) or not batch.trusted[lane]:
            spare = notes.lowers.shape[1] // 2 if batch.trusted[lane] else 0
            _settle(job, query, notes, lane, batch.limits[lane], spare)
            _tighten(job, space, batch, lane)


@inlined
def _take_hits(
    job: Job, space: Space, batch: _Batch, lane: int, leaf: int, hits: np.uint64
) -> None:
    if job.question.kind == Kind.COUNT:
        _count(job, space, batch, lane, leaf, hits)
    else:
        _collect(job, space, batch, lane, leaf, hits)


@inlined
def _start(job: Job, space: Space, batch: _Batch, points: Array, queries: Array) -> None:
    metric = job.question.metric
    batch.limits[:] = -1.0
    for lane in range(len(queries)):
        query = batch.queries[lane] = queries[lane]
        norm = 0.0
        for axis in range(points.shape[1]):
            batch.points[lane, axis] = points[query, axis]
            norm += np.float64(points[query, axis]) ** 2
        for axis in range(len(batch.panel)):
            batch.panel[axis, lane] = points[query, axis]
        # A row at distance d has a norm of at most the query's plus d, and `rounding` covers d.
        batch.slack[lane] = np.sqrt(norm) * 2.0**-22 + space.floor
        batch.trusted[lane] = norm < UNCLAMPED and metric.n_codes == 0 and metric.group == 1
        batch.notes.uppers[lane, :] = np.inf
        _tighten(job, space, batch, lane)


@kernel
def _search_batches(
    job: Job,
    space: Space,
    tree: Tree,
    batch: _Batch,
    points: Array,
    homes: Array,
    order: Array,
) -> None:
    n_leaves, width = tree.panels.shape[:2]
    stack, limits, sums = batch.stack, batch.limits, batch.sums
    for start in range(0, len(order), LANES):
        queries = order[start : start + LANES]
        _start(job, space, batch, points, queries)
        # A query's own leaf comes first: it gives a limit that prunes most of the tree.
        for lane in range(len(queries)):
            home = homes[queries[lane]]
            hits = lanes_near_point(
                tree.panels[home], batch.points[lane], width, limits[lane], sums
            )
            _take_hits(job, space, batch, lane, home, hits)
        guide = batch.points[len(queries) // 2]
        stack[0, 0], stack[0, 1] = 0, n_leaves
        depth = 1
        while depth:
            depth -= 1
            first, stop = stack[depth, 0], stack[depth, 1]
            node = node_of(first, stop, n_leaves)
            near = lanes_near_box(
                batch.panel, tree.low[node], tree.high[node], len(batch.panel), limits
            )
            if near and stop - first > 1:
                left = guide[tree.split_axis[node]] < tree.split_value[node]
                stack[depth + left, 0], stack[depth + left, 1] = first, node
                stack[depth + 1 - left, 0], stack[depth + 1 - left, 1] = node, stop
                depth += 2
                continue
            panel = tree.panels[first]
            while near:
                lane, near = pop_lane(near)
                hits = lanes_near_point(panel, batch.points[lane], width, limits[lane], sums)
                if hits and homes[queries[lane]] != first:
                    _take_hits(job, space, batch, lane, first, hits)
        for lane in range(len(queries)):
            _settle(job, queries[lane], batch.notes, lane, limits[lane], np.int64(0))


@kernel
def _find_homes(tree: Tree, points: Array, homes: Array) -> None:
    for query in range(len(points)):
        first, stop = 0, len(tree.panels)
        while stop - first > 1:
            node = (first + stop) // 2
            left = points[query, tree.split_axis[node]] < tree.split_value[node]
            first, stop = (first, node) if left else (node, stop)
        homes[query] = first


class TreeIndex:
    is_reusable = True

    def __init__(
        self, references: Tile, question: Question, space: Space, axes: Array, n_threads: int
    ) -> None:
        self.question, self.space, self.axes, self.n_threads = question, space, axes, n_threads
        self.tree, references = build_tree(references, space, axes, n_threads)
        self.references = frozen_tile(references)

    def _new_batch(self) -> _Batch:
        panel = aligned((self.tree.low.shape[1], LANES))
        panel[:] = 0.0
        return _Batch(
            queries=np.empty(LANES, np.int64),
            points=np.empty((LANES, len(self.axes)), np.float32),
            panel=panel,
            limits=aligned((LANES,)),
            slack=np.empty(LANES),
            trusted=np.empty(LANES, bool),
            sums=aligned((LANES,)),
            stack=np.empty((MAX_DEPTH, 2), np.int64),
            notes=new_notes(LANES, 1 if self.question.kind == Kind.COUNT else self.question.k),
        )

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        job = Job(self.question, frozen_tile(queries), self.references, found)
        points = rotated(queries.values, queries.rows, self.space, self.axes, self.n_threads)
        homes = np.empty(len(points), np.min_scalar_type(max(len(self.tree.panels), 256)))
        _find_homes(self.tree, points, homes)
        order = np.argsort(homes, kind="stable")
        homes = homes.astype(np.int64)
        per_job = min(_CELLS_PER_JOB // self.tree.panels.size, len(order) // (8 * self.n_threads))

        def arguments(span: slice) -> tuple[object, ...]:
            return job, self.space, self.tree, self._new_batch(), points, homes, order[span]

        search_batches = bound_to_types(_search_batches, *arguments(slice(None)))

        def work(span: slice) -> None:
            search_batches(*arguments(span))

        jobs = spans(len(order), LANES * max(2, per_job // LANES))
        run(work, jobs, self.n_threads, lambda span: advance(span.stop - span.start))
        sort_long_lists(found, self.n_threads)
