"""A Hugging Face Dataset or IterableDataset, in Arrow batches, so that no image is decoded."""

from collections.abc import Callable, Hashable
from typing import Any

import datasets

from gpuimb._thinning.batches import ROWS_AT_ONCE
from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.sieve import Sieve

_STREAMED_ROWS = 4096  # fewer, since a stream's rows may be whole files


class HuggingFace(Engine):
    def __init__(self, table: Any) -> None:
        super().__init__(table)
        self.is_stream, self.arrow = (
            isinstance(table, datasets.IterableDataset),
            table.with_format("arrow"),
        )
        self.size = _STREAMED_ROWS if self.is_stream else ROWS_AT_ONCE

    def names(self) -> list[Hashable]:
        """The columns' names, which a stream with no features shows only in its rows."""
        known = self.table.column_names
        return list(next(iter(self.table), ()) if known is None else known)

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        summary = blank()
        for batch in self.arrow.iter(self.size):
            summary.add(batch)
        return summary

    def thinned(self, sieve: Sieve) -> Any:
        table, weight = self.table, sieve.roles.weight
        features = table.features and datasets.Features(
            {**table.features, weight: datasets.Value("float64")}
        )
        new = self.arrow.map(sieve.thinned, batched=True, batch_size=self.size, features=features)
        if self.is_stream:
            return new.with_format(getattr(table._formatting, "format_type", None))
        if not len(table):  # for which `map` calls nothing
            new = datasets.Dataset.from_dict({name: [] for name in features}, features)
        shown = dict(table.format)
        columns = list(dict.fromkeys([*shown.pop("columns"), weight]))
        return new.with_format(columns=columns, **shown.pop("format_kwargs"), **shown)


ENGINE = HuggingFace
