"""What the indexes that meet every pair share: from bounds on keys, to exact answers.

For a pair, the index's entry plus the query's offset is a lower bound on the key, in the filter's
units. Adding both rows' errors makes that an upper bound.
"""

from typing import NamedTuple

import numpy as np

from cpu_fallback.jit_options import inlined
from cpu_fallback.jit_select import Job, Notes, measure, note, offer_upper
from cpu_fallback.jit_simd import pop_lane
from cpu_fallback.question import Array, Kind, Question, Tile
from cpu_fallback.space import Space, as_numbers
from cpu_fallback.threads import spans

ALWAYS_PASSES = -3e38  # the entry of a row that was clamped: only its exact distance can judge it


class Bounds(NamedTuple):
    """For a run of queries, one lane each."""

    first_query: int
    offsets: Array
    errors: Array
    reference_errors: Array
    squared_scale: float
    notes: Notes


def meeting_order(references: Tile, question: Question, space: Space) -> Array:
    """In random order a list's limit tightens quickly, however the data was sorted. A count ends
    soonest among the rows nearest the centre, since those are near the most queries."""
    n = len(references.rows)
    if question.kind != Kind.COUNT:
        return np.random.default_rng(0).permutation(n)
    reach = np.empty(n)
    for span in spans(n, max(1, 2**16 // len(space.centre))):
        values, rows = as_numbers(references.values, references.rows[span], space.metric)
        with np.errstate(over="ignore"):
            offsets = values[rows] - space.centre.astype(values.dtype)
            reach[span] = np.einsum("ij,ij->i", offsets, offsets)
    return reach.argsort()


@inlined
def limit_of(job: Job, bounds: Bounds, lane: int) -> float:
    """An entry over this cannot matter to the query."""
    query = bounds.first_query + lane
    if job.found.counts[query] >= job.question.k:
        return -np.inf
    key = min(job.found.keys[query, -1] * bounds.squared_scale, bounds.notes.uppers[lane, -1])
    return float(max(key - bounds.offsets[lane], -1e38))


@inlined
def settle(job: Job, bounds: Bounds, lane: int, spare: int | np.int64) -> None:
    """Measure noted candidates, the likeliest first, until at most `spare` could still matter."""
    notes, query = bounds.notes, bounds.first_query + lane
    lowers, positions, size = notes.lowers[lane], notes.positions[lane], notes.sizes[lane]
    cut = -np.inf
    while True:
        limit, least, kept = limit_of(job, bounds, lane), np.inf, 0
        for slot in range(size):
            lower, position = lowers[slot], positions[slot]
            if lower <= min(cut, limit):
                measure(job, query, position)
                limit = limit_of(job, bounds, lane)
            elif lower <= limit:
                lowers[kept], positions[kept], least = lower, position, min(least, lower)
                kept += 1
        size = kept
        if size <= spare:
            break
        cut = (least + limit) / 2 if cut == -np.inf and size > 2 * job.question.k else np.inf
    notes.sizes[lane] = size


@inlined
def take_hits(
    job: Job, bounds: Bounds, lane: int, entries: Array, hits: np.uint64, first_position: int
) -> float:
    """Deal with the entries that were within the query's limit, and return its new limit."""
    query, notes = bounds.first_query + lane, bounds.notes
    limit, counting = limit_of(job, bounds, lane), job.question.kind == Kind.COUNT
    while hits:
        hit, hits = pop_lane(hits)
        entry, position = entries[hit], first_position + hit
        if entry > limit or position >= len(bounds.reference_errors):
            continue
        if job.references.tags[position] == job.queries.tags[query]:
            continue
        error = bounds.errors[lane] + bounds.reference_errors[position]
        upper = entry + bounds.offsets[lane] + error if error < np.inf else np.inf
        if counting and upper < job.found.keys[query, 0] * bounds.squared_scale:
            job.found.counts[query] += 1
        else:
            if not counting:
                offer_upper(notes.uppers[lane], upper)
            if note(notes, lane, entry, position) or counting or error == np.inf:
                spare = notes.lowers.shape[1] // 2 if error < np.inf and not counting else 0
                settle(job, bounds, lane, spare)
        limit = limit_of(job, bounds, lane)
    return limit
