"""A Dask frame, partition by partition, on its workers."""

from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any

import dask

from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.sieve import Sieve

_MERGED_AT_ONCE = 8


def _summary(blank: Callable[[], S], partition: Any) -> S:
    return blank().add(partition)


def _merged(blank: Callable[[], S], *summaries: S) -> S:
    """Merge summaries into a new one, since a task that is run again needs its inputs unchanged."""
    return reduce(lambda first, second: first.merge(second), summaries, blank())


class DaskFrame(Engine):
    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        shared = dask.delayed(blank, traverse=False)
        parts = [dask.delayed(_summary)(shared, part) for part in self.table[names].to_delayed()]
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [dask.delayed(_merged)(shared, *parts[i : i + _MERGED_AT_ONCE]) for i in starts]
        return parts[0].compute()

    def thinned(self, sieve: Sieve) -> Any:
        return self.table.map_partitions(sieve.thinned, meta=sieve.thinned(self.table._meta))


ENGINE = DaskFrame
