// The few AVX-512 instructions that the kernels use, spelt out, so that any x86 can test that path.

#pragma once

#include <stdint.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the names are Intel's
using __m512i = int32_t __attribute__((vector_size(64)));
constexpr int _CMP_LE_OQ = 18;

template <typename Vector>
static Vector fused(Vector a, Vector b, Vector c) {
    for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) {
        if constexpr (sizeof a[0] == 4)
            c[i] = __builtin_fmaf(a[i], b[i], c[i]);
        else
            c[i] = __builtin_fma(a[i], b[i], c[i]);
    }
    return c;
}

template <typename Vector>
static uint16_t mask_of_at_most(Vector a, Vector b, int /*comparison*/ = _CMP_LE_OQ) {
    uint16_t mask = 0;
    for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) mask |= (a[i] <= b[i]) << i;
    return mask;
}

template <typename A, typename B>
static __m512i with_products(__m512i sums, __m512i a, __m512i b) {
    A ours[64 / sizeof(A)];
    B theirs[64 / sizeof(B)];
    memcpy(ours, &a, 64);
    memcpy(theirs, &b, 64);
    for (unsigned i = 0; i < 64 / sizeof(A); ++i) sums[i * sizeof(A) / 4] += ours[i] * theirs[i];
    return sums;
}

#define _mm512_fmadd_ps fused
#define _mm512_fmadd_pd fused
#define _mm512_cmp_ps_mask mask_of_at_most
#define _mm512_cmp_pd_mask mask_of_at_most
#define _mm512_cmple_epi32_mask mask_of_at_most
#define _mm512_dpwssd_epi32 with_products<int16_t, int16_t>
#define _mm512_dpbusd_epi32 with_products<uint8_t, int8_t>
// NOLINTEND(bugprone-reserved-identifier)
