"""A stand-in for `cupy`, over NumPy, that refuses what a device refuses.

There is no implicit conversion to NumPy and no mixing with host arrays. Reductions give 0-d
arrays. Only names and keywords that the installed CuPy has exist. `empty` is full of rubbish.
"""

import importlib
import inspect
import operator
from contextlib import nullcontext
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.sparse

from tests.emulation import kernels

real_cupy = importlib.import_module("cupy")
real_sparse = importlib.import_module("cupyx.scipy.sparse")


class Record:
    def reset(self):
        self.downloads, self.launches, self.events = [], [], []
        self.largest_allocation = self.allocation_limit = None


record = Record()
record.reset()


def _unwrap(value, *, index=False):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray) and not index:
        raise TypeError("a NumPy array was mixed with device arrays")
    if isinstance(value, list | tuple):
        return type(value)(_unwrap(item, index=index) for item in value)
    if isinstance(value, slice) and ndarray in map(type, (value.start, value.stop)):
        raise TypeError("a device array cannot bound a slice")
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    if isinstance(value, list | tuple):
        return type(value)(map(_wrap, value))
    return spmatrix(value) if scipy.sparse.issparse(value) else value


def _call(function, *arguments, **keywords):
    with np.errstate(all="ignore"):
        keywords = {name: _unwrap(value) for name, value in keywords.items()}
        return _wrap(function(*_unwrap(arguments), **keywords))


@cache
def _keywords_of(function):
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None
    return None if any(p.kind == p.VAR_KEYWORD for p in parameters.values()) else set(parameters)


def _checked(real, function):
    def call(*arguments, **keywords):
        known = _keywords_of(real)
        if known is not None and not known >= keywords.keys():
            raise TypeError(f"CuPy's {function.__name__} takes no {keywords.keys() - known}")
        if isinstance(function, np.ufunc) and any(isinstance(a, list | tuple) for a in arguments):
            raise TypeError("CuPy's ufuncs take no lists")
        return _call(function, *arguments, **keywords)

    return call


class Device(nullcontext):
    attributes = {"MultiProcessorCount": 2}  # noqa: RUF012

    def __init__(self, number=0):
        super().__init__(self)
        self.id = number

    def synchronize(self):
        pass


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    device = Device()

    def __init__(self, host):
        if host.dtype.kind not in "biufc":
            raise TypeError(f"CuPy has no dtype {host.dtype}")
        if host.base is None and host.nbytes > (record.allocation_limit or np.inf):
            raise MemoryError(f"out of memory allocating {host.nbytes} bytes")
        self._host = host

    def __array__(self, *arguments, **keywords):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, own = getattr(real_cupy.ndarray, name), getattr(self._host, name)
        if name == "flags":
            return SimpleNamespace(c_contiguous=own.c_contiguous, f_contiguous=own.f_contiguous)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        if name == "T":
            return ndarray(own)
        return _checked(real, own) if callable(own) else own

    def get(self):
        record.downloads.append((self._host.shape, self._host.dtype))
        return self._host.copy()

    def set(self, host, stream=None):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        record.events.append(("copy", stream))
        self._host[...] = host

    def __getitem__(self, key):
        return _wrap(self._host[_unwrap(key, index=True)])

    def __setitem__(self, key, value):
        with np.errstate(all="ignore"):
            self._host[_unwrap(key, index=True)] = _unwrap(value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"emulated {self._host!r}"


def _operator(function, *, reflected=False):
    def method(self, *other):
        if other and isinstance(other[0], list | tuple):
            raise TypeError("CuPy's operators take no lists")
        return _call(function, *other, self) if reflected else _call(function, self, *other)

    return method


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]:
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(ndarray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
    setattr(ndarray, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs"]:
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))


class spmatrix:
    """CuPy's sparse matrices, which hold floats only."""

    def __init__(self, source, **keywords):
        source = source if scipy.sparse.issparse(source) else _unwrap(source)
        keep = scipy.sparse.issparse(source)
        self._host = source if keep else scipy.sparse.csr_matrix(source, **keywords)
        assert self._host.dtype.kind == "f"

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        own = getattr(self._host, name)
        if name not in ("data", "indices", "indptr"):
            getattr(real_sparse.csr_matrix, name)
        return partial(_call, own) if callable(own) else own if name == "shape" else _wrap(own)

    def __setattr__(self, name, value):
        if name == "data":
            self._host.data = _unwrap(value)
        else:
            vars(self)[name] = value

    def __getitem__(self, key):
        return spmatrix(self._host[_unwrap(key)])

    def __add__(self, other):
        return spmatrix(self._host + other._host)

    def __sub__(self, other):
        return spmatrix(self._host - other._host)

    def get(self):
        record.downloads.append((self._host.shape, self._host.dtype))
        return self._host.copy()


class Stream:
    def __init__(self, non_blocking=False):
        pass

    def record(self):
        return SimpleNamespace(
            stream=self, synchronize=lambda: record.events.append(("wait", self))
        )

    def wait_event(self, event):
        record.events.append(("follow", event.stream))

    def synchronize(self):
        record.events.append(("wait", self))


class RawModule:
    def __init__(self, *, code, options):
        self.code, self.options = code, options

    def get_function(self, name):
        def launch(grid, block, arguments):
            record.launches.append(name)
            kernels.launch(self.code, self.options, name, grid, block, _unwrap(arguments))

        return launch


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return ndarray(np.asarray(value._host, dtype))
    return ndarray(np.array(value, dtype))


def empty(shape, dtype=float, order="C"):
    array = np.empty(shape, dtype, order)
    array[...] = np.nan if array.dtype.kind == "f" else 113
    return ndarray(array)


def _refusing_empty(function):
    def call(array, *arguments, **keywords):
        if not array.size:
            raise ValueError(f"CuPy's {function.__name__} needs a non-empty array")
        return _call(function, array, *arguments, **keywords)

    return call


class _Cupy(ModuleType):
    def __getattr__(self, name):
        real, own = getattr(real_cupy, name), getattr(np, name)
        return _checked(real, own) if callable(own) and not isinstance(own, type) else own


def _module(name, kind=ModuleType, **members):
    module = kind(name)
    vars(module).update(members, __spec__=ModuleSpec(name, None))
    return module


_stream = Stream()
MODULES = {
    "cupy": _module(
        "cupy",
        _Cupy,
        __version__="emulated",
        ndarray=ndarray,
        asarray=asarray,
        asnumpy=lambda value: value.get() if isinstance(value, ndarray) else np.asarray(value),
        empty=empty,
        argsort=lambda array, axis=-1, kind=None: _call(np.argsort, array, axis, kind="stable"),
        bincount=_refusing_empty(np.bincount),
        RawModule=RawModule,
        get_default_memory_pool=lambda: SimpleNamespace(
            free_bytes=lambda: 0, free_all_blocks=lambda: None
        ),
        cuda=SimpleNamespace(
            Device=Device,
            Stream=Stream,
            get_current_stream=lambda: _stream,
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceCount=lambda: 1,
                getDeviceProperties=lambda number: {"name": b"emulation (not a GPU)"},
                memGetInfo=lambda: (2**31, 2**32),
            ),
        ),
    ),
    "cupyx": _module("cupyx", empty_pinned=np.empty),
    "cupyx.scipy.sparse": _module(
        "cupyx.scipy.sparse",
        spmatrix=spmatrix,
        csr_matrix=spmatrix,
        issparse=lambda value: isinstance(value, spmatrix),
        vstack=lambda parts, format: spmatrix(
            scipy.sparse.vstack([p._host for p in parts], format)
        ),
    ),
}
