"""`hashing` and `cells` again, as DuckDB expressions. The tests hold them to the same answers.

Only numbers that gpuimb made are written into these. A column is known by its position.
"""

from collections.abc import Iterable
from typing import Any

from gpuimb._thinning.cells import CODE_SHIFT, TEXT
from gpuimb._thinning.hashing import GOLDEN, MASK, MISSING, MIXING, factor_at

_WHOLE = (
    "boolean",
    *(
        u + kind
        for u in ("", "u")
        for kind in ("tinyint", "smallint", "integer", "bigint", "hugeint")
    ),
)
NUMBERS = (*_WHOLE, "float", "double", "decimal")
_LISTS = "list", "array"


def double(value: float) -> str:
    return f"'{float(value)!r}'::DOUBLE"


def doubles(values: Iterable[float]) -> str:
    return f"[{', '.join(map(double, values))}]"


def wrapped(total: str) -> str:
    """An expression's value modulo 2**64."""
    return f"(({total}) & {MASK})::UBIGINT"


def _folded(bits: str, shift: int = 32) -> str:
    return f"xor({bits}, {bits} >> {shift})"


def _times(bits: str, factor: int | str) -> str:
    return f"({bits}::UHUGEINT * ({factor})::UHUGEINT & {MASK}::UHUGEINT)"


def term(digest: str, factor: int | str) -> str:
    return _times(_folded(digest), factor)


def mixing_steps(bits: str) -> list[str]:
    """The steps of `hashing.uniform`. Each reads the one before it, under the name `bits`."""
    steps = [f"{_times(_folded(bits, shift), factor)}::UBIGINT" for shift, factor in MIXING]
    return [*steps, f"({bits} >> 11)::DOUBLE * {double(2.0**-53)}"]


def _signed(whole: str) -> str:
    return wrapped(
        f"TRY_CAST({whole} AS HUGEINT)"
    )  # DuckDB may work it out for rows that a CASE skips


def uuid_bytes(x: str) -> str:
    return f"unhex(replace({x}::VARCHAR, '-', ''))"


def _as_double(x: str, kind: Any) -> str:
    """A number as a double. A long decimal is rounded correctly only by way of text."""
    return f"{x}::VARCHAR::DOUBLE" if kind.id == "decimal" else f"{x}::DOUBLE"


def _is_nan(x: str) -> str:
    """A test for NaN that DuckDB cannot rule out by Parquet's statistics, which leave NaN out."""
    return f"isnan({x} + 0 * random())"


def float_digest(x: str) -> str:
    is_whole = f"{x} = trunc({x}) AND {x} >= {double(-(2**63))} AND {x} < {double(2**63)}"
    cases = f"WHEN {_is_nan(x)} THEN NULL WHEN {is_whole} THEN {_signed(x)} ELSE {x}::BIT::UBIGINT"
    return f"coalesce(CASE {cases} END, {MISSING}::UBIGINT)"


def _sum_of_items(x: str, item: str, depth: int) -> str:
    """A list's digest, given `item`, which is that of the lambda's `x{depth}`."""
    spread = f"{_times(f'i{depth}', GOLDEN)}::UBIGINT"
    each = term(item, f"{_folded(spread)} | 1")
    total = f"list_sum(list_transform({x}, lambda x{depth}, i{depth}: {each}::UBIGINT))"
    return f"CASE WHEN {x} IS NOT NULL THEN {wrapped(f'coalesce({total}, 0)')} END"


def _record(x: str, fields: list[Any], depth: int) -> str:
    terms = [
        term(digest(f"struct_extract_at({x}, {i})", kind, depth), factor_at(i))
        for i, (_, kind) in enumerate(fields, 1)
    ]
    return f"CASE WHEN {x} IS NOT NULL THEN {wrapped(' + '.join(terms))} END"


def digest(x: str, kind: Any, depth: int = 0) -> str:
    if kind.id in ("float", "double"):
        return float_digest(f"{x}::DOUBLE")
    if kind.id in _WHOLE:
        found = wrapped(x) if kind.id == "uhugeint" else _signed(x)
    elif kind.id == "decimal":
        whole = f"{x} = trunc({x})"
        found = f"CASE WHEN {whole} THEN {_signed(x)} ELSE {_as_double(x, kind)}::BIT::UBIGINT END"
    elif kind.id == "timestamp_ns":  # rounded down, where a cast would round to nearest
        found = _signed(f"(epoch_ns({x}) - (epoch_ns({x}) % 1000 + 1000) % 1000) // 1000")
    elif kind.id.startswith(("time", "date", "interval")):
        found = _signed(f"epoch_us({x})")
    elif kind.id in _LISTS:
        found = _sum_of_items(x, digest(f"x{depth}", kind.children[0][1], depth + 1), depth)
    elif kind.id == "map":
        entry = _record(f"x{depth}", kind.children, depth + 1)
        found = _sum_of_items(f"map_entries({x})", entry, depth)
    elif kind.id == "struct":
        found = _record(x, kind.children, depth)
    elif kind.id == "uuid" and not depth:
        found = wrapped(f"md5_number({uuid_bytes(x)})")
    else:
        found = wrapped(f"md5_number({x if kind.id == 'blob' else f'{x}::VARCHAR'})")
    return f"coalesce({found}, {MISSING}::UBIGINT)"


def feature(x: str, kind: Any, slot: int) -> str:
    """What the pilot sees in one slot of a column, or null where the row has nothing there."""
    if slot == TEXT and kind.id in ("varchar", "blob", "enum", "uuid"):
        return f"CASE WHEN {x} IS NOT NULL THEN ({digest(x, kind)} >> {CODE_SHIFT})::DOUBLE END"
    if slot >= 0 and kind.id in _LISTS:
        x, kind, slot = f"{x}[{slot + 1}]", kind.children[0][1], 0
    if slot != 0 or kind.id not in NUMBERS:
        return "NULL::DOUBLE"
    return f"CASE WHEN NOT {_is_nan(_as_double(x, kind))} THEN {_as_double(x, kind)} END"
