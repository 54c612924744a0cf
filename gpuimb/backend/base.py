"""What a back end offers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cpu_fallback.question import NO_ROW, Found, Kind, Metric, Question
from gpuimb._core.arrays import (
    Array,
    Device,
    Movable,
    move,
    move_sparse,
    namespace_on,
    on_device,
    to_host,
)
from gpuimb._core.progress import Progress
from gpuimb.backend.matrix import Matrix, Rows
from gpuimb.config import get_config

logger = logging.getLogger("gpuimb")

MIB = 2**20
HOST_WORKING_MEMORY = 256 * MIB
STAGES = {kind: f"{kind.name.lower()} rows" for kind in Kind} | {Kind.COUNT: "counting"}


class Request(NamedTuple):
    """A search. Only rows that sort before (`within`, `before`) matter, where those are given."""

    question: Question
    queries: Rows
    references: Rows
    own_tags: Array  # per query, the tag of the references to leave out, or -1
    within: Array | None = None
    before: Array | None = None
    classes: Array | None = None  # per row of the references' matrix: its tag, if not its id

    @property
    def stays_sparse(self) -> bool:
        return self.references.matrix.stays_sparse and self.question.metric.is_euclidean

    def on_host(self) -> "Request":
        queries, references = (Rows(rows.matrix, to_host(rows.ids)) for rows in self[1:3])
        return Request(self.question, queries, references, *map(to_host, self[3:]))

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
            self.finish()

    @property
    def working_memory(self) -> int:
        asked = self.config["working_memory"]
        return self.host_memory if asked is None else int(asked * MIB)

    def finish(self) -> None:
        self.progress.close()

    def asarray(self, array: Movable) -> Movable:
        return move(array, self.device)

    def fetch(self, matrix: Matrix, rows: Array | slice) -> Array:
        return self.asarray(matrix.gather(rows))

    def fetch_sparse(self, matrix: Matrix, rows: Array | slice) -> Any:
        return move_sparse(matrix.gather_sparse(rows), self.device)

    def resident(self, matrix: Matrix) -> Matrix:
        """The same matrix, in the form that is cheapest to read many times."""
        return matrix

    def meanwhile(self, function: Callable[[], Any]) -> Callable[[], Any]:
        """Start work for the host, if the host would idle during a search. Call for its result."""
        return function

    def nothing_found(self, request: Request) -> Found:
        xp, n, question = self.xp, len(request.queries.ids), request.question
        shape = n, 1 if question.kind == Kind.COUNT else question.k
        keys, ids = xp.full(shape, np.inf), xp.full(shape, NO_ROW, np.int64)
        if request.within is not None:
            keys[...] = request.within[:, None]
        if request.before is not None:
            ids[...] = request.before[:, None]
        return Found(keys, ids, xp.zeros(n, np.int64))

    def finds_nearby_quickly(self, matrix: Matrix, n_references: int) -> bool:
        """Whether a search for nearby rows costs little beside one among so many references."""
        return False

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
