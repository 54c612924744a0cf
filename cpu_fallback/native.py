"""The compiled kernels, through ctypes. Every array is checked here, once, on its way to them."""

import ctypes
import math
import os
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from cpu_fallback.request import Array, Request, Rows
from cpu_fallback.threads import spans

LIBRARY = Path(__file__).parent / "kernels" / "libkernels.so"
LANES = 64  # rows in a panel
Allocate: TypeAlias = Callable[[tuple[int, ...], Any], Array]  # of a shape and a dtype
_NUMBERS = {"n": ctypes.c_int64, "x": ctypes.c_double}


@cache
def _dtypes(kind: str) -> set[np.dtype[Any]]:
    return {np.dtype(name) for name in kind.lstrip("~").split("|")}


def _address(array: Array | None, kind: str, held: list[Array]) -> int | None:
    """`kind` is a dtype's name, or several with a bar between. "~" allows any strides.

    The address is good for as long as `held` lives.
    """
    if array is None:
        return None
    flags = array.flags
    if array.dtype not in _dtypes(kind) or not (flags.c_contiguous or kind[0] == "~"):
        raise TypeError(f"A kernel takes C-ordered {kind}, and not this {array.dtype} array.")
    # An array read from a socket or a file can start anywhere. No kernel writes to such a one.
    held.append(array if flags.aligned else array.copy())
    return held[-1].ctypes.data


class Record(ctypes.Structure):
    """A struct of the kernels', which keeps its arrays alive. `layout` has "name:kind" for each."""

    kinds: ClassVar[dict[str, str]]

    def __init__(self, **fields: Any) -> None:
        self.given, self.held = fields, list[Array]()
        in_order = [fields[name] for name in self.kinds]
        super().__init__(*_plain(in_order, self.kinds.values(), self.held))


def _plain(values: Iterable[Any], kinds: Iterable[str], held: list[Array]) -> list[Any]:
    """A kernel's arguments, with each array replaced by its address."""
    return [
        value if kind in _NUMBERS or kind in RECORDS else _address(value, kind, held)
        for value, kind in zip(values, kinds, strict=True)
    ]


RECORDS: dict[str, Any] = {}


def _record(name: str, layout: str) -> Any:
    kinds = dict(field.split(":") for field in layout.split())
    fields = [
        (field, (_NUMBERS | RECORDS).get(kind, ctypes.c_void_p)) for field, kind in kinds.items()
    ]
    RECORDS[name] = type(name, (Record,), {"kinds": kinds, "_fields_": fields})
    return RECORDS[name]


_Rows = _record(
    "Rows",
    "values:f4|f8 columns:i4|i8 starts:i4|i8 positions:i8 ids:i8 tags:i8 n:n width:n is_double:n "
    "has_long_indices:n",
)
_Request = _record(
    "Request",
    "queries:Rows references:Rows keys:f8 ids:i8 counts:i4 kind:n k:n n_codes:n group:n penalty:x",
)
Space = _record(
    "Space", "centre:f8 width:n n_codes:n scale:x stretch:x floor:x rounding:x indicator:x"
)
Tree = _record(
    "Tree",
    "axes:f8 panels:f4 coarse:i4 boxes:f4 split_axes:i4 split_values:f4 n_leaves:n width:n "
    "stride:n n_split:n n_pairs:n unit:x largest:x",
)
Panels = _record("Panels", "words:i4 scales:f4 errors:f8 kept:i8 n_kept:n n_words:n")
Lists = _record(
    "Lists", "starts:i8 positions:i4 values:f8 norms:f8 sizes:f8 run_ends:i4 are_whole:n"
)
Assignment = _record(
    "Assignment",
    "rows:Rows keys:f8 ids:i8 limits:f4 coarse_limits:i4 leaf_limits:f4 slacks:f8 n_listed:n",
)
Centres = _record("Centres", "rows:Rows points:f4 leading:f4 words:i4")

SIGNATURES = {
    "squared_lengths": "Space Rows f8 n n",
    "gram": "f8 n n f8",
    "project": "Tree Space Rows n f4 n n",
    "split": "Tree f4 i8 n n n n",
    "fill_leaves": "Tree Space Rows n n",
    "join_boxes": "Tree",
    "find_homes": "Tree f4 i4 n n",
    "search_tree": "Request Space Tree f4 i4 i8 n n",
    "largest_byte": "i8",
    "fill_panels": "Request Space Panels n n",
    "search_panels": "Request Space Panels n n",
    "fill_columns": "Rows f8",
    "distance_table": "Request f8 f8 n n",
    "search_table": "Request f8 n n",
    "describe_sparse": "Rows f8",
    "fill_lists": "Rows Lists",
    "search_sparse": "Request Lists n n",
    "sparse_distance_table": "Request f8 n n",
    "root_sums": "f8 n n n f8",
    "blend": "f4|f8 n n i8 i8 f8 n ~f4|f8 n n",
    "cluster_step": "f4|f8 n n n f8 n f8 i4 f8",
    "set_slacks": "Assignment Space Tree n n",
    "forget_centres": "Assignment Space Tree b1 n n",
    "place_centres": "Centres Space Tree n",
    "centre_gains": "Assignment Centres Tree n u8 f8 n n",
    "accept_centre": "Assignment Centres Space Tree u8 n",
    "offer_centres": "Assignment Centres Space Tree n n n",
    "best_cut_of_two": "u4 b1 n n f8 x x f8",
    "best_cut": "u4 b1 n n i8 f8 f8 n f8",
    "draw_integers": "u4 n i4 n",
    "draw_fractions": "u4 f8 n",
}


def rows_record(rows: Rows) -> Any:
    source, is_sparse = rows.source, hasattr(rows.source, "indptr")
    values = np.ascontiguousarray(source.data) if is_sparse else source
    columns, starts = (
        (np.ascontiguousarray(a, source.indptr.dtype) for a in (source.indices, source.indptr))
        if is_sparse
        else (None, None)
    )
    positions, ids, tags = (np.ascontiguousarray(numbers, np.int64) for numbers in rows[1:])
    if not len(positions) == len(ids) == len(tags):
        raise ValueError("Rows need one id and one tag each.")
    return _Rows(
        values=values,
        columns=columns,
        starts=starts,
        positions=positions,
        ids=ids,
        tags=tags,
        n=len(ids),
        width=source.shape[1],
        is_double=values.dtype == np.float64,
        has_long_indices=starts is not None and starts.dtype == np.int64,
    )


def request_record(request: Request, references: Any) -> Any:
    """`references` is the record of an index's own, to stand in for the request's."""
    queries = rows_record(request.queries)
    alike = (queries.width, queries.is_double) == (references.width, references.is_double)
    if not alike or request.found.keys.shape != (queries.n, request.list_length):
        raise ValueError("A search needs rows of one width and dtype, and a list for each query.")
    return _Request(
        queries=queries,
        references=references,
        **request.found._asdict(),
        kind=request.kind,
        k=request.k,
        **request.metric._asdict(),
    )


class Kernels:
    """One instruction set's. `kernels.name(...)` runs one, without the interpreter's lock."""

    def __init__(self, library: Any, path: str) -> None:
        self.library, self.path = library, path

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in SIGNATURES:
            raise AttributeError(name)
        kinds, function = SIGNATURES[name].split(), self.library[f"{self.path}_{name}"]
        function.argtypes = [
            ctypes.POINTER(RECORDS[kind])
            if kind in RECORDS
            else _NUMBERS.get(kind, ctypes.c_void_p)
            for kind in kinds
        ]

        def call(*given: Any) -> None:
            held: list[Array] = []
            if function(*_plain(given, kinds, held)):
                raise MemoryError("A kernel could not get its scratch memory. Free some.")

        setattr(self, name, call)
        return call


def paths_of(library: Any) -> list[str]:
    """The instruction sets that this processor can run, the best first."""
    library.paths.restype = ctypes.c_char_p
    return str(library.paths().decode()).split()


@cache
def _loaded() -> Kernels | str:
    try:
        library = ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        return str(error)
    paths, asked = paths_of(library), os.environ.get("GPUIMB_CPU_PATH")
    if asked and asked not in paths:
        raise ValueError(f"GPUIMB_CPU_PATH is {asked!r}, and this processor can run {paths}.")
    return Kernels(library, asked or paths[0])


def kernels() -> Kernels | None:
    return None if isinstance(loaded := _loaded(), str) else loaded


def why_no_kernels() -> str | None:
    return loaded if isinstance(loaded := _loaded(), str) else None


def in_a_file(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array in a nameless temporary file, which takes only memory that nothing else needs."""
    with tempfile.TemporaryFile() as file:
        # Written now, so that a full disk is an error here and not a crash later.
        for size in spans(np.dtype(dtype).itemsize * math.prod(shape) + 1, 2**22):
            file.write(bytes(size.stop - size.start))
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Memory that starts on a cache line: a vector load across two takes twice as long."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
