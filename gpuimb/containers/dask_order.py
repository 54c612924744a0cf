"""Whether a Dask collection is steady, and pinning one by persisting it."""

import operator
import re
from functools import cached_property
from importlib import import_module
from typing import Any

import dask
import numpy as np
from dask.blockwise import Blockwise
from dask.core import istask
from dask.utils import key_split

from gpuimb.backend.dask.scheduling import OWN
from gpuimb.containers.pinning import is_frame

_STEADY_STEPS = re.compile(
    r"FromPandas.*|FromArray|(Cudf)?ReadParquet.*|NoOp|DelayedsExpr|Filter|Query|Dropna.*|Concat|Repartition.*"
    r"|Partitions|Categorize|Loc.*"
)
_STEADY_WORDS = {OWN, "array", "original", "from", "zarr", "npy", "stack", "concatenate", "rechunk"}
_STEADY_WORDS |= {"merge", "split", "astype", "reshape", "transpose", "where", "clip", "values"}
_STEADY_WORDS |= {"frompandas", "read_parquet", "read_csv", "drop", "drop_by_shallow_copy", "fused"}
_STEADY_WORDS |= {
    "getitem_variadic",
    "assign",
    "zeros_like",
    "ones_like",
    "full_like",
    "arange",
    "_to_string_dtype",
    *operator.__all__,
}
_STEADY_WORDS |= {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
_STEADY_WORDS |= {name for name in dir(np.random.Generator) if name != "shuffle"} | {
    "random_sample"
}
_SHUFFLE = re.compile(
    r"(disk|task|simple|p2p)shuffle|shuffle_p2p|shuffle-(barrier|partition|transfer)|hash.?join"
)


def _computes(value: Any) -> bool:
    return bool(istask(value)) and type(value).__name__ != "Alias"


def _is_steady_graph(graph: Any) -> bool:
    """By its tasks' names. What was persisted has none."""
    names = set()
    for name, layer in getattr(graph, "layers", {"": graph}).items():
        if isinstance(layer, Blockwise):
            names.add(key_split(name))
        else:
            names |= {key_split(key) for key, value in layer.items() if _computes(value)}
    return all(name.startswith(OWN) or set(name.split("-")) <= _STEADY_WORDS for name in names)


def _kinds(step: Any) -> set[str]:
    return {kind.__name__ for kind in type(step).__mro__}


def _is_steady_step(step: Any) -> bool:
    if "FromGraph" in _kinds(step):
        return _is_steady_graph(step.operand("layer"))
    if "Elemwise" in _kinds(step):  # unless it applies the user's function
        functions = (part for part in step.operands if callable(part))
        return all(isinstance(function, type | np.ufunc) for function in functions)
    named = step._name.startswith((OWN, "read_csv", "read-csv"))
    return bool(named or _STEADY_STEPS.fullmatch(type(step).__name__))


def _collection(step: Any) -> Any:
    return import_module("dask.dataframe.dask_expr").new_collection(step)


def is_steady(data: Any) -> bool:
    if is_frame(data):
        return all(map(_is_steady_step, data.expr.walk()))
    return _is_steady_graph(data.__dask_graph__())


def _shuffles(array: Any) -> set[Any]:
    """Of the frame that it was made from."""
    return {key for key in array.__dask_graph__() if _SHUFFLE.search(str(key))}


def is_unsteady(data: Any) -> bool:
    if not is_frame(data):
        return bool(_shuffles(data))
    for step in data.expr.walk():
        if "BaseSetIndexSortValues" in _kinds(step):
            rows = _collection(step.frame)
            keys = rows[step.by] if "SortValues" in _kinds(step) else _collection(step.other)
            return len(keys.drop_duplicates()) < len(keys)
        if "MapPartitions" in _kinds(step):  # which may put them in order
            return False
    steps = data.expr.lower_completely().walk()
    return any(_kinds(step) & {"ShuffleBase", "HashJoinP2P"} for step in steps)


def _name_of(data: Any) -> str:
    return str(data.expr._name if is_frame(data) else data.name)


def is_same_query(first: Any, second: Any) -> bool:
    return _name_of(first) == _name_of(second)


def stored(data: Any) -> Any:
    return data.persist()


class _FramePin:
    """Persisting X and y together would not do: Dask shuffles each one's columns apart."""

    def __init__(self, step: Any) -> None:
        self._step, self._stored = step, _collection(step).persist().expr

    @cached_property
    def is_unsteady(self) -> bool:
        return is_unsteady(_collection(self._step))

    def applied(self, data: Any) -> Any | None:
        steps = data.expr.walk() if is_frame(data) else ()
        if all(step._name != self._step._name for step in steps):
            return None
        return _collection(data.expr.substitute(self._step, self._stored))


class _ArrayPin:
    """Arrays that are persisted together share the tasks that they have in common."""

    def __init__(self, X: Any, y: Any) -> None:
        self.is_unsteady = is_unsteady(X)
        self._stored = dict(zip((X.name, y.name), dask.persist(X, y), strict=True))

    def applied(self, data: Any) -> Any | None:
        return self._stored.get(getattr(data, "name", None))


def pin_of(X: Any, y: Any) -> _FramePin | _ArrayPin | None:
    if not is_frame(X) and not is_frame(y):
        return _ArrayPin(X, y) if _shuffles(X) == _shuffles(y) else None
    if not (is_frame(X) and is_frame(y)):
        return None
    names = {step._name for step in X.expr.walk()}
    shared = (step for step in y.expr.walk() if step._name in names)
    step = next((step for step in shared if not all(map(_is_steady_step, step.walk()))), None)
    return None if step is None else _FramePin(step)
