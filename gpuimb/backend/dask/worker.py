"""What a worker does with a partition, on its own CPU or GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.lists import merge_lists
from cpu_fallback.question import NO_ROW, Found, Kind, Question
from gpuimb._core.arrays import Array, Device, as_indices, on_device, to_host
from gpuimb.backend.base import Backend, ClusterStep, Request
from gpuimb.backend.choice import running_locally
from gpuimb.backend.matrix import Dense, Matrix, Rows
from gpuimb.config import config_context


class Piece(NamedTuple):
    """Rows of a local matrix, and their ascending numbers in the whole."""

    matrix: Matrix
    positions: Array
    ids: Array
    classes: Array | None


def in_partition(
    positions: Array | slice, ids: Array | slice, classes: Array | None, matrix: Matrix
) -> Piece:
    own, everywhere = (as_indices(rows, np).astype(np.int64) for rows in (positions, ids))
    return Piece(matrix, own, everywhere, classes)


def rows_found(answer: Found, piece: Piece) -> Piece:
    """A copy of the piece's rows that are in an answer."""
    slots = np.flatnonzero(np.isin(piece.ids, answer.ids))
    with on_device(piece.matrix.device):
        rows = Dense(piece.matrix.gather(piece.positions[slots]))
    return Piece(rows, np.arange(len(slots)), piece.ids[slots], None)


def picked_from(ids: Array, *pieces: Piece) -> Piece:
    """`ids` ascend, as the pieces do, and all are in them."""
    rows = np.concatenate([to_host(piece.matrix.direct) for piece in pieces])
    places = np.searchsorted(np.concatenate([piece.ids for piece in pieces]), ids)
    return Piece(Dense(rows), places, ids, None)


def gathered(ids: Array, classes: Array | None, matrix: Matrix) -> Piece:
    return Piece(matrix, np.arange(len(ids)), ids, classes)


class Limits(NamedTuple):
    """Per query: its own row, the (key, id) that a row must sort before, and its count so far."""

    own_ids: Array
    within: Array
    before: Any  # arrays for a count, and otherwise None
    counts: Any


class Settings(NamedTuple):
    config: dict[str, Any]
    host_memory: int  # a task's scratch, in bytes. A GPU sizes its own from what it has free


@contextmanager
def _local_backend(
    settings: Settings, device: Device, matrix: Matrix, pairs: float
) -> Iterator[Backend]:
    with (
        config_context(**settings.config),
        running_locally("A partition", device, matrix, pairs) as backend,
    ):
        backend.host_memory = settings.host_memory
        yield backend


def search(
    settings: Settings, question: Question, limits: Limits, queries: Piece, references: Piece
) -> Found:
    counting = question.kind == Kind.COUNT
    asking: Any = np.flatnonzero(limits.counts < question.k) if counting else slice(None)
    own_ids, ids = limits.own_ids[asking], np.append(references.ids, NO_ROW)
    positions = np.append(references.positions, NO_ROW)
    own = np.searchsorted(ids, own_ids)
    own_tags, classes = np.where(ids[own] == own_ids, positions[own], -1), None
    if references.classes is not None:
        own_tags, classes = own_ids, np.zeros(len(references.matrix), np.int64)
        classes[references.positions] = references.classes
    arrays: list[Any] = [
        queries.positions[asking],
        references.positions,
        own_tags,
        limits.within[asking],
        positions[np.searchsorted(ids, limits.before[asking])] if counting else None,
        classes,
    ]
    pairs = float(len(own_ids)) * len(references.ids)
    device = references.matrix.device if queries.matrix.device is None else queries.matrix.device
    with _local_backend(settings, device, references.matrix, pairs) as backend:
        asked, among, *bounds = map(backend.asarray, arrays)
        rows = Rows(queries.matrix, asked), Rows(references.matrix, among)
        keys, found, counts = map(to_host, backend.search(Request(question, *rows, *bounds)))
    if not counting:
        return Found(keys, ids[np.searchsorted(positions, found)], counts)
    n = len(limits.counts)
    everyone = np.zeros(n, np.int64)
    everyone[asking] = counts
    return Found(np.empty((n, 0)), np.empty((n, 0), np.int64), everyone)


def merged(question: Question, first: Found, second: Found) -> Found:
    """The answers over two sets of references that share no row."""
    if question.kind == Kind.COUNT:
        return first._replace(counts=np.minimum(first.counts + second.counts, question.k))
    both = Found(first.keys.copy(), first.ids.copy(), first.counts)
    merge_lists(both, second.keys, second.ids)
    return both


def cluster_step(
    settings: Settings, centres: Array, weights: Array, labels: Array, matrix: Matrix
) -> ClusterStep:
    with _local_backend(settings, matrix.device, matrix, 0.0) as backend:
        step = backend.cluster_step(matrix, *map(backend.asarray, (centres, weights, labels)))
        return ClusterStep(*map(to_host, step))
