// What is the same for vectors of any width. The file in processors/ has defined the rest.

#pragma once

constexpr int N_FLOATS = sizeof(Floats) / sizeof(float), N_DOUBLES = sizeof(Doubles) / sizeof(double);
constexpr int N_VECTORS = LANES / N_FLOATS;  // in one column of a panel

using HalfFloats = float __attribute__((vector_size(sizeof(Floats) / 2)));

template <typename Vector, typename T>
INLINE Vector load(const T* from) {
    Vector vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
}

template <typename Vector, typename T>
INLINE void store(T* to, Vector vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
}

INLINE Floats repeated(float value) { return value - Floats{}; }
INLINE Doubles repeated(double value) { return value - Doubles{}; }
INLINE Words repeated(int32_t value) { return value - Words{}; }

INLINE Doubles load_doubles(const double* from) { return load<Doubles>(from); }
INLINE Doubles load_doubles(const float* from) { return __builtin_convertvector(load<HalfFloats>(from), Doubles); }

template <typename Vector>
INLINE Vector least(Vector a, Vector b) {
    return a < b ? a : b;
}

template <typename Vector>
INLINE Vector greatest(Vector a, Vector b) {
    return a > b ? a : b;
}

INLINE double sum_of(Doubles vector) {
    double total = 0.0;
    for (int i = 0; i < N_DOUBLES; ++i) total += vector[i];
    return total;
}

// Which of 64 values are at most a limit.
INLINE Mask lanes_under(const float* values, float limit) {
    Mask mask = 0;
    for (int i = 0; i < LANES; i += N_FLOATS) mask |= at_most(load<Floats>(values + i), repeated(limit)) << i;
    return mask;
}
