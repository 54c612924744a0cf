// x86 with AVX-512 and its VNNI instructions. plain.cpp says what each of these does.

#include <immintrin.h>

#include "../common.h"

#define KERNEL(name) EXPORTED int avx512_##name

using Floats = float __attribute__((vector_size(64)));
using Doubles = double __attribute__((vector_size(64)));
using Words = int32_t __attribute__((vector_size(64)));

constexpr int LARGEST_BYTE = 127, BYTE_BIAS = 128;  // a reference's bytes must be unsigned
constexpr int SUMS_EACH = 4;

INLINE __m512i raw(Words words) { return bits_as<__m512i>(words); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }

INLINE Mask at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE Mask at_most(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
INLINE Mask at_most(Words a, Words b) { return _mm512_cmple_epi32_mask(raw(a), raw(b)); }

INLINE Words add_short_products(Words sums, Words a, Words b) {
    return bits_as<Words>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
}

INLINE Words add_byte_products(Words sums, Words theirs, Words ours, Words next_theirs, Words next_ours) {
    const __m512i first = _mm512_dpbusd_epi32(raw(sums), raw(theirs), raw(ours));
    return bits_as<Words>(_mm512_dpbusd_epi32(first, raw(next_theirs), raw(next_ours)));
}

#include "../all.h"
