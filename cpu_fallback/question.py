"""What a search is asked and what it has found so far. Both back ends speak these terms."""

from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias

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
        """The converse."""
        if self.is_euclidean:
            return distance
        return (distance * (1 - 1e-9) - self.n_codes * self.penalty) / self.group


class Question(NamedTuple):
    """`k` is the list length, or where a count stops. A search may ignore all but the first
    `copies` of a set of identical reference rows. With `by_class`, tags are classes and not row
    numbers, and only rows of one class count as identical."""

    kind: Kind
    k: int
    copies: int
    metric: Metric
    by_class: bool = False


class Tile(NamedTuple):
    """The rows `values[rows]`, known to the caller as `ids`. Reference ids ascend.

    A query never finds a reference row with its own tag.
    """

    values: Any  # an array, or for sparse rows a CSR matrix
    rows: Array
    ids: Array
    tags: Array

    def at(self, which: Any) -> "Tile":
        ids = self.ids[which]
        tags = ids if self.tags is self.ids else self.tags[which]
        return Tile(self.values, self.rows[which], ids, tags)


class Found(NamedTuple):
    """Per query, a sorted list of (key, id). A key is a squared distance, negated for FARTHEST.

    A reference row matters when its (key, id) sorts before the list's last entry. It then joins
    the list, or for COUNT, where the list is only the radius, adds one to `counts`.
    """

    keys: Array
    ids: Array
    counts: Array

    def part(self, which: Any) -> "Found":
        return Found(self.keys[which], self.ids[which], self.counts[which])

    def put(self, which: Any, other: "Found") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[which] = theirs


class Advance(Protocol):
    def __call__(self, n_queries: float, /) -> None:
        """Report that this many more queries have met all of a tile's reference rows."""


class Index(Protocol):
    question: Question
    is_reusable: bool  # whether it is worth keeping, for `question` to be swapped for a like one

    def scan(self, queries: Tile, found: Found, advance: Advance) -> None:
        """Update `found` in place with this index's reference rows."""
