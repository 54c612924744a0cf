"""Dot products of 7-bit integers, by x86's byte instructions: 128 multiply-adds in five."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from cpu_fallback.jit_simd import LANES

LARGEST = 63  # four products of this and a biased value fit 16 bits
BIAS = 64  # added to a reference's values, since one operand must be unsigned
QUERIES_AT_ONCE = 4
COLUMNS_AT_ONCE = 8

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_SUPPORTED = "+avx2" in _FEATURES
# Sums in one register, registers of sums for each query, and the two instructions.
_WORDS, _REGISTERS, _BYTES_TO_PAIRS, _PAIRS_TO_WORDS = (
    (16, 4, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
    if "+avx512bw" in _FEATURES
    else (8, 2, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
)
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BYTES, _PAIRS, _SUMS = (ir.VectorType(ir.IntType(b), _WORDS * 32 // b) for b in (8, 16, 32))


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    panel, scales, queries, own, limits, lanes, n_steps, out = (
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    floats = ir.VectorType(ir.FloatType(), _WORDS)

    def call(name: str, result: Any, *given: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in given])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

    def at(data: Any, kind: Any, *places: Any) -> Any:
        for place in places:
            data = builder.gep(data, [_I64(place) if isinstance(place, int) else place])
        return builder.bitcast(data, kind.as_pointer())

    def everywhere(data: Any, kind: Any, *places: Any) -> Any:
        item = builder.load(at(data, kind.element, *places))
        first = builder.insert_element(ir.Constant(kind, None), item, _I32(0))
        return builder.shuffle_vector(first, first, ir.Constant(_SUMS, None))

    lanes = [builder.load(at(lanes, _I64, i)) for i in range(QUERIES_AT_ONCE)]
    starts = [builder.mul(lane, builder.mul(n_steps, _I64(2))) for lane in lanes]
    masks = [_I64(0)] * QUERIES_AT_ONCE
    for block in range(0, LANES, _WORDS * _REGISTERS):
        firsts = range(block, block + _WORDS * _REGISTERS, _WORDS)
        sums = [
            [cgutils.alloca_once_value(builder, everywhere(own, _SUMS, lane, lane)) for _ in firsts]
            for lane in lanes
        ]
        with cgutils.for_range(builder, n_steps) as loop:
            step = builder.mul(loop.index, _I64(2 * LANES))
            theirs = [
                [
                    builder.load(at(panel, _BYTES, step, half + first), align=4)
                    for half in (0, LANES)
                ]
                for first in firsts
            ]
            for start, totals in zip(starts, sums, strict=True):
                words = (
                    everywhere(queries, _SUMS, start, loop.index, loop.index, i) for i in (0, 1)
                )
                ours = [builder.bitcast(word, _BYTES) for word in words]
                for halves, total in zip(theirs, totals, strict=True):
                    pairs = (
                        call(_BYTES_TO_PAIRS, _PAIRS, *two)
                        for two in zip(halves, ours, strict=True)
                    )
                    ones = ir.Constant(_PAIRS, [1] * _PAIRS.count)
                    added = call(_PAIRS_TO_WORDS, _SUMS, builder.add(*pairs), ones)
                    builder.store(builder.add(builder.load(total), added), total)
        for i, lane in enumerate(lanes):
            for first, total in zip(firsts, sums[i], strict=True):
                steps, terms = (
                    builder.load(at(scales, floats, n, first), align=4) for n in (0, LANES)
                )
                dots = builder.fmul(builder.sitofp(builder.load(total), floats), steps)
                scaled = builder.fmul(
                    dots, everywhere(own, floats, lane, lane, 1), flags=("contract",)
                )
                entries = builder.fadd(scaled, terms, flags=("contract",))
                builder.store(entries, at(out, floats, i * LANES + first), align=4)
                within = builder.fcmp_ordered("<=", entries, everywhere(limits, floats, lane))
                bits = builder.zext(builder.bitcast(within, ir.IntType(_WORDS)), _I64)
                masks[i] = builder.or_(masks[i], builder.shl(bits, _I64(first)))
    return context.make_tuple(builder, signature.return_type, masks)


@intrinsic
def entries_under(
    typing: Any,
    panel: Any,
    scales: Any,
    queries: Any,
    own: Any,
    limits: Any,
    lanes: Any,
    n_steps: Any,
    out: Any,
) -> Any:
    """Four queries, `lanes[:4]`, against a panel's 64 references. Returns a mask for each query.

    `panel` is [word][64] and `queries` is [lane][word], where a word is four columns. `scales` has
    the references' steps and then their terms. `own` has for each lane the int32 that its sums
    start from, and a float32 factor. `out` gets the entries: term + factor * step * sum.
    """
    masks = types.UniTuple(types.uint64, QUERIES_AT_ONCE)
    return masks(panel, scales, queries, own, limits, lanes, types.int64, out), _generate
