// Which of the other files' kernels this processor, and its operating system, can run.

#include "../common.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

EXPORTED const char* paths() {
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (__get_cpuid(1, &a, &b, &c, &d) == 0 || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return "plain";
    // The registers that the system keeps for each thread.
    unsigned saved = 0;  // NOLINT(misc-const-correctness): the next line sets it
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0 || !has_all(saved, 0x6) ||
        !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2))
        return "plain";
    const bool is_wide = has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) && has_all(saved, 0xe0);
    return is_wide && has_all(c, bit_AVX512VNNI) ? "avx512 avx2 plain" : "avx2 plain";
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

EXPORTED const char* paths() {
    constexpr unsigned long DOT_PRODUCT = 1UL << 20;
    return (getauxval(AT_HWCAP) & DOT_PRODUCT) != 0 ? "neon plain" : "plain";
}
#elif defined(__aarch64__) && defined(__APPLE__)
EXPORTED const char* paths() { return "neon plain"; }
#else
EXPORTED const char* paths() { return "plain"; }
#endif
