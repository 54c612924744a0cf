"""What parameters may be. Where no library's type covers them all, the name says what is meant."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

Label: TypeAlias = Any  # one value of y, of any type that sorts
Table: TypeAlias = Any  # rows in any container that docs/data.md lists
PerRow: TypeAlias = Any  # a value or a row of flags for each row, in any container
Estimator: TypeAlias = Any  # of any library that follows scikit-learn, which has no types
SparseMatrix: TypeAlias = Any  # SciPy's or CuPy's, which have none either

Seed: TypeAlias = int | np.random.RandomState | None
Sizes: TypeAlias = Mapping[Label, int]
Strategy: TypeAlias = str | float | Sizes | list[Any] | Callable[[Any], Sizes]


class NeighbourFinder(Protocol):
    """Such as scikit-learn's NearestNeighbors."""

    n_neighbors: int

    def kneighbors(self, *arguments: Any, **options: Any) -> Any: ...


NeighbourChoice: TypeAlias = int | NeighbourFinder
