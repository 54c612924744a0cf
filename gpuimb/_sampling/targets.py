"""What a sampler sees when y is not one class a row."""

import numpy as np

from gpuimb._core.arrays import Array
from gpuimb._inputs.features import Features
from gpuimb._inputs.held import Target
from gpuimb._inputs.label_sets import LabelSets, label_name
from gpuimb._inputs.quantities import Quantities
from gpuimb._sampling.data import Data
from gpuimb.backend.base import Backend


class LabelSetData(Data):
    """A label is known by its column number, and a row may be among the rows of several."""

    def __init__(self, backend: Backend, y: LabelSets, features: Features | None) -> None:
        super().__init__(backend, np.zeros(len(y.container), np.int32), y.classes, features)
        self.sizes, self.flags, self._by_label = y.counts(), y.flags, y.flags.tocsc()

    def host_rows_of(self, code: int) -> Array:
        start, stop = self._by_label.indptr[code : code + 2]
        return self._by_label.indices[start:stop].astype(np.int64)

    def rows_of(self, code: int) -> Array:
        return self.backend.asarray(self.host_rows_of(code))

    def rows_outside(self, code: int) -> Array:
        return self.backend.asarray(np.delete(np.arange(len(self)), self.host_rows_of(code)))

    def name(self, code: int) -> str:
        return label_name(self.classes[code])


class QuantityData(Data):
    """Each run of rare or of common values is a class."""

    def __init__(self, backend: Backend, y: Quantities, features: Features | None) -> None:
        super().__init__(backend, y.codes, y.classes, features)
        self._y = y

    def host_targets_of(self, code: int) -> Array:
        return self._y.values[self._y.codes == code]

    def name(self, code: int) -> str:
        run = self.classes[code]
        return (
            f"the {'rare' if run.is_rare else 'common'} run of y from {run.low:g} to {run.high:g}"
        )


def data_of(backend: Backend, y: Target, features: Features | None) -> Data:
    if isinstance(y, LabelSets):
        return LabelSetData(backend, y, features)
    if isinstance(y, Quantities):
        return QuantityData(backend, y, features)
    return Data(backend, y.codes, y.classes, features)
