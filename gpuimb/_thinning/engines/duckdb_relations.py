"""A DuckDB relation. The sieve becomes a query, so it runs on all of DuckDB's threads.

A Python function would have to be registered with the relation's connection, to which a relation
gives no access.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from duckdb import SQLExpression

from gpuimb._core.arrays import Array
from gpuimb._thinning.batches import ROWS_AT_ONCE
from gpuimb._thinning.chances import FLOOR, SUREST
from gpuimb._thinning.engines import duckdb_sql as sql
from gpuimb._thinning.engines.base import Engine, S
from gpuimb._thinning.hashing import GOLDEN, factor_of
from gpuimb._thinning.pilot import UNIT, Trees
from gpuimb._thinning.sieve import Sieve, refusal_of_weights


def _renamed(relation: Any, sources: list[str], names: list[Hashable]) -> Any:
    pairs = zip(sources, names, strict=True)
    return relation.project(*(SQLExpression(source).alias(str(name)) for source, name in pairs))


def _with(relation: Any, **columns: str) -> Any:
    kept = [name for name in relation.columns if name not in columns]
    return _renamed(relation, [*kept, *columns.values()], [*kept, *columns])


def _with_uniform(relation: Any, name: str, total: str, seed: int) -> Any:
    for step in sql.wrapped(f"{total} + {seed}::UHUGEINT"), *sql.mixing_steps(name):
        relation = _with(relation, **{name: step})
    return relation


def _as_trees_read_it(trees: Trees, column: int, value: str) -> str:
    if column not in trees.levels:
        return f"coalesce({value}, {sql.double(-np.inf)})"
    known, shares = trees.levels[column]
    place = f"coalesce(list_position({sql.doubles(known)}, {value}), {len(known)})"
    return f"{sql.doubles(shares)}[{place}]"


def _log_odds(trees: Trees) -> str:
    def of_one(questions: list[tuple[int, float]], leaves: Array) -> str:
        bits = (f"(f{place} > {sql.double(value)})::UTINYINT" for place, value in questions)
        leaf = " + ".join(f"{bit} * {2**i}" for i, bit in enumerate(reversed(list(bits))))
        return f"{leaves.tolist()}[{leaf} + 1]"

    return " + ".join(map(of_one, trees.questions, trees.leaves))


def _with_chance(relation: Any, sieve: Sieve, columns: dict[Hashable, tuple[str, Any]]) -> Any:
    if not len(sieve.classes):
        return _with(relation, chance="1::DOUBLE")
    relation = _with(relation, label=sql.digest(*columns[sieve.roles.label]))

    def by_class(values: Array, otherwise: float) -> str:
        if len(values) == 1:  # which is twice as quick
            own = f"WHEN {sieve.classes[0]}::UBIGINT THEN {sql.double(values[0])}"
            return f"CASE label {own} ELSE {otherwise} END"
        place = f"list_position({sieve.classes.tolist()}::UBIGINT[], label)"
        return f"coalesce({sql.doubles(values)}[{place}], {otherwise})"

    relation = _with(relation, chance=by_class(sieve.mean_chances, 1))
    if (trees := sieve.trees) is None:
        return relation
    features = {
        f"f{i}": _as_trees_read_it(trees, int(trees.columns[i]), sql.feature(*columns[name], slot))
        for i, (name, slot) in enumerate(sieve.slots)
    }
    relation = _with_uniform(_with(relation, **features), "mark", "total", sieve.roles.pilot_seed)
    log_odds = f"least(greatest(({_log_odds(trees)}) * {sql.double(UNIT)}, {-SUREST}), {SUREST})"
    scaled = f"{by_class(sieve.scales, 1)} * exp({log_odds} / 2)"
    held = f"least(greatest({scaled}, {sql.double(FLOOR)} * chance), 1)"
    keeps_mean = f"mark <= {by_class(sieve.last_seen, 1)}"  # as does every row of a whole class
    return _with(relation, chance=f"CASE WHEN {keeps_mean} THEN chance ELSE {held} END")


class DuckDBRelation(Engine):
    ignores_case = True

    def summary(self, blank: Callable[[], S], names: list[Hashable]) -> S:
        summary, own = blank(), self.names()
        kinds = enumerate(self.table.types, 1)  # DuckDB would give Arrow a UUID's text
        sources = [sql.uuid_bytes(f"#{i}") if kind.id == "uuid" else f"#{i}" for i, kind in kinds]
        needed = _renamed(self.table, [sources[own.index(name)] for name in names], names)
        for batch in needed.to_arrow_reader(ROWS_AT_ONCE):
            summary.add(batch)
        return summary

    def thinned(self, sieve: Sieve) -> Any:
        names, roles = self.names(), sieve.roles
        numbered = [f"c{i}" for i in range(len(names))]
        columns = dict(zip(names, zip(numbered, self.table.types, strict=True), strict=True))
        relation = _renamed(self.table, [f"#{i + 1}" for i in range(len(names))], [*numbered])
        digests = {f"d{i}": sql.digest(*columns[name]) for i, name in enumerate(roles.key)}
        terms = (sql.term(d, factor_of(name)) for d, name in zip(digests, roles.key, strict=True))
        relation = _with(_with(relation, **digests), total=_balanced_sum(list(terms)))
        relation, total, old = _with_chance(relation, sieve, columns), "total", "1"
        if roles.weight in columns:
            if columns[roles.weight][1].id not in sql.NUMBERS:
                raise refusal_of_weights(roles.weight)
            old = sql.feature(*columns[roles.weight], 0)
            relation = _with(relation, mixed=f"xor({sql.float_digest(f'{old}::FLOAT::DOUBLE')}, 1)")
            total += f" + {sql.term('mixed', GOLDEN)}"
        relation = _with_uniform(relation, "draw", total, roles.keeping_seed)
        # With a volatile term, DuckDB does not copy all the steps above into the filter.
        relation = _with(relation, draw="draw + 0 * random()").filter("draw < chance")
        sources = dict(zip(names, numbered, strict=True)) | {roles.weight: f"{old} / chance"}
        return _renamed(relation, list(sources.values()), list(sources))


def _balanced_sum(terms: list[str]) -> str:
    """Add terms by halves, since DuckDB limits how deep an expression goes."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return f"({_balanced_sum(terms[:half])} + {_balanced_sum(terms[half:])})"


ENGINE = DuckDBRelation
