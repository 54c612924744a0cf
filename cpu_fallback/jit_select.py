"""From float32 candidates to exact answers.

A candidate is first only noted. Most are later ruled out by better ones, and only those that
are left get their float64 distance, which costs a random read of the original row.
"""

from typing import NamedTuple

import numpy as np

from cpu_fallback.jit_exact import distance, surely_beyond
from cpu_fallback.jit_options import inlined
from cpu_fallback.lists import in_order
from cpu_fallback.question import Array, Found, Kind, Question, Tile
from cpu_fallback.threads import run, spans

# A longer list is kept as a heap, with its root last, until the scan ends.
_LONGEST_SORTED = 24


class Notes(NamedTuple):
    """Per query: the k smallest upper bounds seen, and the candidates not yet measured."""

    uppers: Array
    lowers: Array
    positions: Array
    sizes: Array


class Job(NamedTuple):
    question: Question
    queries: Tile
    references: Tile
    found: Found


def new_notes(n_queries: int, k: int, spare: int = 48) -> Notes:
    shape = n_queries, 2 * k + spare
    return Notes(
        np.full((n_queries, k), np.inf),
        np.empty(shape),
        np.empty(shape, np.int64),
        np.zeros(n_queries, np.int64),
    )


@inlined
def _precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    return key < other_key or (key == other_key and row < other_row)


@inlined
def record(job: Job, query: int, position: int, key: float) -> None:
    """Enter a pair whose exact key is known, if it sorts before the query's last entry."""
    keys, ids, row = job.found.keys[query], job.found.ids[query], job.references.ids[position]
    last = slot = len(keys) - 1
    if not _precedes(key, row, keys[last], ids[last]):
        return
    if job.question.kind == Kind.COUNT:
        job.found.counts[query] = min(job.found.counts[query] + 1, job.question.k)
        return
    while True:
        lower = slot - 1 if last < _LONGEST_SORTED else 2 * slot - last - 1
        if lower > 0 and last >= _LONGEST_SORTED:
            lower -= _precedes(keys[lower], ids[lower], keys[lower - 1], ids[lower - 1])
        if lower < 0 or not _precedes(key, row, keys[lower], ids[lower]):
            break
        keys[slot], ids[slot], slot = keys[lower], ids[lower], lower
    keys[slot], ids[slot] = key, row


@inlined
def measure(job: Job, query: int, position: int) -> None:
    """Work out one pair's exact key, and record it."""
    ours, theirs, metric = job.queries.values, job.references.values, job.question.metric
    i, j, last = job.queries.rows[query], job.references.rows[position], job.found.keys[query, -1]
    if job.question.kind == Kind.FARTHEST:
        record(job, query, position, -distance(ours, i, theirs, j, metric))
    elif not surely_beyond(ours, i, theirs, j, metric, last):
        record(job, query, position, distance(ours, i, theirs, j, metric))


def sort_long_lists(found: Found, n_threads: int) -> None:
    def work(span: slice) -> None:
        found.keys[span], found.ids[span] = in_order(found.keys[span], found.ids[span])

    if (k := found.keys.shape[1]) > _LONGEST_SORTED:
        run(work, spans(len(found.keys), 2**16 // k + 1), n_threads)


@inlined
def _sift(heap: Array, value: float) -> None:
    last = len(heap) - 1
    slot = last
    while 2 * slot > last:
        lower = 2 * slot - last - 1
        if lower > 0:
            lower -= 1 if heap[lower] < heap[lower - 1] else 0
        if heap[lower] <= value:
            break
        heap[slot] = heap[lower]
        slot = lower
    heap[slot] = value


@inlined
def offer_upper(uppers: Array, upper: float) -> None:
    if upper < uppers[-1] and len(uppers) > _LONGEST_SORTED:
        _sift(uppers, upper)
    elif upper < uppers[-1]:
        # An insertion with no branch on the data, which would be mispredicted half the time.
        for slot in range(len(uppers)):
            here = uppers[slot]
            uppers[slot] = here if here < upper else upper
            upper = here if here > upper else upper


@inlined
def note(notes: Notes, lane: int, lower: float, position: int) -> bool:
    """Note a candidate, and say whether the lane is now full."""
    size = notes.sizes[lane]
    notes.lowers[lane, size], notes.positions[lane, size] = lower, position
    notes.sizes[lane] = size + 1
    return bool(size + 1 == notes.lowers.shape[1])
