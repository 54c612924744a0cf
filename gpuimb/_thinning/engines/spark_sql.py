"""A uniform draw in Spark's own expressions, so that the rows it drops never go to Python.

This says `hashing.py` again for whole numbers, booleans and text. Spark refuses to let a sum or a
product overflow, so those are worked out by halves.
"""

from collections.abc import Hashable
from typing import Any

from pyspark.sql import functions as sql
from pyspark.sql.types import BooleanType, IntegralType, StringType

from gpuimb._thinning import hashing
from gpuimb._thinning.sieve import Sieve

_LOW = 2**32 - 1


def _signed(value: int, bits: int = 64) -> int:
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def _long(value: int) -> Any:
    return sql.lit(_signed(value)).cast("long")


def _high(x: Any) -> Any:
    return sql.shiftrightunsigned(x, 32)


def _low(x: Any) -> Any:
    return x.bitwiseAND(_long(_LOW))


def _joined(high: Any, low: Any) -> Any:
    return sql.shiftleft(high, 32).bitwiseOR(_low(low))


def _plus(a: Any, b: Any) -> Any:
    low = _low(a) + _low(b)
    return _joined(_high(a) + _high(b) + _high(low), low)


def _folded_times(x: Any, shift: int, factor: int) -> Any:
    """(x ^ x >> shift) * factor. With the factor in signed halves, every product fits."""
    x, small = x.bitwiseXOR(sql.shiftrightunsigned(x, shift)), _signed(factor, 32)
    low, large = _low(x) * small, _signed(factor - small >> 32, 32)
    return _joined(_high(low) + _low(_high(x) * small) + _low(_low(x) * large), low)


def _digest(x: Any, kind: Any) -> Any:
    if isinstance(kind, StringType):
        pairs = [sql.substring(sql.md5(x), 2 * i + 1, 2) for i in reversed(range(8))]
        halves = (sql.conv(sql.concat(*p), 16, 10).cast("long") for p in (pairs[:4], pairs[4:]))
        x = _joined(*halves)
    return sql.coalesce(x.cast("long"), _long(hashing.MISSING))


def without_sure_losers(numbered: Any, names: list[Hashable], sieve: Sieve) -> Any:
    """The table less rows that the sieve would drop, where that is simple to tell."""
    roles, fields = sieve.roles, dict(zip(names, numbered.schema, strict=True))
    read = [fields[name] for name in (roles.label, *roles.key)]
    is_plain = all(isinstance(f.dataType, IntegralType | BooleanType | StringType) for f in read)
    if not is_plain or sieve.trees is not None or roles.weight in fields or not len(sieve.classes):
        return numbered
    label, *digests = (_digest(sql.col(field.name), field.dataType) for field in read)
    table, bits = numbered.withColumn("bits", _long(roles.keeping_seed)), sql.col("bits")
    for name, digest in zip(roles.key, digests, strict=True):
        term = _folded_times(sql.col("term"), 32, hashing.factor_of(name))
        table = table.withColumn("term", digest).withColumn("term", term)
        table = table.withColumn("bits", _plus(bits, sql.col("term")))
    for shift, factor in hashing.MIXING:
        table = table.withColumn("bits", _folded_times(bits, shift, factor))
    # With a volatile term, Spark does not copy all the steps above into the filter.
    draw = sql.shiftrightunsigned(bits, 11) * 2.0**-53 + 0 * sql.spark_partition_id()
    largest = sieve.mean_chances.argmin()
    is_other = label != _long(int(sieve.classes[largest]))
    stays = is_other | (sql.col("draw") < float(sieve.mean_chances[largest]))
    return table.withColumn("draw", draw).filter(stays).select(numbered.columns)
