"""What an engine offers."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, Self, TypeVar

from gpuimb._inputs.pairing import column_names
from gpuimb._thinning.sieve import Sieve


class Summary(Protocol):
    def add(self, table: Any) -> Self: ...
    def merge(self, other: Self) -> Self: ...


S = TypeVar("S", bound=Summary)


class Engine:
    ignores_case = False  # in the names of columns

    def __init__(self, table: Any) -> None:
        self.table = table

    def names(self) -> list[Hashable]:
        return column_names(self.table) or []

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        """One pass over these columns, in which every batch is added to some `blank()`."""
        raise NotImplementedError

    def thinned(self, sieve: Sieve) -> Any:
        raise NotImplementedError


class InMemory(Engine):
    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        return blank().add(self.table)

    def thinned(self, sieve: Sieve) -> Any:
        return sieve.thinned(self.table)
