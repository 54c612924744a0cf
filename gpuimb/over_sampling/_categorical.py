"""What SMOTENC and SMOTEN share: the encoder that imbalanced-learn exposes."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from gpuimb._core import rules
from gpuimb._core.arrays import Array
from gpuimb._core.tags import TagsOfSampler
from gpuimb.over_sampling._smote import SMOTE


class CategoricalSMOTE(SMOTE):
    """The base of SMOTENC and SMOTEN. They work on codes, and fit an encoder only if it is read."""

    _rules: ClassVar = {
        "categorical_encoder": rules.having("fit_transform", "inverse_transform") | rules.NONE
    }
    categorical_encoder: Any
    _levels: list[Array]

    def _default_encoder(self) -> Any:
        raise NotImplementedError

    def _note_levels(self, levels: list[tuple[str, Array]]) -> None:
        self._levels = [values for _, values in levels]
        self._encoder: Any = None

    @property
    def categorical_encoder_(self) -> Any:
        """An encoder fitted on the categories."""
        if self._encoder is None:
            height = max(map(len, self._levels))
            table = np.stack([np.resize(v.astype(object), height) for v in self._levels], axis=1)
            if all(values.dtype.kind in "biuf" for values in self._levels):
                table = table.astype(np.result_type(*self._levels))
            given = self.categorical_encoder
            self._encoder = (self._default_encoder() if given is None else clone(given)).fit(table)
        return self._encoder

    def __sklearn_tags__(self) -> TagsOfSampler:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
