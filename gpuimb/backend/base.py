"""What a back end offers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.random import RandomState

from cpu_fallback import draws
from cpu_fallback.request import Found, Kind, Metric, Request, Rows
from gpuimb._core.arrays import (
    Array,
    Device,
    Movable,
    move,
    move_sparse,
    namespace_on,
    on_device,
)
from gpuimb._core.progress import Progress
from gpuimb.backend.matrix import Matrix
from gpuimb.config import get_config

logger = logging.getLogger("gpuimb")

MIB = 2**20
HOST_WORKING_MEMORY = 256 * MIB
STAGES = {kind: f"{kind.name.lower()} rows" for kind in Kind} | {Kind.COUNT: "counting"}


def host_working_memory() -> int:
    asked = get_config()["working_memory"]
    return HOST_WORKING_MEMORY if asked is None else int(asked * MIB)


def stays_sparse(request: Request) -> bool:
    return bool(request.references.source.stays_sparse) and request.metric.is_euclidean


def moved(request: Request, device: Device) -> Request:
    """The request, with its row numbers and its answer on a device. The matrices do not move."""
    queries, references = (
        Rows(rows.source, *(move(numbers, device) for numbers in rows[1:])) for rows in request[3:5]
    )
    found = Found(*(move(array, device) for array in request.found))
    return request._replace(queries=queries, references=references, found=found)


class ClusterStep(NamedTuple):
    labels: Array
    sizes: Array
    sums: Array  # per cluster and column, of row minus centre
    squares: Array


class Backend(ABC):
    """Does one call's arithmetic, and holds that call's settings."""

    name: str
    device: Device = None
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

    @abstractmethod
    def at_hand(self, matrix: Matrix) -> tuple["Backend", Matrix]:
        """For work of thousands of short steps: a back end in this process, and rows that it can
        read at random. Past the memory budget, those are in a temporary file.
        """

    def meanwhile(self, function: Callable[[], Any]) -> Callable[[], Any]:
        """Start work for the host, if the host would idle during a search. Call for its result."""
        return function

    def draws(self, rng: RandomState, high: int, n: int) -> Callable[[], tuple[Array, Array]]:
        """Start `rng.randint(0, high, n)` and then `rng.random_sample(n)`, as `meanwhile` would."""
        return lambda: (draws.integers(rng, high, n), draws.fractions(rng, n))

    def check_answer_fits(self, n_queries: int, list_length: int) -> None:  # noqa: B027
        """Refuse a search whose answer is too large for this process, though each tile
        would fit.
        """

    def finds_nearby_quickly(self, matrix: Matrix, n_references: int) -> bool:
        """Whether a search for nearby rows costs little beside one among so many references."""
        return False

    @abstractmethod
    def search(self, request: Request) -> None:
        """Answer a request whose lists hold nothing yet, but perhaps a bound."""

    @abstractmethod
    def cluster_step(
        self, matrix: Matrix, centres: Array, weights: Array | None, labels: Array | None = None
    ) -> ClusterStep:
        """Assign rows by weighted distance, or take `labels` if `weights` is None, and sum."""

    @abstractmethod
    def squared_distances(
        self, matrix: Matrix, first: Array, second: Array, metric: Metric
    ) -> Array:
        """The exact table between two small sets of a matrix's rows."""

    @abstractmethod
    def running_sum(self, values: Array, total: Array) -> Array:
        """Add the rows to `total` one after another, which rounds alike on every back end."""

    @abstractmethod
    def model(self, job: str, *, sparse: bool = False, **parameters: Any) -> Any:
        """The default "kmeans", "minibatch_kmeans", "svm" or "forest", for dense or sparse X."""
