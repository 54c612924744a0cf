"""Training rows that stay in a Dask collection or a LazyFrame until a member draws them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, on_device, to_host
from gpuimb._core.types import Table
from gpuimb._interop.placement import place_of, rows_of
from gpuimb.backend.cpu import CpuBackend

Drawn = tuple[Any, Array]  # an unfitted member, and its rows


def _answers_of(read: Callable[[Any], Any], answer: Callable[[Any], Any], part: Any) -> Array:
    with on_device(place_of(part)):
        return to_host(answer(read(part)))


class Fetched:
    """Some rows in this process, known by their numbers among all the rows."""

    def __init__(self, numbers: Array, X: Table) -> None:
        self.numbers, self.X = numbers, X

    def take(self, rows: Array) -> Any:
        return rows_of(self.X, np.searchsorted(self.numbers, rows))


class StreamedRows:
    """The rows of a lazy table, fetched on demand.

    `read` checks some, and converts them for learners.
    """

    def __init__(self, container: Any, read: Callable[[Any], Any]) -> None:
        self.container, self.read, self.shape = container, read, container.shape

    def fetched(self, rows: Array) -> Fetched:
        numbers = np.unique(rows)
        return Fetched(numbers, self.read(self.container.fetch(numbers)))

    def take(self, rows: Array) -> Any:
        return self.fetched(rows).take(rows)

    def answers(self, answer: Callable[[Any], Array]) -> Array:
        """One value for each row, worked out where the row is."""
        return np.concatenate(self.container.over_parts(partial(_answers_of, self.read, answer)))

    def in_groups(self, members: Iterable[Drawn]) -> Iterator[tuple[list[Drawn], Fetched]]:
        """Group members so that one fetch, which reads every partition, serves as many as memory
        allows.
        """
        most = CpuBackend().working_memory / 4 / self.container.bytes_per_row
        group, wanted = [], np.zeros(len(self.container), bool)
        for member in members:
            group.append(member)
            wanted[member[1]] = True
            if np.count_nonzero(wanted) >= most:
                yield group, self.fetched(np.flatnonzero(wanted))
                group, wanted[:] = [], False
        if group:
            yield group, self.fetched(np.flatnonzero(wanted))
