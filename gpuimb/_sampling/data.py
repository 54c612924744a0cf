"""All that a sampler sees of its input: label codes, and questions about rows."""

from collections.abc import Callable, Container, Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import RandomState

from gpuimb._core.arrays import Array, joined, stable_argsort, tally, to_host
from gpuimb._core.recipe import Block, Recipe, Take
from gpuimb._core.text import plain_label
from gpuimb._inputs.cosine import unit_rows
from gpuimb._inputs.features import Features
from gpuimb._inputs.memory import check_plan_fits
from gpuimb._inputs.value_difference import value_difference_features
from gpuimb._sampling.inner_models import Models
from gpuimb._sampling.values import FeatureValues
from gpuimb.backend.base import Backend
from gpuimb.backend.matrix import Dense, Sparse
from gpuimb.backend.search import Search

_FEW_CLASSES = 16  # a pass for each class is cheaper than one sort


class Data:
    """All that `choose` sees of X and y. A class is known by its code: its place in `classes`.

    Attributes
    ----------
    xp : module
        NumPy, or CuPy on a GPU. Make arrays with it.
    codes : array
        Each row's class code.
    classes : ndarray
        The sorted labels.
    sizes : list of int
        Each class's number of rows.
    explained : set of int
        Add the code of a class whose missed target you have warned of, to spare a second warning.
    """

    _metric = "euclidean"
    _overall_sizes: list[int] | None = None  # in all the groups, if these rows are one

    def __init__(
        self, backend: Backend, codes: Array, classes: Array, features: Features | None
    ) -> None:
        self._backend, self.xp = backend, backend.xp
        self.codes, self.classes, self._known = backend.asarray(codes), classes, features
        self.sizes: list[int] = to_host(tally(self.codes, len(classes))).tolist()
        self.explained: set[int] = set()
        self._searches: dict[str, Search] = {}

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def _features(self) -> Features:
        assert self._known is not None, "this sampler's tags say that it reads nothing of X"
        return self._known

    def _measured_by(self, metric: str) -> Self:
        if metric == self._metric:
            return self
        data = copy(self)
        data._metric = metric
        return data

    def _with(self, codes: Array, features: Features | None) -> "Data":
        data = Data(self._backend, codes, self.classes, features)
        data._metric, data._overall_sizes = self._metric, self._overall_sizes
        return data

    @property
    def search(self) -> Search:
        """Finds neighbours, by the sampler's `metric`."""
        return self.search_by(self._metric)

    def search_by(self, metric: str) -> Search:
        """Finds neighbours by "euclidean" or "cosine" distance, whatever the sampler's `metric`."""
        if metric not in ("euclidean", "cosine"):
            raise ValueError(f"The search has no metric {metric!r}. Use 'euclidean' or 'cosine'.")
        if metric not in self._searches:
            features = self._directions() if metric == "cosine" else self._features
            self._searches[metric] = Search(self._backend, features.searched(), features.metric)
        return self._searches[metric]

    def _directions(self) -> Features:
        matrix = self._features.searched()
        if self._features.metric.n_codes:
            if matrix.is_distributed:
                raise NotImplementedError(
                    "Cosine distance needs a table's categories one-hot in one process, and X is a "
                    "Dask collection. Use metric='euclidean', or call X.compute() first."
                )
            matrix = Sparse(self._features.one_hot(matrix.gather(slice(0, len(matrix)))))
        return Features(self._backend.resident(unit_rows(matrix)), ())

    @property
    def features(self) -> FeatureValues:
        """Reads X's values."""
        return FeatureValues(self._backend, self._features)

    @property
    def models(self) -> Models:
        """Fits models on the rows, and asks them about rows."""
        return Models(self._backend, self._features, self.codes, self.classes)

    @cached_property
    def rows(self) -> Array:
        """Every row number, from 0."""
        return self.xp.arange(len(self), dtype=np.int64)

    @property
    def present(self) -> list[int]:
        """The codes of the classes that have rows."""
        return [code for code, size in enumerate(self.sizes) if size]

    @cached_property
    def minority(self) -> int:
        """The smallest class. Of several, the one met first, as in imbalanced-learn."""
        sizes = self._overall_sizes or self.sizes
        least = min(sizes[code] for code in self.present)
        tied = [code for code in self.present if sizes[code] == least]
        return tied[0] if len(tied) == 1 else min(tied, key=lambda c: int(self.rows_of(c)[0]))

    def rows_of(self, code: int) -> Array:
        """The row numbers of one class, ascending."""
        if len(self.sizes) <= _FEW_CLASSES:
            return self.xp.flatnonzero(self.codes == code)
        order, starts = self._by_class
        return order[starts[code] : starts[code + 1]].copy()

    @cached_property
    def _by_class(self) -> tuple[Array, list[int]]:
        return stable_argsort(self.codes), np.cumsum([0, *self.sizes]).tolist()

    def rows_outside(self, code: int) -> Array:
        """The row numbers of all the other classes, ascending."""
        return self.xp.flatnonzero(self.codes != code)

    def is_any_of(self, codes: Iterable[int]) -> Array:
        """For each row, whether its class is one of these."""
        return self.xp.asarray(np.isin(np.arange(len(self.classes)), list(codes)))[self.codes]

    def name(self, code: int) -> str:
        """What to call a class in a message."""
        return f"class {plain_label(self.classes[code])!r}"

    def meanwhile(self, draw: Callable[[], Any]) -> Callable[[], Any]:
        """Let the host call `draw` while a GPU searches. Call what this returns for the result."""
        return self._backend.meanwhile(draw)

    def draws(self, rng: RandomState, high: int, n: int) -> Callable[[], tuple[Array, Array]]:
        """Start on `rng.randint(0, high, n)` and then `rng.random_sample(n)`, as `meanwhile` does.

        The result is two of `xp`'s arrays. Leave `rng` alone until you have asked for it.
        """
        return self._backend.draws(rng, high, n)

    def check_room(self, n_new: int) -> None:
        """Raise a MemoryError if a Plan of so many new rows cannot fit."""
        check_plan_fits(n_new, self._backend.device)

    def recipe(self, *blocks: Block, weights: Array | None = None) -> Recipe:
        """What `choose` returns: these blocks' rows, end to end, and perhaps a weight for each."""
        return Recipe(blocks, self._backend.device, weights=weights)

    def keeping(self, targets: Container[int], choose: Callable[[int, Array], Array]) -> Recipe:
        """A recipe by class: `choose(code, rows)` for a targeted one, and all of the others."""
        parts = [
            choose(code, self.rows_of(code)) if code in targets else self.rows_of(code)
            for code in self.present
        ]
        return self.recipe(Take(joined(parts)))

    def without(self, dropped: Array) -> Recipe:
        """A recipe of the rows outside a mask, in input order."""
        return self.recipe(Take(self.xp.flatnonzero(~dropped)))

    def resampled(self, recipe: Recipe) -> "Data":
        """A recipe's output as the next step's data. `recipe.select(rows)` then keeps some."""
        features = None if self._known is None else self._known.resampled(recipe)
        return self._with(recipe.lookup(self.codes), features)

    def _gathered(self, rows: Array) -> "Data":
        """Some rows, read now if each later look would be a pass over a file or a cluster."""
        data = self.resampled(self.recipe(Take(rows)))
        if self._known is None or not self._known.stored.reads_again:
            return data
        values = Dense(self._backend.fetch(self._known.stored, rows))
        return data._with(data.codes, self._known._replace(stored=values, hold=None))

    def weighted(self, factors: Array | None = None, penalty: float | None = None) -> "Data":
        """The same rows, with a factor on each number's squared difference, or a `penalty` for each
        mismatch.
        """
        features = self._features if factors is None else self._features.weighted(factors)
        if penalty is not None:
            features = features._replace(metric=features.metric._replace(penalty=penalty))
        return self._with(self.codes, features)

    def by_value_difference(self) -> "Data":
        """The same rows of categories, measured so that two are near if they go with the same
        classes.
        """
        features = value_difference_features(self._features, self.codes, len(self.classes))
        return self._with(self.codes, features)
