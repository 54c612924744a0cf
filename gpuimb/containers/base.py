"""What every container adapter offers."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gpuimb._core.arrays import Array, Device, move, namespace, to_host
from gpuimb._core.recipe import Layout, Recipe, Take
from gpuimb._core.types import PerRow
from gpuimb.backend.matrix import Columns, Matrix

ColumnKind: TypeAlias = Literal[
    "number", "boolean", "vector", "text", "categorical", "time", "other"
]
NUMBER_KINDS = "number", "boolean", "vector"

_COUNTABLE_RANGE = 2**16
Item = TypeVar("Item")


class Repeated(Sequence[Item]):
    """One value for every column, at no cost for each: a sparse matrix can have millions."""

    def __init__(self, value: Item, n: int) -> None:
        self.value, self.n = value, n

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, position: Any) -> Any:
        range(self.n)[position]  # which raises IndexError past the end
        return self.value


def distinct(values: Sequence[Item]) -> set[Item]:
    return {values.value} if isinstance(values, Repeated) and values else set(values)


class Levels(NamedTuple):
    """A column as codes, on its own device, into its sorted distinct values, on the host."""

    codes: Array  # -1 where the value is missing
    values: Array


class Coded(NamedTuple):
    """Categorical columns as codes. A missing value's code follows its column's last level's."""

    matrix: Matrix
    levels: list[Array]
    n_missing: list[int]

    @staticmethod
    def dtype_for(levels: list[Array], wanted: Any) -> Any:
        return wanted if max(map(len, levels)) < 2**24 - 1 else np.float64


def levels_of_numbers(column: Array) -> Levels:
    xp = namespace(column)
    column = xp.ascontiguousarray(column)  # CuPy scans a strided array in one block of threads
    present = ~xp.isnan(column) if column.dtype.kind in "fMm" else None
    if present is not None and not bool(present.all()):
        inner = levels_of_numbers(column[present])
        codes = xp.full(len(column), -1, np.int32)
        codes[present] = inner.codes
        return Levels(codes, inner.values)
    if column.dtype.kind in "biuf" and len(column):
        low, high = float(column.min()), float(column.max())
        if -(2**53) < low <= high < min(low + _COUNTABLE_RANGE, 2**53):  # counting beats sorting
            offsets = column.astype(np.int64, copy=False)
            if present is None or bool((offsets == column).all()):
                offsets = offsets - int(low) if low else offsets
                used = xp.bincount(offsets) > 0
                values = (np.flatnonzero(to_host(used)) + int(low)).astype(column.dtype)
                return Levels((xp.cumsum(used) - 1).astype(np.int32)[offsets], values)
    values = xp.unique(column)
    return Levels(xp.searchsorted(values, column).astype(np.int32), to_host(values))


def sorted_levels(codes: Array, values: Array) -> Levels:
    """Levels with sorted values, from codes into unsorted `values`."""
    try:
        order = np.argsort(values, kind="stable")
    except TypeError:  # text beside numbers
        order = np.array(sorted(range(len(values)), key=lambda i: repr(values[i])))
    rank = np.full(len(values) + 1, -1, np.int32)  # the last entry is for the code -1
    rank[order] = np.arange(len(values))
    return Levels(namespace(codes).asarray(rank)[codes], values[order])


class Container(ABC):
    shape: tuple[int, ...]
    device: Device = None
    names: list[Any] | None = None
    index: Any = None  # the row labels of a pandas or cuDF object
    index_marks: Any = None  # their checksums, where the labels stay on a cluster
    is_streamed = False  # whether the rows may be too many for this process
    is_distributed = False
    is_sparse = False
    _restore: Callable[[Any], Any] = staticmethod(lambda built: built)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        """The number of columns, once rows of any shape are flattened."""
        return math.prod(self.shape[1:])

    def restored_by(self, restore: Callable[[Any], Any]) -> Self:
        """Pass what is built through `restore`, back to the type that the caller gave."""
        inner = self._restore
        self._restore = lambda built: restore(inner(built))
        return self

    def column_title(self, column: int) -> str:
        return f"column {column if self.names is None else self.names[column]!r}"

    def widths(self, columns: Sequence[int]) -> list[int]:
        """How many numbers each of these columns holds: one, or a vector's length."""
        return [1] * len(columns)

    def title_of_number(self, columns: Sequence[int], slot: int) -> str:
        """What to call the column that holds one of these columns' numbers.

        A vector holds several.
        """
        return self.column_title(int(np.repeat(columns, self.widths(columns))[slot]))

    @property
    @abstractmethod
    def bytes_per_row(self) -> float: ...

    @abstractmethod
    def kinds(self) -> Sequence[ColumnKind]: ...

    @abstractmethod
    def dtypes(self, columns: Sequence[int]) -> Sequence[np.dtype[Any]]:
        """How each number of these columns is stored."""

    @abstractmethod
    def matrix(self, columns: Sequence[int] | None = None) -> Matrix:
        """A view of numeric columns, in which a missing value is NaN."""

    @abstractmethod
    def levels(self, column: int) -> Levels: ...

    def coded(self, columns: Sequence[int], dtype: DTypeLike) -> Coded:
        codes, levels = zip(*map(self.levels, columns), strict=True)
        n_missing = [int((column < 0).sum()) for column in codes]
        filled = [
            namespace(column).where(column < 0, len(values), column) if n else column
            for column, values, n in zip(codes, levels, n_missing, strict=True)
        ]
        return Coded(Columns(filled, Coded.dtype_for(list(levels), dtype)), list(levels), n_missing)

    def hashed(self, columns: Sequence[int]) -> Matrix:
        """Categories as codes under 2**23 that depend on the value alone. Few share one."""
        coded = []
        for codes, values in map(self.levels, columns):
            hashes = [zlib.crc32(str(value).encode()) % 2**23 for value in values.tolist()]
            coded.append(move(np.array([*hashes, 0]), self.device)[codes])
        return Columns(coded, np.float32)

    def prepare_output(self, n_rows: int, meanwhile: Callable[[Any], Any]) -> None:  # noqa: B027
        """Say that the next output will be these rows and then new ones, about so many in all.

        `meanwhile(function)` starts work in the background, and gives what waits for its result.
        """

    def first_labels(self, y: PerRow) -> Any:
        """The y to read. A lazy one is read here, so that later reads can be compared with it."""
        return y

    def settle(self) -> None:  # noqa: B027
        """Record enough of lazy rows now that any change before the output is built will show."""

    def hold(self, rows: Array) -> None:  # noqa: B027
        """These ascending rows will be read often, so keep them at hand if they are streamed."""

    def localised(self, recipe: Recipe) -> tuple["Container", Recipe]:
        """The rows that a recipe reads, in this process, and the recipe in terms of those."""
        return self, recipe

    @abstractmethod
    def plain(self) -> Any:
        """The data as one array or sparse matrix, for a user's own code."""

    def unconverted(self) -> Any:
        """As `plain`, but a frame of integers stays integers."""
        return self.plain()

    @abstractmethod
    def _from_plain(self, values: Any) -> Any: ...

    @abstractmethod
    def _from_flags(self, flags: Any) -> Any: ...

    @abstractmethod
    def _build(self, recipe: Recipe, layout: Layout) -> Any: ...

    def with_index(self, built: Any, index: Any) -> Any:
        """Give a new object of this container's type its index, in place."""
        return built

    def from_plain(self, values: Any) -> Any:
        """A user's own array, in this container's type."""
        return self._restore(self._from_plain(values))

    def build(self, recipe: Recipe, layout: Layout, index: Any = None) -> Any:
        """Build a recipe's rows in this container's type.

        A frame gets `index`, or one from zero.
        """
        return self._restore(self.with_index(self._build(recipe.on(self.device), layout), index))

    def take(self, rows: Array, index: Any = None) -> Any:
        return self.build(Recipe([Take(move(rows, self.device))], self.device), Layout(), index)

    def from_flags(self, flags: Any, index: Any = None) -> Any:
        """A CSR matrix of ones on this device, as rows of 0 and 1 in this container's type."""
        return self._restore(self.with_index(self._from_flags(flags), index))

    def portable(self, built: Any) -> Any:
        """Something that this container built, in a form that unpickles with no GPU."""
        return built

    def check_sources_fit(self, n_rows: int) -> None:  # noqa: B027
        """Refuse to make new rows from this many, where they would have to be sent elsewhere."""

    def check_pairs_with(self, y_index: Any) -> None:  # noqa: B027
        """Refuse a y whose index shows that its rows are in another order."""

    def can_keep_index(self, y_index: Any) -> bool:
        return True

    def y_spreader(self, n_rows: int, keeps_index: bool) -> Callable[[Any], Any] | None:
        """For a distributed container, a function that cuts the output's y as its rows are cut."""
        return None
