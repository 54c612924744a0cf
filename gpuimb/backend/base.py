"""What a back end offers, and the tiling that the CPU and CUDA back ends share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.question import NO_ROW, Found, Index, Kind, Metric, Question, Tile
from cpu_fallback.threads import even_spans
from gpuimb._core.arrays import (
    Array,
    Device,
    Movable,
    cast,
    move,
    namespace_on,
    on_device,
    spans,
    tally,
)
from gpuimb._core.progress import Progress
from gpuimb.backend.matrix import Matrix, Rows, working_dtype
from gpuimb.config import get_config

logger = logging.getLogger("gpuimb")

MIB = 2**20
HOST_WORKING_MEMORY = 256 * MIB
STAGES = {Kind.NEAREST: "nearest rows", Kind.FARTHEST: "farthest rows", Kind.COUNT: "counting"}


class Request(NamedTuple):
    """A search. Only rows that sort before (`within`, `before`) matter, where those are given."""

    question: Question
    queries: Rows
    references: Rows
    own_tags: Array  # per query, the tag of the references to leave out, or -1
    within: Array | None = None
    before: Array | None = None
    tags: Array | None = (
        None  # per reference, its class if the question is `by_class`. None is its id
    )

    def for_queries(self, which: Array | slice) -> "Request":
        return self._replace(
            queries=Rows(self.queries.matrix, self.queries.ids[which]),
            own_tags=self.own_tags[which],
            within=None if self.within is None else self.within[which],
            before=None if self.before is None else self.before[which],
        )


class ClusterStep(NamedTuple):
    labels: Array
    sizes: Array
    sums: Array  # per cluster and column, of row minus centre
    squares: Array


class Backend(ABC):
    """Lives for one call, and holds that call's settings."""

    name: str
    device: Device = None
    call_pairs = 0.0  # of rows, that the whole call is expected to compare
    checks_rows = False  # whether row numbers may come from outside gpuimb
    host_memory = HOST_WORKING_MEMORY  # unless `working_memory` is set

    def __init__(self) -> None:
        self.config = get_config()
        self.progress = Progress(self.config["progress"])
        self.xp = namespace_on(self.device)

    @contextmanager
    def at_work(self, who: str, reason: str) -> Iterator["Backend"]:
        """Say in the log where the call runs, and make the device the current one."""
        logger.info("%s runs on %s: %s", who, self.name, reason)
        self.progress.who = who
        try:
            with on_device(self.device):
                yield self
        finally:
            self.progress.close()

    def asarray(self, array: Movable) -> Movable:
        return move(array, self.device)

    def fetch(self, matrix: Matrix, rows: Array | slice) -> Array:
        return self.asarray(matrix.gather(rows))

    def resident(self, matrix: Matrix) -> Matrix:
        """The same matrix, in the form that is cheapest to read many times."""
        return matrix

    def nothing_found(self, request: Request) -> Found:
        xp, n, question = self.xp, len(request.queries.ids), request.question
        shape = n, 1 if question.kind == Kind.COUNT else question.k
        keys, ids = xp.full(shape, np.inf), xp.full(shape, NO_ROW, np.int64)
        if request.within is not None:
            keys[...] = request.within[:, None]
        if request.before is not None:
            ids[...] = request.before[:, None]
        return Found(keys, ids, xp.zeros(n, np.int64))

    @abstractmethod
    def search(self, request: Request) -> Found: ...

    @abstractmethod
    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        """Assign rows by weighted distance, or take `labels` if `weights` is None, and sum."""

    @abstractmethod
    def squared_distances(self, first: Array, second: Array, metric: Metric) -> Array:
        """The exact table between two small sets of rows."""

    @abstractmethod
    def running_sum(self, values: Array, total: Array) -> Array:
        """Add the rows to `total` one after another, which rounds alike on every back end."""

    @abstractmethod
    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        """The default "kmeans", "minibatch_kmeans", "svm" or "forest", for dense or sparse X."""


class LocalBackend(Backend):
    """A back end in this process. It meets the data one bounded tile at a time."""

    @property
    @abstractmethod
    def working_memory(self) -> int: ...

    @abstractmethod
    def take(self, values: Array, rows: Array | slice, out: Array) -> None: ...

    @abstractmethod
    def blend(self, values: Array, source: Array, partner: Array, gap: Array, out: Array) -> None:
        """`values` is C-ordered float32 or float64, and `out` has its dtype."""

    @abstractmethod
    def memory_available(self) -> int: ...

    @abstractmethod
    def _index(self, references: Tile, question: Question, n_queries: int) -> Index: ...

    @abstractmethod
    def _scratch_per_query(self, question: Question) -> int: ...

    @abstractmethod
    def _cluster_tile(
        self, values: Array, centres: Array, weights: Array | None, labels: Array
    ) -> Array: ...

    def _in_place(self, matrix: Matrix, dtype: Any) -> bool:
        return matrix.direct is not None and (matrix.device, matrix.dtype) == (self.device, dtype)

    def _bytes_per_row(self, matrix: Matrix, request: Request, dtype: Any) -> int:
        # A tile that is not read in place is held twice while the next one is gathered.
        copies = 0 if self._in_place(matrix, dtype) else 2 * np.dtype(dtype).itemsize
        return int(matrix.shape[1] * (4 + copies))

    def _tiles(
        self, rows: Rows, parts: list[slice], request: Request, dtype: Any
    ) -> Iterator[tuple[Any, Array]]:
        """For each part of `rows`, an array that holds it, and its positions in that array."""
        for part in parts:
            if self._in_place(rows.matrix, dtype):
                yield rows.matrix.direct, rows.ids[part]
            else:
                values = cast(self.fetch(rows.matrix, rows.ids[part]), dtype)
                yield values, self.xp.arange(len(values), dtype=np.int64)

    def search(self, request: Request) -> Found:
        return self._search_within(request, self.working_memory)

    def _search_within(self, request: Request, budget: int) -> Found:
        question, queries, references = request[:3]
        found = self.nothing_found(request)
        if not len(queries.ids) or not len(references.ids):
            return found
        dtype = working_dtype(queries.matrix.dtype, references.matrix.dtype)
        per_reference = self._bytes_per_row(references.matrix, request, dtype) + 100
        parts = _even_spans(len(references.ids), budget * 0.6 / per_reference)
        self.progress.start(STAGES[question.kind])
        for part, held in zip(parts, self._tiles(references, parts, request, dtype), strict=True):
            ids = references.ids[part]
            tile = Tile(*held, ids, ids if request.tags is None else request.tags[part])
            self._scan(request, tile, found, dtype, budget, len(parts))
        return found

    def _scan(
        self, request: Request, tile: Tile, found: Found, dtype: Any, budget: int, n_tiles: int
    ) -> None:
        question, queries, own_tags, pending = (
            request.question,
            request.queries,
            request.own_tags,
            found,
        )
        unfinished = None
        if question.kind == Kind.COUNT and n_tiles > 1:
            unfinished = self.xp.flatnonzero(found.counts < question.k)
            if not len(unfinished):
                return
            queries = Rows(queries.matrix, queries.ids[unfinished])
            own_tags, pending = own_tags[unfinished], found.part(unfinished)

        def advance(n_queries: float) -> None:
            self.progress.advance(n_queries / len(own_tags) / n_tiles)

        index = self._index(tile, question, len(own_tags))
        per_query = self._bytes_per_row(queries.matrix, request, dtype)
        parts = _even_spans(
            len(own_tags), budget * 0.3 / (per_query + self._scratch_per_query(question))
        )
        for part, held in zip(parts, self._tiles(queries, parts, request, dtype), strict=True):
            index.scan(Tile(*held, queries.ids[part], own_tags[part]), pending.part(part), advance)
        if unfinished is not None:
            found.put(unfinished, pending)

    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        xp = self.xp
        labels = xp.empty(len(matrix), np.int32) if labels is None else labels.astype(np.int32)
        sums = xp.zeros((2, *centres.shape))
        # The tiles do not depend on the memory budget, and so neither does the rounding.
        cells = 2**22 if self.device is None else 2**25
        for span in spans(len(matrix), max(1, cells // matrix.shape[1])):
            sums += self._cluster_tile(self.fetch(matrix, span), centres, weights, labels[span])
        return ClusterStep(labels, tally(labels, len(centres)), sums[0], sums[1])


def _even_spans(n: int, most: float) -> list[slice]:
    return even_spans(n, min(max(most, 64), 2**30))
