"""A Hugging Face Dataset, as the Arrow table that it is."""

from typing import Any
from uuid import uuid4

import datasets

from gpuimb.containers.base import ColumnKind, Levels, levels_of_numbers
from gpuimb.containers.in_memory.polars_arrow import FrameContainer


class DatasetContainer(FrameContainer):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset.with_format("arrow")[:])
        self._dataset = dataset
        self.restored_by(self._as_dataset)

    def _is_class_label(self, column: int) -> bool:
        return isinstance(self._dataset.features[self.columns[column].name], datasets.ClassLabel)

    def _kind(self, column: int) -> ColumnKind:
        return "categorical" if self._is_class_label(column) else super()._kind(column)

    def levels(self, column: int) -> Levels:
        if self._is_class_label(column):
            return levels_of_numbers(self.columns[column].to_numpy())
        return super().levels(column)

    def _as_dataset(self, table: Any) -> Any:
        old, shown = self._dataset, dict(self._dataset.format)
        # A fingerprint that is left out is computed, by a pass over all the rows.
        fingerprint = uuid4().hex
        new = datasets.Dataset(table, old.info, old.split, fingerprint=fingerprint)
        return new.with_format(**shown.pop("format_kwargs"), **shown)
