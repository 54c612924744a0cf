"""A Spark DataFrame, in Arrow batches on its executors, which need gpuimb installed."""

import pickle
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql.types import DoubleType, StructField, StructType

from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.engines.spark_sql import without_sure_losers
from gpuimb._thinning.sieve import Sieve

_MERGERS = 16  # tasks that share the partitions' summaries, before one merges theirs
_PICKLED = "summary binary"


def _as_row(summary: object) -> Any:
    return pa.record_batch([pa.array([pickle.dumps(summary)], pa.binary())], ["summary"])


def _summarised(
    blank: Callable[[], S], names: list[Hashable], batches: Iterator[Any]
) -> Iterator[Any]:
    summary = blank()
    for batch in batches:
        summary.add(batch.rename_columns(names))
    yield _as_row(summary)


def _merged(blank: Callable[[], S], batches: Iterator[Any]) -> Iterator[Any]:
    summary = blank()
    for cell in (cell for batch in batches for cell in batch[0]):
        summary.merge(pickle.loads(cell.as_py()))
    yield _as_row(summary)


def _numbered(n: int) -> list[str]:
    """Stand-ins for the columns' names, in which Spark would read dots and backticks."""
    return [f"c{i}" for i in range(n)]


def _thinned(sieve: Sieve, names: list[Hashable], batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        thin = sieve.thinned(batch.rename_columns(names))
        yield thin.rename_columns(_numbered(thin.num_columns))


class SparkFrame(Engine):
    ignores_case = True

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        own = self.names()
        needed = self.table.toDF(*_numbered(len(own))).select(*(f"c{own.index(n)}" for n in names))
        parts = needed.mapInArrow(partial(_summarised, blank, names), _PICKLED)
        for n_tasks in _MERGERS, 1:
            parts = parts.repartition(n_tasks).mapInArrow(partial(_merged, blank), _PICKLED)
        found = parts.collect()
        return pickle.loads(found[0][0]) if found else blank()

    def thinned(self, sieve: Sieve) -> Any:
        names = self.names()
        types = {field.name: (field.dataType, field.nullable) for field in self.table.schema}
        types[sieve.roles.weight] = DoubleType(), True
        pairs = zip(_numbered(len(types)), types.values(), strict=True)
        schema = StructType([StructField(name, *kind) for name, kind in pairs])
        numbered = without_sure_losers(self.table.toDF(*_numbered(len(names))), names, sieve)
        return numbered.mapInArrow(partial(_thinned, sieve, names), schema).toDF(*types)


ENGINE = SparkFrame
