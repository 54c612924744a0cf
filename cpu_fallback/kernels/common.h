// Shared by every kernel. Each file in processors/ defines its vectors, and then includes all.h,
// so the same source is compiled once for each instruction set.
//
// Nothing here uses the C++ library or throws. Sums of the defining distance are never fused or
// reordered: see docs/exactness.md.

#pragma once

#include <stdint.h>
#include <stdlib.h>

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))

using int64 = int64_t;
using Mask = uint64_t;

constexpr int LANES = 64;  // rows in a panel, and bits in a mask
constexpr double INFINITE = __builtin_inf();
constexpr float INFINITE_FLOAT = __builtin_inff();

// What each kernel returns.
enum Status : int { DONE = 0, NO_MEMORY = 1 };

template <typename T>
INLINE T lesser(T a, T b) {
    return b < a ? b : a;
}

template <typename T>
INLINE T greater(T a, T b) {
    return a < b ? b : a;
}

template <typename T>
INLINE void exchange(T& a, T& b) {
    const T was = a;
    a = b;
    b = was;
}

template <typename To, typename From>
INLINE To bits_as(From from) {
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

// The lowest bit that is set, which is then cleared.
INLINE int pop_lane(Mask& mask) {
    const int lane = __builtin_ctzll(mask);
    mask &= mask - 1;
    return lane;
}

INLINE void prefetch(const void* start, int64 n_bytes) {
    for (int64 at = 0; at < n_bytes; at += 64) __builtin_prefetch(static_cast<const char*>(start) + at);
}

namespace {

// Zeroed memory that starts on a cache line, and lasts until the kernel returns.
class Scratch {
public:
    Scratch() = default;
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    ~Scratch() {
        while (last != nullptr) {
            void* block = last;
            last = *static_cast<void**>(block);
            free(block);
        }
    }

    // Look at `has_failed` before using what this returns.
    template <typename T>
    T* take(int64 n) {
        void* block = calloc(n * sizeof(T) + 128, 1);
        has_failed |= block == nullptr;
        if (block == nullptr) return nullptr;
        *static_cast<void**>(block) = last;
        last = block;
        return reinterpret_cast<T*>(static_cast<char*>(block) + 128 - reinterpret_cast<uintptr_t>(block) % 64);
    }

    bool has_failed = false;

private:
    void* last = nullptr;
};

}  // namespace
