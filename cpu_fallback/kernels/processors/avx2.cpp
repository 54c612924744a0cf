// x86 with AVX2 and FMA. plain.cpp says what each of these does.

#include <immintrin.h>

#include "../common.h"

#define KERNEL(name) EXPORTED int avx2_##name

using Floats = float __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(32)));
using Words = int32_t __attribute__((vector_size(32)));

// A reference's bytes must be unsigned, and four products must fit 16 bits.
constexpr int LARGEST_BYTE = 63, BYTE_BIAS = 64;
constexpr int SUMS_EACH = 2;

INLINE __m256i raw(Words words) { return bits_as<__m256i>(words); }

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }

INLINE Mask at_most(Floats a, Floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }
INLINE Mask at_most(Doubles a, Doubles b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ)); }
INLINE Mask at_most(Words a, Words b) { return _mm256_movemask_ps(bits_as<__m256>(a > b)) ^ 0xff; }

INLINE Words add_short_products(Words sums, Words a, Words b) {
    return sums + bits_as<Words>(_mm256_madd_epi16(raw(a), raw(b)));
}

INLINE Words add_byte_products(Words sums, Words theirs, Words ours, Words next_theirs, Words next_ours) {
    const __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16(raw(theirs), raw(ours)),
                                           _mm256_maddubs_epi16(raw(next_theirs), raw(next_ours)));
    return sums + bits_as<Words>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

#include "../all.h"
