"""Prove that a query keeps its order. The private names that this takes all stand here.

Each list holds only steps that the library's manual says keep the rows' order. A function here may
raise anything when the library has changed, which `order.py` takes for no proof.
"""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from gpuimb._core.own_call import OwnCall

# The tests have run on both ends of each range.
_POLARS_MAJORS, _POLARS_PLANS, _DASK_YEARS = range(1, 3), range(7, 17), range(2025, 2027)

_POLARS_STEPS = "Scan DataFrameScan Select SimpleProjection HStack Filter Slice Cache HConcat"
_POLARS_MAPS = "rename row_index unnest rechunk hint_sorted"
_POLARS_TERMS = "Column Literal Len Cast BinaryExpr Ternary"
_POLARS_OPERANDS = "expr left right predicate truthy falsy"
# Whole families of polars' own operations, and single ones. A user's function is never among them.
_POLARS_OPERATIONS = """BooleanFunction StringFunction TemporalFunction StructFunction abs negate
    sign round floor ceil clip pow sqrt cbrt exp log log1p sin cos tan arcsin arccos arctan sinh
    cosh tanh degrees radians fill_null fill_null_with_strategy coalesce fused to_physical as_struct
    shift diff replace replace_strict hash cut min_horizontal max_horizontal sum_horizontal
    mean_horizontal ListFunction.Concat ListFunction.Get ListFunction.Length ArrayFunction.Concat
    ArrayFunction.Get"""

_DASK_STEPS = """io.io:FromPandas io.io:FromArray io.parquet:ReadParquet io._delayed:FromDelayed
    _expr:Filter _expr:Query _expr:DropnaFrame _expr:DropnaSeries _expr:Partitions
    _repartition:Repartition _categorical:Categorize _dummies:GetDummies _indexing:Loc
    _expr:RenameFrame"""
# Where Dask keeps the code that reads, cuts, joins or converts partitions, and shuffles nothing.
_DASK_PLAIN_CODE = """_operator dask._task_spec dask.bytes dask.array.chunk
    dask.array.core dask.dataframe.io dask.dataframe.core dask.dataframe.methods
    dask.dataframe.utils dask.dataframe._pyarrow dask.dataframe.categorical dask.dataframe.indexing
    dask.dataframe.dask_expr.io dask.dataframe.dask_expr._expr dask.dataframe.dask_expr._accessor
    dask.dataframe.dispatch dask.dataframe.dask_expr._reductions dask_cudf.io dask_cudf._expr.io"""
_DASK_READERS = "pandas. pandas.io.parsers.readers. cudf."


def _require_known(library: str, known: range) -> None:
    if int((version := sys.modules[library].__version__).partition(".")[0]) not in known:
        raise LookupError(f"gpuimb has not been tested with {library} {version}")


def _polars_steps(frame: Any) -> Iterator[tuple[Any, Any]]:
    _require_known("polars", _POLARS_MAJORS)
    plan = frame._ldf.visit()
    if plan.version()[0] not in _POLARS_PLANS:
        raise LookupError(f"gpuimb has not been tested with polars' plan format {plan.version()}")
    pending = [plan.get_node()]
    while pending:
        plan.set_node(pending.pop())
        pending += plan.get_inputs()
        yield plan, plan.view_current_node()


def _is_steady_term(plan: Any, number: int) -> bool:
    term = plan.view_expression(number)
    if type(term).__name__ == "Function":
        tag = term.function_data[0]
        is_known = not {type(tag).__name__, str(tag)}.isdisjoint(_POLARS_OPERATIONS.split())
        return is_known and all(_is_steady_term(plan, inner) for inner in term.input)
    operands = (getattr(term, name) for name in _POLARS_OPERANDS.split() if hasattr(term, name))
    is_known = type(term).__name__ in _POLARS_TERMS.split()
    return is_known and all(_is_steady_term(plan, inner) for inner in operands)


def _is_steady_step(plan: Any, step: Any) -> bool:
    match type(step).__name__:
        case "Union":  # which could not be asked to drop its order before `union` was added
            return getattr(step, "maintain_order", not hasattr(sys.modules["polars"], "union"))
        case "MapFunction":
            return step.function[0] in _POLARS_MAPS.split()
        case "PythonScan":
            return any(isinstance(c.cell_contents, OwnCall) for c in step.options[0].__closure__)
        case kind:
            terms = (_is_steady_term(plan, term.node) for term in plan.get_exprs())
            return kind in _POLARS_STEPS.split() and all(terms)


def polars_keeps_order(frame: Any) -> bool:
    return all(_is_steady_step(*step) for step in _polars_steps(frame))


def polars_paths(frame: Any) -> list[str]:
    return [str(path) for _, step in _polars_steps(frame) for path in getattr(step, "paths", ())]


def _functions_in(value: Any) -> Iterator[Any]:
    if isinstance(value, import_module("dask._task_spec").GraphNode | partial):
        yield from _functions_in(
            [getattr(value, n, 0) for n in ("func", "args", "kwargs", "keywords")]
        )
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _functions_in(part)
    elif callable(value) and not isinstance(value, type | np.ufunc):
        yield value


def _foreign_code(graph: Any, keys: Any = None) -> set[str]:
    """The modules of whatever functions these tasks run, but for Dask's plain ones and ours."""
    _require_known("dask", _DASK_YEARS)
    tasks = import_module("dask._task_spec").convert_legacy_graph(dict(graph))
    pending, modules = list(tasks if keys is None else keys), set()
    while pending:
        task = tasks.pop(pending.pop(), None)
        if task is not None and not isinstance(getattr(task, "func", None), OwnCall):
            modules |= {
                f"{getattr(f, '__module__', type(f).__module__)}." for f in _functions_in(task)
            }
            pending += task.dependencies
    plain = tuple(f"{module}." for module in _DASK_PLAIN_CODE.split())
    return {module for module in modules if not module.startswith(plain)}


def _code_behind(collection: Any) -> set[str]:
    keys = import_module("dask.core").flatten(collection.__dask_keys__())
    return _foreign_code(collection.__dask_graph__(), keys)


def dask_array_keeps_order(array: Any) -> bool:
    return not _code_behind(array)


def dask_array_is_no_shuffle(array: Any) -> bool:
    """Whether an array comes from no shuffle. Two reads cannot show one, since each may repeat."""
    return not any(
        m.startswith(("dask.dataframe", "dask_cudf", "distributed")) for m in _code_behind(array)
    )


def _is_step(step: Any, names: str) -> bool:
    places = (name.split(":") for name in names.split())
    kinds = (getattr(import_module(f"dask.dataframe.dask_expr.{m}"), name) for m, name in places)
    return isinstance(step, tuple(kinds))


def _is_steady_expression(step: Any) -> bool:
    if _is_step(step, _DASK_STEPS):
        return True
    if _is_step(step, "_expr:Elemwise _expr:UFuncElemwise"):
        return not any(_functions_in(step.operands))
    if _is_step(step, "_concat:Concat"):
        return step.axis == 0 and not step.interleave_partitions
    if _is_step(step, "io.io:FromGraph"):
        return not _foreign_code(step.operand("layer"), step.operand("keys"))
    if _is_step(step, "io.io:FromMap"):
        return _foreign_code({0: (step.operand("func"),)}) <= set(_DASK_READERS.split())
    is_delayed = _is_step(step, "_expr:DelayedsExpr _expr:_DelayedExpr")
    return is_delayed and not any(
        _code_behind(part) for part in step.operands if hasattr(part, "dask")
    )


def dask_frame_keeps_order(frame: Any) -> bool:
    _require_known("dask", _DASK_YEARS)
    return all(map(_is_steady_expression, frame.expr.walk()))
