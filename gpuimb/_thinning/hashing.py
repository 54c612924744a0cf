"""64-bit digests that depend on a value, and not on how an engine stores it.

A whole number is itself, modulo 2**64. So are booleans, and times, in microseconds since 1970 in
UTC. Any other number is its float64's bits, and text is half of its MD5. A list or a record is a
weighted sum of its items. `engines/duckdb_sql.py` says all this again in SQL, and
`engines/spark_sql.py` some of it.
"""

import hashlib
import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Number
from struct import pack
from typing import Any

import numpy as np

from gpuimb._core.arrays import Array, cast, namespace

MASK = 2**64 - 1
MISSING = 0x7FF8000000000000  # a null or a NaN
GOLDEN = 0x9E3779B97F4A7C15
MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)  # SplitMix64's
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def factor_at(position: int) -> int:
    """The factor on the digest of a list's item, whose position counts from 1."""
    spread = position * GOLDEN & MASK
    return spread ^ spread >> 32 | 1


def factor_of(name: object) -> int:
    """The factor on a column's digest. It goes by the name, and not by the column's place."""
    return digest_of(str(name)) | 1


def term(digests: Any, factor: int) -> Any:
    """What one column or item adds to a sum. Folding brings a float's high bits down."""
    bits = digests >> np.uint64(32)
    bits ^= digests
    bits *= np.uint64(factor)
    return bits


def uniform(totals: Array, seed: int) -> Array:
    """A number in [0, 1) for each sum."""
    bits = totals + np.uint64(seed)
    xp = namespace(bits)
    spare = xp.empty_like(bits)  # fresh arrays would cost more than the arithmetic
    for shift, factor in MIXING:
        bits ^= xp.right_shift(bits, np.uint64(shift), out=spare)
        bits *= np.uint64(factor)
    bits >>= np.uint64(11)
    return xp.multiply(bits.view(np.int64), 2.0**-53, out=spare.view(np.float64))


def digests_of_numbers(values: Array) -> Array:
    xp = namespace(values)
    if values.dtype.kind != "f":
        return values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    wide = xp.ascontiguousarray(cast(values, np.float64))
    with np.errstate(invalid="ignore"):
        whole = wide.astype(np.int64)
    digests = xp.where((whole == wide) & (wide < 2.0**63), whole, wide.view(np.int64))
    digests[wide != wide] = MISSING
    return digests.view(np.uint64)


def _microseconds(value: Any) -> int:
    if isinstance(value, timedelta):
        return value // _TICK
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return int((value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _TICK)


def digest_of(value: Any) -> int:
    """The digest of any Python value."""
    if isinstance(value, str | bytes):
        raw = value.encode(errors="surrogatepass") if isinstance(value, str) else value
        return int.from_bytes(hashlib.md5(raw, usedforsecurity=False).digest()[:8], "little")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return MISSING
    if isinstance(value, np.datetime64 | np.timedelta64):
        return digest_of(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, date | time | timedelta):
        return _microseconds(value) & MASK
    if isinstance(value, Number | Decimal | np.bool_) and not isinstance(value, complex):
        return _digest_of_number(value)
    if hasattr(value, "months"):  # DuckDB's intervals, whose months have 30 days
        return (value.months * 30 + value.days) * 86_400_000_000 + value.nanoseconds // 1000 & MASK
    if isinstance(value, Mapping | list | tuple | np.ndarray):
        digests = map(digest_of, value.values() if isinstance(value, Mapping) else value)
        return sum((d ^ d >> 32) * factor_at(i) for i, d in enumerate(digests, 1)) & MASK
    if " at 0x" in (text := str(value)):
        raise TypeError(
            f"A {type(value).__name__} has no value to hash. Give key the name of a column that "
            "identifies each row."
        )
    return digest_of(text)


def _digest_of_number(value: Any) -> int:
    if math.isnan(value):
        return MISSING
    fits = not isinstance(value, float | np.floating) or -(2.0**63) <= value < 2.0**63
    if fits and math.isfinite(value) and value == int(value):
        return int(value) & MASK
    return int.from_bytes(pack("<d", float(value)), "little")
