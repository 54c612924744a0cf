"""What a worker does with a partition, on its own CPU or GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.plain.lists import merge_lists
from cpu_fallback.request import Found, Kind, Request, Rows
from gpuimb._core.arrays import Array, Device, as_indices, on_device, to_host
from gpuimb.backend.base import Backend, ClusterStep, moved
from gpuimb.backend.choice import running_locally
from gpuimb.backend.matrix import Dense, Matrix
from gpuimb.config import config_context


def in_partition(numbers: tuple[Any, Any, Any], matrix: Matrix) -> Rows:
    """A partition's rows, from their positions, ids and tags.

    Each may be a slice, and tags None.
    """
    positions, ids, tags = (n if n is None else as_indices(n, np).astype(np.int64) for n in numbers)
    return Rows(matrix, positions, ids, ids if tags is None else tags)  # type: ignore[arg-type]


def rows_found(answer: Found, piece: Rows) -> Rows:
    """A copy of the piece's rows that are in an answer."""
    found = piece.at(np.isin(piece.ids, answer.ids))
    with on_device(piece.source.device):
        values = Dense(piece.source.gather(found.positions))
    return found._replace(source=values, positions=np.arange(len(values)))


def picked_from(ids: Array, tags: Array, *pieces: Rows) -> Rows:
    """The rows with these ascending ids, from pieces that ascend too and hold them all."""
    values = np.concatenate([to_host(piece.source.direct) for piece in pieces])
    places = np.searchsorted(np.concatenate([piece.ids for piece in pieces]), ids)
    return Rows(Dense(values), places, ids, tags)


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


def search(settings: Settings, request: Request, queries: Rows, references: Rows) -> Found:
    """Answer a request on a worker. It comes with no rows, and only the last entry of each list.

    Returns what these references add to its answer.
    """
    n, is_count = len(queries.ids), request.kind == Kind.COUNT
    asking: Any = np.flatnonzero(request.found.counts < request.k) if is_count else slice(None)
    found = Found.blank(n, request.list_length, np, request.found.keys[:, -1])
    found = found._replace(ids=request.found.ids) if is_count else found
    request = request._replace(queries=queries, references=references, found=found)
    device = references.source.device if queries.source.device is None else queries.source.device
    with _local_backend(
        settings, device, references.source, float(n) * len(references.ids)
    ) as backend:
        backend.search(own := moved(request.for_queries(asking), backend.device))
        request.put(asking, Found(*map(to_host, own.found)))
    return Found(np.empty((n, 0)), np.empty((n, 0), np.int64), found.counts) if is_count else found


def merged(kind: Kind, k: int, first: Found, second: Found) -> Found:
    """Merge the answers from two sets of references that share no row."""
    if kind == Kind.COUNT:
        return first._replace(counts=first.counts + np.minimum(second.counts, k - first.counts))
    both = Found(first.keys.copy(), first.ids.copy(), first.counts)
    merge_lists(both, second.keys, second.ids)
    return both


def cluster_step(
    settings: Settings, centres: Array, weights: Array, labels: Array, matrix: Matrix
) -> ClusterStep:
    with _local_backend(settings, matrix.device, matrix, 0.0) as backend:
        step = backend.cluster_step(matrix, *map(backend.asarray, (centres, weights, labels)))
        return ClusterStep(*map(to_host, step))
