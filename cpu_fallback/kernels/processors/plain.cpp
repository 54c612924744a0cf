// For any processor: the compiler turns these into whatever the platform always has.

#include "../common.h"

#define KERNEL(name) EXPORTED int plain_##name

using Floats = float __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(16)));
using Words = int32_t __attribute__((vector_size(16)));

constexpr int LARGEST_BYTE = 127, BYTE_BIAS = 0;
constexpr int SUMS_EACH = 2;  // vectors of sums for each of four queries, which registers must hold

template <typename Vector>
INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
    return a * b + c;
}

// A bit for each lane.
template <typename Vector>
INLINE Mask at_most(Vector a, Vector b) {
    const auto is_set = a <= b;
    Mask mask = 0;
    for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) mask |= is_set[i] & (1 << i);
    return mask;
}

// The signed part of a word that starts at a bit.
template <int BITS>
INLINE Words part_of(Words words, int first) {
    using Unsigned = uint32_t __attribute__((vector_size(16)));
    return bits_as<Words>(bits_as<Unsigned>(words) << (32 - BITS - first)) >> (32 - BITS);
}

// Adds to each sum the products of the two halves of its words.
INLINE Words add_short_products(Words sums, Words a, Words b) {
    return sums + part_of<16>(a, 0) * part_of<16>(b, 0) + part_of<16>(a, 16) * part_of<16>(b, 16);
}

// Adds to each sum the products of the bytes of two pairs of words.
INLINE Words add_byte_products(Words sums, Words theirs, Words ours, Words next_theirs, Words next_ours) {
    for (int first = 0; first < 32; first += 8) {
        sums += part_of<8>(theirs, first) * part_of<8>(ours, first) +
                part_of<8>(next_theirs, first) * part_of<8>(next_ours, first);
    }
    return sums;
}

#include "../all.h"
