"""From float32 candidates to exact answers.

A candidate is first only noted. Most are later ruled out by better ones, and only those that
are left get their float64 distance, which costs a random read of the original row.
"""

from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.jit_exact import distance
from cpu_fallback.jit_options import inlined
from cpu_fallback.question import Array, Found, Kind, Question, Tile


class Notes(NamedTuple):
    """Per query: the k smallest upper bounds seen, and the candidates not yet measured."""

    uppers: Array
    lowers: Array
    positions: Array
    sizes: Array


class Search(NamedTuple):
    question: Question
    queries: Tile
    references: Tile
    found: Found


def new_notes(n_queries: int, k: int) -> Notes:
    shape = n_queries, 2 * k + 48
    return Notes(
        np.full((n_queries, k), np.inf),
        np.empty(shape),
        np.empty(shape, np.int64),
        np.zeros(n_queries, np.int64),
    )


@inlined
def measure(search: Search, query: int, position: int) -> None:
    """Work out one pair's exact key and record it, if it sorts before the query's last entry."""
    question, queries, references, (keys, ids, counts) = search
    key = distance(
        queries.values,
        queries.rows[query],
        references.values,
        references.rows[position],
        question.metric,
    )
    if question.kind == Kind.FARTHEST:
        key = -key
    row = references.ids[position]
    slot = keys.shape[1] - 1
    if key > keys[query, slot] or (key == keys[query, slot] and row >= ids[query, slot]):
        return
    if question.kind == Kind.COUNT:
        counts[query] = min(counts[query] + 1, question.k)
        return
    while slot > 0 and (
        key < keys[query, slot - 1] or (key == keys[query, slot - 1] and row < ids[query, slot - 1])
    ):
        keys[query, slot], ids[query, slot] = keys[query, slot - 1], ids[query, slot - 1]
        slot -= 1
    keys[query, slot], ids[query, slot] = key, row


@inlined
def offer_upper(notes: Notes, lane: int, upper: float) -> None:
    uppers = notes.uppers[lane]
    if upper < uppers[-1]:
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


@inlined
def settle(search: Search, query: int, notes: Notes, lane: int, limit: float, spare: Any) -> None:
    """Forget the candidates over `limit`, then measure the rest if more than `spare` remain."""
    kept = 0
    for slot in range(notes.sizes[lane]):
        lower = notes.lowers[lane, slot]
        notes.lowers[lane, kept], notes.positions[lane, kept] = lower, notes.positions[lane, slot]
        kept += lower <= limit
    if kept > spare:
        for slot in range(kept):
            measure(search, query, notes.positions[lane, slot])
        kept = 0
    notes.sizes[lane] = kept
