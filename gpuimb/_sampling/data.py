"""All that a sampler sees of its input: label codes, and questions about rows."""

from collections.abc import Callable, Container, Iterable
from functools import cached_property

import numpy as np

from gpuimb._core.arrays import Array, joined, stable_argsort, tally, to_host
from gpuimb._core.recipe import Block, Recipe, Take
from gpuimb._inputs.cosine import unit_rows
from gpuimb._inputs.features import Features
from gpuimb._inputs.labels import plain_label
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Sparse
from gpuimb.backend.search import Search

_FEW_CLASSES = 16  # a pass for each class is cheaper than one sort


class Data:
    """A class is known by its code, which is its place among the sorted labels."""

    def __init__(
        self, backend: Backend, codes: Array, classes: Array, features: Features | None
    ) -> None:
        self.backend, self.xp = backend, backend.xp
        self.codes, self.classes, self._features = backend.asarray(codes), classes, features
        self.sizes: list[int] = to_host(tally(self.codes, len(classes))).tolist()
        self.explained: set[int] = set()  # classes whose shortfall has had its warning

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def features(self) -> Features:
        assert self._features is not None, "this sampler declared that it reads no features"
        return self._features

    @cached_property
    def search(self) -> Search:
        return Search(self.backend, self.features.searched(), self.features.metric)

    @cached_property
    def by_cosine(self) -> "Data":
        """The same rows, searched by the angles between them."""
        matrix = self.features.searched()
        if self.features.metric.n_codes:
            if matrix.is_distributed:
                raise NotImplementedError(
                    "Cosine distance needs a table's categories one-hot in one process, and X is a "
                    "Dask collection. Use metric='euclidean', or call X.compute() first."
                )
            matrix = Sparse(self.features.one_hot(matrix.gather(slice(0, len(matrix)))))
        directions = self.backend.resident(unit_rows(matrix))
        return self.with_features(Features(directions, ()))

    @cached_property
    def rows(self) -> Array:
        return self.xp.arange(len(self), dtype=np.int64)

    @property
    def present(self) -> list[int]:
        return [code for code, size in enumerate(self.sizes) if size]

    @cached_property
    def minority(self) -> int:
        """The smallest class. Of several, the one met first, as in imbalanced-learn."""
        least = min(self.sizes[code] for code in self.present)
        tied = [code for code in self.present if self.sizes[code] == least]
        return tied[0] if len(tied) == 1 else min(tied, key=lambda c: int(self.rows_of(c)[0]))

    def rows_of(self, code: int) -> Array:
        if len(self.sizes) <= _FEW_CLASSES:
            return self.xp.flatnonzero(self.codes == code)
        order, starts = self._by_class
        return order[starts[code] : starts[code + 1]].copy()

    @cached_property
    def _by_class(self) -> tuple[Array, list[int]]:
        return stable_argsort(self.codes), np.cumsum([0, *self.sizes]).tolist()

    def rows_among(self, codes: Iterable[int]) -> Array:
        return self.xp.flatnonzero(self.is_any_of(codes))

    def rows_outside(self, code: int) -> Array:
        return self.xp.flatnonzero(self.codes != code)

    def is_any_of(self, codes: Iterable[int]) -> Array:
        """Per row."""
        return self.backend.asarray(np.isin(np.arange(len(self.classes)), list(codes)))[self.codes]

    def name(self, code: int) -> str:
        return f"class {plain_label(self.classes[code])!r}"

    def host_labels(self) -> Array:
        return self.classes[to_host(self.codes)]

    def recipe(self, *blocks: Block) -> Recipe:
        return Recipe(blocks, self.backend.device)

    def keeping(self, targets: Container[int], choose: Callable[[int, Array], Array]) -> Recipe:
        """Class by class: `choose(code, rows)` for a targeted class, and all rows of the others."""
        parts = [
            choose(code, self.rows_of(code)) if code in targets else self.rows_of(code)
            for code in self.present
        ]
        return self.recipe(Take(joined(parts)))

    def without(self, dropped: Array) -> Recipe:
        """The rows outside a mask, in input order."""
        return self.recipe(Take(self.xp.flatnonzero(~dropped)))

    def with_features(self, features: Features) -> "Data":
        return Data(self.backend, self.codes, self.classes, features)

    def resampled(self, recipe: Recipe) -> "Data":
        """A recipe's output as the input of a further step. No row is built until it is read."""
        features = None if self._features is None else self._features.resampled(recipe)
        return Data(self.backend, recipe.lookup(self.codes), self.classes, features)
