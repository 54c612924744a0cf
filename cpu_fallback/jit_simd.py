"""Operations on 64 lanes that give a bit mask, written as LLVM vectors.

LLVM splits them into whatever registers the processor has. Numba's loop vectoriser would keep
the running sums in memory and cannot make a mask.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
_COLUMNS_PER_CHECK = 8
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FUSE = ("contract",)


def unwrapped(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array as a pointer to its data."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def call_llvm(builder: Any, name: str, result: Any, *given: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), given)


class _Emitter:
    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = unwrapped(context, builder, signature, arguments)
        self.vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
        self.zeros = ir.Constant(self.vector, None)

    def lanes_at(self, data: Any, group: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(data, self.vector.as_pointer()), [group])

    def load(self, data: Any, group: Any) -> Any:
        return self.builder.load(self.lanes_at(data, group), align=4)

    def repeat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.zeros, scalar, _I32(0))
        everywhere = ir.Constant(ir.VectorType(_I32, LANES), None)
        return self.builder.shuffle_vector(first, first, everywhere)

    def repeat_item(self, data: Any, index: Any) -> Any:
        return self.repeat(self.builder.load(self.builder.gep(data, [index])))

    def add_square(self, total: Any, vector: Any) -> None:
        square = self.builder.fmul(vector, vector, flags=_FUSE)
        self.builder.store(self.builder.fadd(self.builder.load(total), square, flags=_FUSE), total)

    def pick(self, comparison: str, first: Any, second: Any) -> Any:
        better = self.builder.fcmp_ordered(comparison, first, second)
        return self.builder.select(better, first, second)

    def mask(self, vector: Any, limits: Any) -> Any:
        return self.builder.bitcast(self.builder.fcmp_ordered("<=", vector, limits), _I64)


@intrinsic
def lanes_under(typing: Any, values: Any, group: Any, limit: Any) -> Any:
    """Which of `values[64 * group:][:64]` are at most `limit`."""

    def generate(*call: Any) -> Any:
        emit = _Emitter(*call)
        values, group, limit = emit.arguments
        return emit.mask(emit.load(values, group), emit.repeat(limit))

    return types.uint64(values, types.int64, values.dtype), generate


@intrinsic
def lanes_near_box(typing: Any, panel: Any, low: Any, high: Any, width: Any, limits: Any) -> Any:
    """Which of a (width, 64) panel's points are within their squared limit of a box."""

    def generate(*call: Any) -> Any:
        emit = _Emitter(*call)
        builder = emit.builder
        panel, low, high, width, limits = emit.arguments
        total = cgutils.alloca_once_value(builder, emit.zeros)
        with cgutils.for_range(builder, width) as loop:
            points = emit.load(panel, loop.index)
            closest = emit.pick(">", points, emit.repeat_item(low, loop.index))
            closest = emit.pick("<", closest, emit.repeat_item(high, loop.index))
            emit.add_square(total, builder.fsub(points, closest))
        return emit.mask(builder.load(total), emit.load(limits, _I64(0)))

    return types.uint64(panel, low, high, types.int64, limits), generate


@intrinsic
def lanes_near_point(typing: Any, panel: Any, point: Any, width: Any, limit: Any, out: Any) -> Any:
    """Which of a (width, 64) panel's points are within a squared limit of one point.

    It gives up once every partial sum is over the limit. Otherwise `out` gets the 64 sums.
    """

    def generate(*call: Any) -> Any:
        emit = _Emitter(*call)
        builder = emit.builder
        panel, point, width, limit, out = emit.arguments
        limits = emit.repeat(limit)
        total = cgutils.alloca_once_value(builder, emit.zeros)
        result = cgutils.alloca_once_value(builder, _I64(0))
        end = builder.append_basic_block("end")
        step = _I64(_COLUMNS_PER_CHECK)
        with cgutils.for_range_slice(builder, _I64(0), width, step) as (start, _):
            stop = builder.add(start, step)
            stop = builder.select(builder.icmp_signed("<", stop, width), stop, width)
            with cgutils.for_range(builder, stop, start=start) as loop:
                coordinate = emit.repeat_item(point, loop.index)
                emit.add_square(total, builder.fsub(coordinate, emit.load(panel, loop.index)))
            none = builder.icmp_unsigned("==", emit.mask(builder.load(total), limits), _I64(0))
            with builder.if_then(none):
                builder.branch(end)
        builder.store(builder.load(total), emit.lanes_at(out, _I64(0)), align=4)
        builder.store(emit.mask(builder.load(total), limits), result)
        builder.branch(end)
        builder.position_at_end(end)
        return builder.load(result)

    return types.uint64(panel, point, types.int64, types.float32, out), generate


@intrinsic
def pop_lane(typing: Any, mask: Any) -> Any:
    """The lowest set bit's position, and the mask without it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (mask,) = arguments
        lane = builder.cttz(mask, ir.IntType(1)(1))
        rest = builder.and_(mask, builder.sub(mask, _I64(1)))
        return context.make_tuple(builder, signature.return_type, [lane, rest])

    return types.Tuple([types.int64, types.uint64])(types.uint64), generate


@intrinsic
def prefetch(typing: Any, row: Any) -> Any:
    """Start reading a contiguous row into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(row)(context, builder, arguments[0])
        start = builder.bitcast(array.data, cgutils.voidptr_t)
        size = builder.mul(array.nitems, array.itemsize)
        with cgutils.for_range_slice(builder, _I64(0), size, _I64(64)) as (offset, _):
            line = builder.gep(start, [offset])
            call_llvm(builder, "prefetch.p0", ir.VoidType(), line, _I32(0), _I32(3), _I32(1))

    return types.none(row), generate
