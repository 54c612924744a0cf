"""Whether a polars query is steady, and pinning one in a temporary file.

polars shows a query's plan, and lets one be edited, only through calls that it does not promise to
keep. Whatever they cannot show counts as unknown, which is safe.
"""

import io
import json
import os
import re
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import polars as pl

from gpuimb.containers.pinning import Order

_STORED = "_gpuimb_is_stored"  # polars cannot show the plan of a scan of an open file
_STEADY_STEPS = {"Scan", "DataFrameScan", "Select", "SimpleProjection", "HStack", "Filter", "Slice"}
_STEADY_STEPS |= {"Cache", "Union", "HConcat", "MapFunction"}
_STEADY_TERMS = {"Column", "Literal", "Len", "Cast", "BinaryExpr", "Ternary", "Function"}
_STEADY_FUNCTIONS = re.compile(
    r"(Boolean|String|Temporal|Struct)Function\..*|abs|negate|sign|round|floor|ceil|clip|pow|sqrt"
    r"|cbrt|exp|log|log1p|a?(sin|cos|tan)h?|fill_null|coalesce|fused|to_physical|as_struct|shift"
    r"|diff|replace|replace_strict|(min|max|sum|mean)_horizontal"
)
_BYTES = re.compile(r"\[[\d,]{1000,}\]")  # of an in-memory frame or a pickled function


def _has_steady_terms(plan: Any, numbers: list[int]) -> bool:
    for term in map(plan.view_expression, numbers):
        kind = type(term).__name__
        if kind not in _STEADY_TERMS or (
            kind == "Function" and not _STEADY_FUNCTIONS.fullmatch(str(term.function_data[0]))
        ):
            return False
        parts = (
            getattr(term, n, None)
            for n in ("expr", "left", "right", "predicate", "truthy", "falsy")
        )
        inner = [*getattr(term, "input", ()), *(part for part in parts if part is not None)]
        if not _has_steady_terms(plan, inner):
            return False
    return True


def _steps(plan: Any) -> Iterator[tuple[str, Any]]:
    """Each step's kind and description, from the last, with `plan` standing at it."""
    pending = [plan.get_node()]
    while pending:
        plan.set_node(pending.pop())
        pending += plan.get_inputs()
        step = plan.view_current_node()
        yield type(step).__name__, step


def is_steady(frame: Any) -> bool:
    if hasattr(frame, _STORED):
        return True
    plan = frame._ldf.visit()
    with suppress(NotImplementedError):
        return all(
            kind in _STEADY_STEPS
            and getattr(step, "maintain_order", True)
            and _has_steady_terms(plan, [term.node for term in plan.get_exprs()])
            for kind, step in _steps(plan)
        )
    return False


def _own_order(frame: Any, plan: Any, kind: str, step: Any) -> Order:
    """STEADY leaves it to the steps before."""
    if kind == "Sort":
        keys = [getattr(plan.view_expression(key.node), "name", None) for key in step.by_column]
        if step.sort_options[0] or not set(keys) <= set(frame.collect_schema()):
            return Order.UNKNOWN
        has_ties = frame.select(pl.struct(keys).is_duplicated().any()).collect().item()
        return Order.UNSTEADY if has_ties else Order.UNKNOWN
    if kind == "Join":
        return Order.UNSTEADY if step.options[5] == "none" else Order.UNKNOWN
    if kind == "GroupBy" and not step.keys:
        return Order.UNKNOWN
    keeps_order = step.options[2] if kind == "Distinct" else getattr(step, "maintain_order", True)
    return Order.STEADY if keeps_order else Order.UNSTEADY


def is_unsteady(frame: Any) -> bool:
    plan = frame._ldf.visit()
    with suppress(NotImplementedError):
        orders = (_own_order(frame, plan, *step) for step in _steps(plan))
        return next(filter(None, orders), None) == Order.UNSTEADY
    return False


def is_same_query(first: Any, second: Any) -> bool:
    """Of files. Frames in memory and functions all look alike in a plan."""
    text = first.explain(optimized=False)
    is_of_files = is_steady(first) and not re.search(r"\bDF \[|\[open-file\]", text)
    return bool(is_of_files and text == second.explain(optimized=False))


def state_of_files(frame: Any) -> dict[str, Any]:
    """Of a steady query, which can give other rows only if a file that it reads has changed."""
    state: dict[str, Any] = {}
    for kind, step in () if hasattr(frame, _STORED) else _steps(frame._ldf.visit()):
        for path in map(str, step.paths if kind == "Scan" else ()):
            state[path] = None  # unless it is on this machine
            with suppress(OSError):
                status = os.stat(path)
                state[path] = status.st_size, status.st_mtime_ns, status.st_ino
    return state


def _sink(frame: Any, target: Any) -> None:
    frame.sink_parquet(target, compression="lz4", statistics=False, engine="streaming")


def _marked(frame: Any) -> Any:
    setattr(frame, _STORED, True)
    return frame


def stored(frame: Any) -> Any:
    """In a file with no name, which polars holds open for as long as any query reads it."""
    with tempfile.TemporaryFile() as file:
        _sink(frame, file)
        file.seek(0)
        return _marked(pl.scan_parquet(file))


def columns_of(frame: Any, name: str) -> tuple[Any, Any]:
    """The other columns, and that one."""
    others, own = frame.drop(name), frame.select(name)
    return (_marked(others), _marked(own)) if hasattr(frame, _STORED) else (others, own)


class _Texts:
    """Queries as JSON, in which one can be found inside another and replaced."""

    def __init__(self) -> None:
        self._bytes: dict[str, int] = {}

    def tree_of(self, frame: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # polars prefers a form that is opaque
            text = frame.serialize(format="json")
        text = _BYTES.sub(
            lambda b: f'"\\u0000{self._bytes.setdefault(b[0], len(self._bytes))}"', text
        )
        return json.loads(text, object_hook=lambda d: d["IR"]["dsl"] if d.keys() == {"IR"} else d)

    def text_of(self, frame: Any) -> str:
        return json.dumps(self.tree_of(frame))

    def frame_of(self, text: str) -> Any:
        listed = list(self._bytes)
        text = re.sub(r'"\\u0000(\d+)"', lambda number: listed[int(number[1])], text)
        with warnings.catch_warnings(action="ignore"):
            return pl.LazyFrame.deserialize(io.StringIO(text), format="json")


class _PolarsPin:
    def __init__(self, frame: Any, texts: _Texts, text: str | None = None) -> None:
        """Without its `text`, the frame is all that is wanted for now."""
        self._frame, self._texts, self._text = frame, texts, text
        self._stored = stored(frame) if text is None else None

    @cached_property
    def is_unsteady(self) -> bool:
        return is_unsteady(self._frame)

    @cached_property
    def _scan(self) -> str:
        """JSON can stand only for a file with a name."""
        folder = tempfile.mkdtemp(prefix="gpuimb-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        path = os.path.join(folder, "rows.parquet")
        _sink(self._frame if self._stored is None else self._stored, path)
        return self._texts.text_of(pl.scan_parquet(path, glob=False, hive_partitioning=False))

    def applied(self, data: Any) -> Any | None:
        if data is self._frame:
            return self._stored
        if not isinstance(data, pl.LazyFrame) or is_steady(data):
            return None
        self._text = self._text or self._texts.text_of(self._frame)
        if self._text not in (text := self._texts.text_of(data)):
            return None
        frame = self._texts.frame_of(text.replace(self._text, self._scan))
        # The named file goes with this pin. What is not steady, the caller stores or refuses.
        return stored(frame) if is_steady(frame) else frame


def pin_of(X: Any, y: Any) -> _PolarsPin | None:
    texts = _Texts()
    if X is y:
        return _PolarsPin(X, texts)
    try:
        whole, step = texts.text_of(X), texts.tree_of(y)
    except pl.exceptions.PolarsError as error:  # such as a function that cannot be pickled
        if y.collect().equals(y.collect()):
            return None
        raise ValueError(
            "y's rows come in a new order each time that its query runs, and polars cannot show "
            f"what it shares with X's ({error}). Name y's column instead, as in "
            "fit_resample(table, 'label')."
        ) from error
    while step is not None and (text := json.dumps(step)) not in whole:
        (parts,) = step.values()
        step = parts.get("input")
    if step is None or is_steady(shared := texts.frame_of(text)):
        return None
    return _PolarsPin(shared, texts, text)
