"""A polars LazyFrame, by elementwise functions, which its streaming engine runs in parallel."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.sieve import Sieve


def _on_columns(function: Callable[[Any], Any], names: list[Hashable], packed: Any) -> Any:
    """Names go by position, since a scan may pass its statistics in the columns' place."""
    batch = packed.struct.unnest()
    batch.columns = names
    return function(batch)


def _stays(sieve: Sieve, batch: Any) -> Any:
    stays = np.zeros(len(batch), bool)
    stays[sieve.kept(batch)[0]] = True
    return pl.Series(stays)


def _weights(sieve: Sieve, batch: Any) -> Any:
    return pl.Series(sieve.kept(batch)[1], nan_to_null=True)


class PolarsLazy(Engine):
    def _numbers(self, *more: Hashable) -> dict[Hashable, str]:
        """A stand-in for each name, since polars can take a name for a pattern."""
        return {name: f"_{i}" for i, name in enumerate(dict.fromkeys([*self.names(), *more]))}

    def _mapped(
        self, names: list[Hashable], function: Callable[[Any], Any], dtype: DTypeLike
    ) -> Any:
        """A function of these columns, as an expression on their stand-ins."""
        packed = pl.struct(*map(self._numbers().get, names))
        return packed.map_batches(partial(_on_columns, function, names), dtype, is_elementwise=True)

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        idle: list[S] = [blank()]  # a thread takes one out while it adds to it

        def add(batch: Any) -> Any:
            try:
                own = idle.pop()
            except IndexError:
                own = blank()
            idle.append(own.add(batch))
            return pl.Series(np.zeros(len(batch)))

        numbered = self.table.rename(self._numbers())
        numbered.select(self._mapped(names, add, pl.Float64).sum()).collect(engine="streaming")
        return reduce(lambda first, second: first.merge(second), idle)

    def thinned(self, sieve: Sieve) -> Any:
        """The filter stands alone, so that a scan can apply it before it reads other columns."""
        read, numbers = sieve.reads(self.names()), self._numbers(sieve.roles.weight)
        stays = self._mapped(read, partial(_stays, sieve), pl.Boolean)
        kept = self.table.rename(self._numbers()).filter(stays)
        weights = self._mapped(read, partial(_weights, sieve), pl.Float64)
        kept = kept.with_columns(weights.alias(numbers[sieve.roles.weight]))
        return kept.rename({number: name for name, number in numbers.items()})


ENGINE = PolarsLazy
