"""Dot products of small integers, by the best of x86's byte instructions that the processor has."""

from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from cpu_fallback.jit_simd import LANES, call_llvm, unwrapped

QUERIES_AT_ONCE = 4
COLUMNS_AT_ONCE = 8
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Instructions(NamedTuple):
    words: int  # sums in one register
    registers: int  # of sums, for each query
    has_vnni: bool  # one instruction multiplies bytes and adds them to 32-bit sums

    @property
    def largest(self) -> int:
        """Without VNNI, four products of this and a biased value must fit 16 bits."""
        return 127 if self.has_vnni else 63

    @property
    def bias(self) -> int:
        """Added to a reference's values, since one operand must be unsigned."""
        return self.largest + 1


_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_BEST_FIRST = [
    ({"+avx512bw", "+avx512vnni"}, Instructions(16, 4, True)),
    ({"+avx512bw"}, Instructions(16, 4, False)),
    ({"+avxvnni"}, Instructions(8, 2, True)),
    ({"+avx512vl", "+avx512vnni"}, Instructions(8, 2, True)),
    ({"+avx2"}, Instructions(8, 2, False)),
]
AVAILABLE = [instructions for needs, instructions in _BEST_FIRST if needs <= _FEATURES]
IS_SUPPORTED = bool(AVAILABLE)
CHOSEN = AVAILABLE[0] if AVAILABLE else _BEST_FIRST[-1][1]


def _add_products(builder: Any, has_vnni: bool, total: Any, theirs: Any, ours: Any) -> Any:
    """Add to each 32-bit sum the products of its bytes in two registers of `theirs` and `ours`."""
    call = partial(call_llvm, builder)
    sums, bits = total.type, 32 * total.type.count
    if has_vnni:
        for two in zip(theirs, ours, strict=True):
            total = call(f"x86.avx512.vpdpbusd.{bits}", sums, total, *two)
        return total
    to_pairs, to_words = {
        256: ("x86.avx2.pmadd.ub.sw", "x86.avx2.pmadd.wd"),
        512: ("x86.avx512.pmaddubs.w.512", "x86.avx512.pmaddw.d.512"),
    }[bits]
    octets, pairs = (ir.VectorType(ir.IntType(size), bits // size) for size in (8, 16))
    halves = (
        call(to_pairs, pairs, *(builder.bitcast(words, octets) for words in two))
        for two in zip(theirs, ours, strict=True)
    )
    ones = ir.Constant(pairs, [1] * pairs.count)
    return builder.add(total, call(to_words, sums, builder.add(*halves), ones))


def _generate(
    instructions: Instructions, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    panel, scales, queries, own, limits, lanes, n_steps, out = unwrapped(
        context, builder, signature, arguments
    )
    n_words, n_registers, has_vnni = instructions
    floats, words = ir.VectorType(ir.FloatType(), n_words), ir.VectorType(_I32, n_words)

    def at(data: Any, kind: Any, *places: Any) -> Any:
        for place in places:
            data = builder.gep(data, [_I64(place) if isinstance(place, int) else place])
        return builder.bitcast(data, kind.as_pointer())

    def everywhere(data: Any, kind: Any, *places: Any) -> Any:
        item = builder.load(at(data, kind.element, *places))
        first = builder.insert_element(ir.Constant(kind, None), item, _I32(0))
        return builder.shuffle_vector(first, first, ir.Constant(words, None))

    lanes = [builder.load(at(lanes, _I64, i)) for i in range(QUERIES_AT_ONCE)]
    starts = [builder.mul(lane, builder.mul(n_steps, _I64(2))) for lane in lanes]
    masks = [_I64(0)] * QUERIES_AT_ONCE
    for block in range(0, LANES, n_words * n_registers):
        firsts = range(block, block + n_words * n_registers, n_words)
        sums = [
            [cgutils.alloca_once_value(builder, everywhere(own, words, lane, lane)) for _ in firsts]
            for lane in lanes
        ]
        with cgutils.for_range(builder, n_steps) as loop:
            step = builder.mul(loop.index, _I64(2 * LANES))
            theirs = [
                [builder.load(at(panel, words, step, half + first), align=4) for half in (0, LANES)]
                for first in firsts
            ]
            for start, totals in zip(starts, sums, strict=True):
                ours = [
                    everywhere(queries, words, start, loop.index, loop.index, i) for i in (0, 1)
                ]
                for halves, total in zip(theirs, totals, strict=True):
                    added = _add_products(builder, has_vnni, builder.load(total), halves, ours)
                    builder.store(added, total)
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
                bits = builder.zext(builder.bitcast(within, ir.IntType(n_words)), _I64)
                masks[i] = builder.or_(masks[i], builder.shl(bits, _I64(first)))
    return context.make_tuple(builder, signature.return_type, masks)


def entries_under_by(instructions: Instructions) -> Any:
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
        """Four queries, `lanes[:4]`, against a panel's 64 references. Returns a mask for each.

        `panel` is [word][64] and `queries` is [lane][word], where a word is four columns. `scales`
        has the references' steps and then their terms. `own` has for each lane the int32 that its
        sums start from, and a float32 factor. `out` gets the entries: term + factor * step * sum.
        """
        masks = types.UniTuple(types.uint64, QUERIES_AT_ONCE)
        signature = masks(panel, scales, queries, own, limits, lanes, types.int64, out)
        return signature, partial(_generate, instructions)

    return entries_under
