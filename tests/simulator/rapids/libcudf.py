"""Arrow in the place of those of libcudf's kernels that gpuimb and its tests reach.

Each is written on Arrow's own types. Any other fails in CUDA's runtime, for want of a driver.
"""

import ctypes
import gc
import zlib
from collections import Counter, defaultdict
from importlib import import_module
from types import SimpleNamespace

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pylibcudf as plc

from tests.simulator.rapids.buffers import download, overwrite
from tests.simulator.rapids.columns import (
    Scalar,
    arrow_type,
    bitmask,
    column_of,
    from_arrow,
    to_arrow,
)

_NO_MATCH = -(2**31)
_ARROW_NAMES = {
    "SUB": "subtract",
    "MUL": "multiply",
    "TRUE_DIV": "divide",
    "NOT": "invert",
    **dict.fromkeys(["LOGICAL_AND", "BITWISE_AND"], "and_"),
    **dict.fromkeys(["LOGICAL_OR", "BITWISE_OR"], "or_"),
    "NULL_LOGICAL_AND": "and_kleene",
    "NULL_LOGICAL_OR": "or_kleene",
    "BIT_INVERT": "bit_wise_not",
    "NUNIQUE": "count_distinct",
}


def _function(operation):
    return getattr(pc, _ARROW_NAMES.get(operation.name, operation.name.lower()))


def _rows(table):
    """As hashable values, in which NaN equals itself."""
    return list(zip(*(map(repr, column.to_pylist()) for column in table.columns), strict=True))


def _positions(rows):
    return np.array(rows, np.int32)


def gather(table, rows, *_):
    rows, n = np.asarray(rows.cast(pa.int64()).fill_null(_NO_MATCH)), len(table)
    rows = np.where(rows < 0, rows + n, rows)
    return table.take(pa.array(rows, mask=(rows < 0) | (rows >= n)))


def scatter(sources, rows, table):
    columns = []
    for source, column in zip(getattr(sources, "columns", sources), table.columns, strict=True):
        source = pa.repeat(source, len(rows)) if isinstance(source, pa.Scalar) else source
        places = np.arange(len(column))
        places[np.asarray(rows)] = len(column) + np.arange(len(rows))
        columns.append(pa.chunked_array([column.combine_chunks(), *_chunks(source)]).take(places))
    return pa.table(columns, table.column_names)


def _chunks(values):
    return getattr(values, "chunks", [values])


def cast(values, dtype):
    wanted = arrow_type(dtype)
    is_crossing = pa.types.is_temporal(values.type) != pa.types.is_temporal(wanted)
    return (values.cast(pa.int64()) if is_crossing else values).cast(wanted, safe=False)


def sorted_order(table, directions, *_):
    keys = [(str(j), direction.name.lower()) for j, direction in enumerate(directions)]
    return pc.sort_indices(table, keys).cast(pa.int32())


def sort_by_key(table, *keys):
    return table.take(sorted_order(*keys))


def reduce(values, aggregation, dtype, *_):
    kind = aggregation.kind()
    values = values.cast(pa.bool_()) if kind.name in ("ANY", "ALL") else values
    return _function(kind)(values).cast(arrow_type(dtype), safe=False)


def binary_operation(left, right, operation, dtype):
    if operation.name in ("NULL_EQUALS", "NULL_NOT_EQUALS"):
        same = pc.coalesce(pc.equal(left, right), pc.and_(pc.is_null(left), pc.is_null(right)))
        return same if operation.name == "NULL_EQUALS" else pc.invert(same)
    if operation.name == "TRUE_DIV":
        left = left.cast(pa.float64())
    return _function(operation)(left, right).cast(arrow_type(dtype), safe=False)


def left_join(left, right, *_):
    """Backwards, since libcudf promises no order."""
    places = defaultdict(list)
    for place, row in enumerate(_rows(right)):
        places[row].append(place)
    pairs = [(i, j) for i, row in enumerate(_rows(left)) for j in places.get(row, [_NO_MATCH])]
    return tuple(_positions(pairs[::-1]).reshape(-1, 2).T)


def inner_join(*sides):
    left, right = left_join(*sides)
    return left[right >= 0], right[right >= 0]


def distinct(table, keys, keep, *_):
    rows = list(enumerate(_rows(table.select(keys))))
    kept = {row: i for i, row in (rows if keep.name == "KEEP_LAST" else reversed(rows))}
    counts = Counter(row for _, row in rows)
    is_kept = [kept[row] == i and (keep.name != "KEEP_NONE" or counts[row] == 1) for i, row in rows]
    return table.filter(pa.array(is_kept, pa.bool_()))


def distinct_count(values, nulls, *_):
    return pc.count_distinct(values, "all" if nulls.name == "INCLUDE" else "only_valid").as_py()


def drop_nulls(table, keys, fewest):
    return table.filter(sum(np.asarray(table[j].is_valid(), int) for j in keys) >= fewest)


def replace_all(values, old, new):
    places = pc.index_in(values, old)
    return pc.if_else(places.is_valid(), new.take(places), values)


def concatenate(parts):
    return (pa.concat_tables if isinstance(parts[0], pa.Table) else pa.concat_arrays)(parts)


def null_count(mask, first, stop):
    bits = np.unpackbits(np.frombuffer(download(mask.ptr, mask.size), np.uint8), bitorder="little")
    return int((bits[first:stop] == 0).sum())


def new_column(dtype, n, state):
    return pa.nulls(n, arrow_type(dtype)) if state.name == "ALL_NULL" else cast(_zeros(n), dtype)


def _zeros(n):
    return pa.array(np.zeros(n, np.int64))


def empty_column(dtype):
    return pa.array([], arrow_type(dtype if hasattr(dtype, "id") else plc.DataType(dtype)))


def _is_number(values):
    return pc.invert(values.is_null(nan_is_null=True))


def table_to_array(table, address, n_bytes):
    overwrite(address, b"".join(np.asarray(column).tobytes() for column in table.columns))


KERNELS = {
    "binaryop.binary_operation": binary_operation,
    "column_factories.make_empty_column": empty_column,
    "column_factories.make_fixed_width_column column_factories.make_numeric_column": new_column,
    "concatenate.concatenate": concatenate,
    "copying.copy_if_else": lambda a, b, mask: pc.if_else(mask.fill_null(False), a, b),
    "copying.empty_like": lambda values: values[:0],
    "copying.gather": gather,
    "copying.get_element": lambda values, place: values[place],
    "copying.scatter": scatter,
    "copying.slice": lambda values, ends: [values[a:b] for a, b in np.reshape(ends, (-1, 2))],
    "filling.sequence": lambda n, first, step: pa.array(
        first.as_py() + step.as_py() * np.arange(n), first.type
    ),
    "hashing.murmurhash3_x86_32": lambda table, *_: np.array(
        [zlib.crc32(repr(row).encode()) for row in _rows(table)], np.uint32
    ),
    "join.inner_join": inner_join,
    "join.left_join": left_join,
    "lists.count_elements": pc.list_value_length,
    "null_mask.copy_bitmask": lambda values: bitmask(values.is_valid())[0],
    "null_mask.create_null_mask": lambda n, state: bitmask([state.name != "ALL_NULL"] * n)[0],
    "null_mask.null_count": null_count,
    "reduce.distinct_count stream_compaction.distinct_count": distinct_count,
    "reduce.minmax": lambda values: (pc.min(values), pc.max(values)),
    "reduce.reduce": reduce,
    "replace.find_and_replace_all": replace_all,
    "replace.replace_nulls": pc.coalesce,
    "reshape.table_to_array": table_to_array,
    "search.contains": lambda among, values: pc.is_in(values, among),
    "sorting.is_sorted": lambda *keys: bool((np.diff(sorted_order(*keys)) == 1).all()),
    "sorting.sort sorting.stable_sort": lambda table, *how: sort_by_key(table, table, *how),
    "sorting.sort_by_key sorting.stable_sort_by_key": sort_by_key,
    "sorting.sorted_order sorting.stable_sorted_order": sorted_order,
    "stream_compaction.apply_boolean_mask stream_compaction.apply_retention_mask": pc.filter,
    "stream_compaction.distinct stream_compaction.stable_distinct": distinct,
    "stream_compaction.drop_nulls": drop_nulls,
    "transform.bools_to_mask": lambda values: bitmask(values.fill_null(False)),
    "transform.column_nans_to_nulls": lambda values: pc.if_else(_is_number(values), values, None),
    "transform.nans_to_nulls": lambda values: bitmask(_is_number(values)),
    "unary.cast": cast,
    "unary.is_nan": lambda values: pc.is_nan(values).fill_null(False),
    "unary.is_not_nan": lambda values: pc.invert(pc.is_nan(values).fill_null(False)),
    "unary.is_null": pc.is_null,
    "unary.is_valid": pc.is_valid,
    "unary.unary_operation": lambda values, operation: _function(operation)(values),
}


def _on_device(kernel):
    def call(*arguments, stream=None, mr=None, **named):
        return from_arrow(kernel(*map(to_arrow, (*arguments, *named.values()))))

    return call


def _from_array(array, **_):
    """A device vector is shared, as in pylibcudf, and nothing waits for it."""
    if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
        values = np.ascontiguousarray(array)
    else:
        shape, dtype = interface["shape"], np.dtype(interface["typestr"])
        if len(shape) == 1:
            kind = plc.DataType.from_arrow(pa.from_numpy_dtype(dtype))
            return plc.Column(kind, shape[0], plc.gpumemoryview(array), None, 0, 0, [])
        values = cupy.asarray(array).get(cupy.cuda.Stream.null)
    if values.ndim == 1:
        return column_of(values)
    return column_of(pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]))


def _table_to_arrow(table, metadata=None, **_):
    names = [getattr(entry, "name", entry) for entry in metadata or [""] * table.num_columns()]
    return to_arrow(table).rename_columns(names)


def _list_view(column):
    return SimpleNamespace(
        offsets=lambda: column.child(0),
        child=lambda: column.child(1),
        get_sliced_child=lambda **_: column_of(to_arrow(column).flatten()),
    )


_METHODS = {
    plc.Column: {
        "list_view": _list_view,
        "to_arrow": lambda column, *_, **__: to_arrow(column),
        "to_pylist": lambda column: to_arrow(column).to_pylist(),
        "to_scalar": _on_device(lambda values: values[0]),
        "copy": _on_device(lambda values: values),
        "from_arrow": staticmethod(lambda values, **_: column_of(values)),
        "from_scalar": staticmethod(_on_device(pa.repeat)),
        "all_null_like": staticmethod(_on_device(lambda values, n: pa.nulls(n, values.type))),
        "from_iterable_of_py": staticmethod(
            lambda items, dtype=None, **_: column_of(pa.array(items, dtype and arrow_type(dtype)))
        ),
        **dict.fromkeys(
            ["from_array", "from_array_interface", "from_cuda_array_interface"],
            staticmethod(_from_array),
        ),
    },
    plc.Table: {
        "to_arrow": _table_to_arrow,
        "from_arrow": staticmethod(lambda table, **_: from_arrow(table)),
    },
}


def _read_parquet(sources, engine, columns=None, **_):
    tables = [pyarrow.parquet.read_table(source, columns=columns) for source in sources]
    return import_module("cudf").DataFrame.from_arrow(pa.concat_tables(tables))


def install():
    plc.Scalar = Scalar
    for kind, methods in _METHODS.items():
        gc.get_referents(kind.__dict__)[0].update(methods)  # Cython's classes refuse setattr
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
    for names, kernel in KERNELS.items():
        for module, _, name in (name.partition(".") for name in names.split()):
            setattr(getattr(plc, module), name, _on_device(kernel))
    import_module("cudf.io.parquet")._read_parquet = _read_parquet
