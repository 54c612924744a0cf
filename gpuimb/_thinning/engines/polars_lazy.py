"""A polars LazyFrame, by elementwise functions, which its streaming engine runs in parallel."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.sieve import Sieve


def _stays(sieve: Sieve, packed: Any) -> Any:
    stays = np.zeros(len(packed), bool)
    stays[sieve.kept(packed.struct.unnest())[0]] = True
    return pl.Series(stays)


def _weights(sieve: Sieve, packed: Any) -> Any:
    return pl.Series(sieve.kept(packed.struct.unnest())[1], nan_to_null=True)


class PolarsLazy(Engine):
    def _mapped(
        self, names: list[Hashable], function: Callable[[Any], Any], dtype: DTypeLike
    ) -> Any:
        """A function of these columns as an expression.

        They go by position, as names can be patterns.
        """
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

    def thinned(self, sieve: Sieve) -> Any:
        """The filter stands alone, so that a scan can apply it before it reads other columns."""
        read = sieve.reads(self.names())
        kept = self.table.filter(self._mapped(read, partial(_stays, sieve), pl.Boolean))
        weights = self._mapped(read, partial(_weights, sieve), pl.Float64)
        return kept.with_columns(weights.alias(sieve.roles.weight))


ENGINE = PolarsLazy
