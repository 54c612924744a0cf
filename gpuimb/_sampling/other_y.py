"""What a sampler sees when y is not one class a row."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, joined, move_sparse, tally, to_host
from gpuimb._core.recipe import Recipe
from gpuimb._core.text import label_name
from gpuimb._inputs.features import Features
from gpuimb._sampling.data import Data
from gpuimb._y.base import ReadY
from gpuimb._y.label_sets import LabelSets, flags_of
from gpuimb._y.quantities import Quantities
from gpuimb.backend.base import Backend


class LabelSetData(Data):
    """What `choose` sees when y is a label matrix.

    A label's code is its column number, and a row may be among the rows of several.
    """

    def __init__(self, backend: Backend, y: LabelSets, features: Features | None) -> None:
        super().__init__(backend, backend.xp.zeros(len(y.container), np.int32), y.classes, features)
        self.sizes, self._flags = y.counts(), y.flags
        self._starts = np.cumsum([0, *self.sizes]).tolist()

    @cached_property
    def host_flags(self) -> Any:
        """y as a SciPy CSR matrix of ones."""
        return move_sparse(self._flags, None)

    @cached_property
    def _by_label(self) -> Array:
        return move_sparse(self._flags, self._backend.device).tocsc().indices

    def sizes_after(self, recipe: Recipe) -> list[int]:
        """How many rows of a recipe's output bear each label."""
        flags = move_sparse(self._flags, self._backend.device)
        borne = joined(
            [flags_of(block, flags).indices for block, _ in recipe.pieces()] or [flags.indices[:0]]
        )
        return [int(size) for size in to_host(tally(borne, len(self.sizes)))]

    def rows_of(self, code: int) -> Array:
        return self._by_label[self._starts[code] : self._starts[code + 1]].astype(np.int64)

    def rows_outside(self, code: int) -> Array:
        return self.xp.flatnonzero(~self.is_any_of([code]))

    def is_any_of(self, codes: Iterable[int]) -> Array:
        """For each row, whether it bears any of these labels."""
        is_borne = self.xp.zeros(len(self), bool)
        for code in codes:
            is_borne[self.rows_of(code)] = True
        return is_borne

    def name(self, code: int) -> str:
        return label_name(self.classes[code])


class QuantityData(Data):
    """What `choose` sees when y is a quantity. Each run of rare or of common values is a class."""

    def __init__(self, backend: Backend, y: Quantities, features: Features | None) -> None:
        super().__init__(backend, y.codes, y.classes, features)
        self._y = y

    @property
    def host_y(self) -> Array:
        """Every row's number, on the host."""
        return self._y.values

    def host_targets_of(self, code: int) -> Array:
        """The values of y in one run's rows, on the host."""
        return self._y.values[self._y.codes == code]

    def name(self, code: int) -> str:
        run = self.classes[code]
        return (
            f"the {'rare' if run.is_rare else 'common'} run of y from {run.low:g} to {run.high:g}"
        )


def data_of(backend: Backend, y: ReadY, features: Features | None) -> Data:
    if isinstance(y, LabelSets):
        return LabelSetData(backend, y, features)
    if isinstance(y, Quantities):
        return QuantityData(backend, y, features)
    return Data(backend, y.codes, y.classes, features)
