"""A polars LazyFrame, by elementwise functions, which its streaming engine runs in parallel."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.rule import Rule


def _stays(rule: Rule, packed: Any) -> Any:
    stays = np.zeros(len(packed), bool)
    stays[rule.kept(packed.struct.unnest())[0]] = True
    return pl.Series(stays)


def _weights(rule: Rule, packed: Any) -> Any:
    return pl.Series(rule.kept(packed.struct.unnest())[1], nan_to_null=True)


class PolarsLazy(Engine):
    def _mapped(self, names: list[Hashable], function: Callable[[Any], Any], dtype: Any) -> Any:
        """Columns go by position, since polars takes some names for patterns."""
        columns = pl.nth(*map(self.names().index, names))
        return pl.struct(columns).map_batches(function, dtype, is_elementwise=True)

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        idle: list[S] = [blank()]  # a thread takes one out while it adds to it

        def add(packed: Any) -> Any:
            try:
                own = idle.pop()
            except IndexError:
                own = blank()
            idle.append(own.add(packed.struct.unnest()))
            return pl.Series(np.zeros(len(packed)))

        self.table.select(self._mapped(names, add, pl.Float64).sum()).collect(engine="streaming")
        return reduce(lambda first, second: first.merge(second), idle)

    def thinned(self, rule: Rule) -> Any:
        """The filter stands alone, so that a scan can apply it before it reads other columns."""
        read = rule.reads(self.names())
        kept = self.table.filter(self._mapped(read, partial(_stays, rule), pl.Boolean))
        weights = self._mapped(read, partial(_weights, rule), pl.Float64)
        return kept.with_columns(weights.alias(rule.roles.weight))


ENGINE = PolarsLazy
