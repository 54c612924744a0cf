"""cudf.pandas, which puts a proxy of a pandas or cuDF object wherever pandas would be."""

import copyreg
import io
import pickle
import sys
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any

from gpuimb._core.arrays import to_host
from gpuimb._core.types import Table


def is_proxy(data: Any) -> bool:
    proxies = sys.modules.get("cudf.pandas")
    return proxies is not None and bool(proxies.is_proxy_object(data))


def answer_for(X: Table, answer: Any) -> Any:
    """A model's answer, on the host if X is a cudf.pandas proxy, whose user cannot read CuPy's."""
    return to_host(answer) if is_proxy(X) else answer


def _is_active() -> bool:
    return bool(getattr(sys.modules.get("cudf.pandas"), "LOADED", False))


def _suspended() -> Any:
    return import_module("cudf.pandas.module_accelerator").disable_module_accelerator()


class _Unproxied:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        with _suspended():
            value = getattr(self._module, name)
        return _Unproxied(value) if isinstance(value, ModuleType) else value


def real_pandas() -> Any:
    """pandas' own classes, which never move data to a GPU. None if pandas is not loaded."""
    return _Unproxied(import_module("pandas")) if _is_active() else sys.modules.get("pandas")


def unpickled(stored: bytes) -> Any:
    """Load a pickle. Stored Plans name this function, so it must stay here."""
    with _suspended() if _is_active() else nullcontext():
        return pickle.loads(stored)


class _PlainPickle:
    """Unpickles as its value, by pandas' own rules: cudf.pandas' would need it installed."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = pickle.Pickler(stream := io.BytesIO())
        pickler.dispatch_table = {
            kind: reduce
            for kind, reduce in copyreg.dispatch_table.items()
            if not getattr(reduce, "__module__", "").startswith("cudf")
        }
        with _suspended():
            pickler.dump(self.value)
        return unpickled, (stream.getvalue(),)


def for_pickle(value: Any) -> Any:
    """Host data that is no proxy, in a form that unpickles with no cuDF."""
    return _PlainPickle(value) if _is_active() else value


def from_pickle(value: Any) -> Any:
    """Undo `for_pickle` where nothing was pickled, as when `copy.copy` hands a state over."""
    return value.value if isinstance(value, _PlainPickle) else value
