"""One record, `Request`, describes a search all the way from a sampler to a kernel."""

from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The same records hold CuPy's arrays on a GPU, and those have NumPy's interface.
Array: TypeAlias = NDArray[Any]

NO_ROW = 2**63 - 1  # sorts after every real row, so an empty slot loses every tie


class Kind(IntEnum):
    NEAREST = 0
    FARTHEST = 1
    COUNT = 2
    NEARBY = 3  # near rows, in order. An index may pass over nearer ones, if that is quicker


class Metric(NamedTuple):
    """Squared Euclidean distance, and the two variations that categorical data needs.

    The last `n_codes` columns are category codes, and each mismatch adds `penalty`. The others
    go in runs of `group` columns, whose absolute differences are summed before squaring. A run
    longer than one column must hold shares that sum to 1.
    """

    n_codes: int = 0
    penalty: float = 0.0
    group: int = 1

    @property
    def is_euclidean(self) -> bool:
        return self.n_codes == 0 and self.group == 1

    def at_most(self, squared: Array) -> Array:
        """The most that a distance can be, given its numeric columns' squared Euclidean one."""
        if self.is_euclidean:
            return squared
        return (squared * self.group + self.n_codes * self.penalty) * (1 + 1e-9)

    def at_least(self, distance: Array) -> Array:
        """The least that the numeric columns' squared Euclidean distance can be, given
        a distance.
        """
        if self.is_euclidean:
            return distance
        return (distance * (1 - 1e-9) - self.n_codes * self.penalty) / self.group


class Rows(NamedTuple):
    """The rows `source[positions]`, known to the caller as `ids`. References' ids ascend.

    A query never finds a reference with its own tag. A back end is given a Matrix as the source,
    and hands an index an array or a CSR matrix that holds some of its rows.
    """

    source: Any
    positions: Array
    ids: Array
    tags: Array

    @classmethod
    def of(cls, source: Any, rows: Array) -> "Rows":
        return cls(source, rows, rows, rows)

    def at(self, which: Any) -> "Rows":
        ids = self.ids[which]
        positions, tags = (ids if a is self.ids else a[which] for a in (self.positions, self.tags))
        return Rows(self.source, positions, ids, tags)


class Found(NamedTuple):
    """Per query, a sorted list of (key, id). A key is a squared distance, negated for FARTHEST.

    A reference row matters when its (key, id) sorts before the list's last entry. It then joins
    the list, or for COUNT, where the list is only the radius and stays as it is, adds to `counts`.
    """

    keys: Array
    ids: Array
    counts: Array

    @classmethod
    def blank(cls, n: int, k: int, xp: ModuleType, within: Array | None = None) -> "Found":
        """`within` is a squared radius for each query, beyond which nothing matters."""
        keys = xp.full((n, k), np.inf) if within is None else xp.repeat(within[:, None], k, axis=1)
        return cls(keys, xp.full((n, k), NO_ROW, np.int64), xp.zeros(n, np.int32))

    def part(self, which: Any) -> "Found":
        return Found(self.keys[which], self.ids[which], self.counts[which])


class Request(NamedTuple):
    """A search, with its answer so far. Whoever answers it updates `found` in place.

    `k` is the list length, or where a count stops. A search may ignore all but the first `copies`
    of a set of identical references, and 0 stands for k + 1. With `by_class`, tags are classes and
    not row numbers, and only rows of one class count as identical.
    """

    kind: Kind
    k: int
    metric: Metric
    queries: Rows
    references: Rows
    found: Found
    copies: int = 0
    by_class: bool = False

    @property
    def list_length(self) -> int:
        return 1 if self.kind == Kind.COUNT else self.k

    @property
    def n_copies(self) -> int:
        return self.copies or self.k + 1

    def for_queries(self, which: Any) -> "Request":
        """The request for some of the queries. A slice shares its answer, and others need `put`."""
        return self._replace(queries=self.queries.at(which), found=self.found.part(which))

    def put(self, which: Any, answer: Found) -> None:
        if self.kind == Kind.COUNT:
            self.found.counts[which] = answer.counts
        else:
            self.found.keys[which], self.found.ids[which] = answer.keys, answer.ids


class Advance(Protocol):
    def __call__(self, n_queries: float, /) -> None:
        """Report that this many more queries have met all of an index's references."""


class Index(Protocol):
    name: str
    is_reusable: bool  # whether it is worth keeping, for another search among the same rows

    def scan(self, request: Request, advance: Advance) -> None:
        """Answer the request from this index's own references."""
