// ARM with NEON and its dot product instruction. plain.cpp says what each of these does.

#include <arm_neon.h>

#include "../common.h"

#define KERNEL(name) EXPORTED int neon_##name

using Floats = float __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(16)));
using Words = int32_t __attribute__((vector_size(16)));

constexpr int LARGEST_BYTE = 127, BYTE_BIAS = 0;
constexpr int SUMS_EACH = 4;

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

INLINE Mask at_most(Floats a, Floats b) { return vaddvq_u32(vcleq_f32(a, b) & uint32x4_t{1, 2, 4, 8}); }
INLINE Mask at_most(Doubles a, Doubles b) { return vaddvq_u64(vcleq_f64(a, b) & uint64x2_t{1, 2}); }
INLINE Mask at_most(Words a, Words b) { return vaddvq_u32(vcleq_s32(a, b) & uint32x4_t{1, 2, 4, 8}); }

INLINE Words add_short_products(Words sums, Words a, Words b) {
    const auto x = bits_as<int16x8_t>(a), y = bits_as<int16x8_t>(b);
    return vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

INLINE Words add_byte_products(Words sums, Words theirs, Words ours, Words next_theirs, Words next_ours) {
    const int32x4_t first = vdotq_s32(sums, bits_as<int8x16_t>(theirs), bits_as<int8x16_t>(ours));
    return vdotq_s32(first, bits_as<int8x16_t>(next_theirs), bits_as<int8x16_t>(next_ours));
}

#include "../all.h"
