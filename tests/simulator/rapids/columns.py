"""Between Arrow and real pylibcudf columns, whose buffers are on the simulated device."""

import numpy as np
import pyarrow as pa
import pylibcudf as plc

from tests.simulator.rapids.buffers import download, upload

Id = plc.TypeId
_DECIMALS = {Id.DECIMAL32: (pa.decimal32, 9), Id.DECIMAL64: (pa.decimal64, 18)}
_DECIMALS[Id.DECIMAL128] = pa.decimal128, 38


class Scalar:
    """libcudf keeps a scalar in device memory of its own."""

    def __init__(self, value):
        self.value = value

    def type(self):
        return plc.DataType.from_arrow(self.value.type)

    def is_valid(self, *_, **__):
        return self.value.is_valid

    def to_arrow(self, *_, **__):
        return self.value

    def to_py(self, *_, **__):
        return self.value.as_py()

    @staticmethod
    def from_arrow(value, dtype=None, **_):
        return Scalar(value.cast(_without_zone(value.type)))

    @staticmethod
    def from_py(value, dtype=None, **_):
        return Scalar(pa.scalar(value, dtype and arrow_type(dtype)))

    from_numpy = from_py


def _without_zone(kind):
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind


def arrow_type(dtype):
    if dtype.id() in _DECIMALS:
        kind, precision = _DECIMALS[dtype.id()]
        return kind(precision, -dtype.scale())
    return pa.string() if dtype.id() == Id.STRING else dtype.to_arrow()


def _buffer(content):
    return plc.gpumemoryview(upload(content))


def bitmask(is_valid):
    """With its number of nulls."""
    is_valid = np.asarray(is_valid, bool)
    packed = np.packbits(is_valid, bitorder="little")
    return _buffer(np.pad(packed, (0, -len(packed) % 64)).tobytes()), int((~is_valid).sum())


def column_of(values):
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else pa.array(values)
    n, kind = len(values), values.type
    if pa.types.is_null(kind):
        return plc.Column(plc.DataType(Id.EMPTY), n, None, None, n, 0, [])
    mask, n_nulls = bitmask(values.is_valid()) if values.null_count else (None, 0)
    data, children = None, []
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        dtype, (_, starts, text) = Id.STRING, pa.array(values.to_pylist(), pa.string()).buffers()
        data, children = _buffer(text), [np.frombuffer(starts, np.int32, n + 1)] if n else []
    elif hasattr(kind, "value_field"):
        dtype, values = Id.LIST, pa.array(values.to_pylist(), pa.list_(kind.value_type))
        children = [values.offsets, values.values]
    elif pa.types.is_boolean(kind):
        dtype, data = Id.BOOL8, _buffer(np.asarray(values.fill_null(False)).tobytes())
    else:
        dtype, width = plc.DataType.from_arrow(_without_zone(kind)), kind.byte_width
        data = _buffer(values.buffers()[1].slice(values.offset * width, n * width) if n else b"")
    dtype = dtype if isinstance(dtype, plc.DataType) else plc.DataType(dtype)
    return plc.Column(dtype, n, data, mask, n_nulls, 0, list(map(column_of, children)))


def _bytes_of(span):
    return pa.py_buffer(b"" if span is None else download(span.ptr, span.size))


def _values_of(column):
    n, first, kind = column.size(), column.offset(), column.type().id()
    if kind == Id.EMPTY:
        return pa.nulls(n)
    mask = _bytes_of(column.null_mask()) if column.null_count() else None
    if kind == Id.LIST:
        starts, items = (_values_of(column.child(number)) for number in (0, 1))
        parts = [mask, starts.buffers()[1]]
        return pa.Array.from_buffers(pa.list_(items.type), n, parts, offset=first, children=[items])
    wanted = arrow_type(column.type())
    if not n:
        return pa.array([], wanted)
    starts = [_values_of(column.child(0)).buffers()[1]] if kind == Id.STRING else []
    stored, parts = pa.uint8() if kind == Id.BOOL8 else wanted, [*starts, _bytes_of(column.data())]
    return pa.Array.from_buffers(stored, n, [mask, *parts], offset=first).cast(wanted)


def to_arrow(value):
    """A table's columns are named by their positions. What Arrow has no form for stays as it is."""
    if isinstance(value, plc.Column):
        return _values_of(value)
    if isinstance(value, plc.Table):
        return pa.table({str(j): _values_of(column) for j, column in enumerate(value.columns())})
    if isinstance(value, list):
        return list(map(to_arrow, value))
    return value.value if isinstance(value, Scalar) else value


def from_arrow(value):
    if isinstance(value, pa.Array | pa.ChunkedArray | np.ndarray):
        return column_of(value)
    if isinstance(value, pa.Table):
        return plc.Table(list(map(column_of, value.columns)))
    if isinstance(value, list | tuple):
        return type(value)(map(from_arrow, value))
    return Scalar(value) if isinstance(value, pa.Scalar) else value
