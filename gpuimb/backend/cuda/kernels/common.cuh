// Shared by every kernel file. REAL, the data's float type, is defined by the compiler's options.
// Offsets are 64-bit throughout: 100M rows of 32 columns pass 2^31.

typedef REAL real;
typedef long long int64;
typedef unsigned long long uint64;
typedef unsigned short half;  // only its bits are ever handled

enum Kind { NEAREST = 0, FARTHEST = 1, COUNT = 2 };

#define FULL_WARP 0xffffffffu

// CuPy compiles with -ftz=true, which flushes float32 denormals to zero. PTX written out is
// exempt, so these keep the CPU's results for tiny values too.
__device__ inline double widen(float x) {
    double y;
    asm("cvt.f64.f32 %0, %1;" : "=d"(y) : "f"(x));
    return y;
}
__device__ inline void store_rounded(float* out, double x) {
    float y;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(y) : "d"(x));
    *out = y;
}
__device__ inline float minus(float a, float b) {
    float y;
    asm("sub.rn.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
    return y;
}
__device__ inline float plus(float a, float b) {
    float y;
    asm("add.rn.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
    return y;
}
__device__ inline double widen(double x) { return x; }
__device__ inline void store_rounded(double* out, double x) { *out = x; }
__device__ inline double plus(double a, double b) { return a + b; }
__device__ inline double minus(double a, double b) { return a - b; }

__device__ inline int64 thread_number() { return (int64)blockIdx.x * blockDim.x + threadIdx.x; }

struct Metric {
    int width;
    int n_codes;
    int group;
    double penalty;
};

// The defining distance: float64, in column order. The _rn intrinsics are never fused.
// `step` is how far apart b's columns lie.
__device__ inline double exact_distance(const real* a, const real* b, const Metric& metric, int64 step = 1) {
    const int n_numeric = metric.width - metric.n_codes;
    double total = 0.0;
    if (metric.group == 1) {
#pragma unroll 4
        for (int j = 0; j < n_numeric; ++j) {
            const double difference = widen(a[j]) - widen(b[j * step]);
            total = __dadd_rn(total, __dmul_rn(difference, difference));
        }
    } else {
#pragma unroll 1
        for (int start = 0; start < n_numeric; start += metric.group) {
            double run = 0.0;
#pragma unroll 1
            for (int j = start; j < start + metric.group; ++j) {
                run += fabs(widen(a[j]) - widen(b[j * step]));
            }
            total = __dadd_rn(total, __dmul_rn(run, run));
        }
    }
    int mismatches = 0;
#pragma unroll 1
    for (int j = n_numeric; j < metric.width; ++j) mismatches += a[j] != b[j * step];
    return __dadd_rn(total, __dmul_rn(metric.penalty, (double)mismatches));
}
