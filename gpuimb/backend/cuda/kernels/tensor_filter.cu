// The walk with a half-precision filter on tensor cores. Each sum starts from its query's limit and
// takes in its reference's term as two more columns, so a pair passes if its sum is negative.
// Nothing here knows which lane holds which cell. docs/exactness.md proves the bound.

#include "layout.cuh"

typedef half packed_type;
#define WORK_SLOT 0

// wmma's 16 x 16 x 16 shape, as PTX, which needs no CUDA header.
struct Halves { unsigned x[8]; };
struct Sums { float x[8]; };
#define EIGHT(how, f) how(f.x[0]), how(f.x[1]), how(f.x[2]), how(f.x[3]), how(f.x[4]), how(f.x[5]), how(f.x[6]), how(f.x[7])
#define FIRST_EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"

__device__ __forceinline__ void load_queries(Halves& a, const half* from) {
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.global.f16 " FIRST_EIGHT ", [%8], 16;"
                 : EIGHT("=r", a) : "l"(__cvta_generic_to_global(from)));
}
__device__ __forceinline__ void load_references(Halves& b, const half* from) {
    asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.global.f16 " FIRST_EIGHT ", [%8], 16;"
                 : EIGHT("=r", b) : "l"(__cvta_generic_to_global(from)));
}
// Sums lie in shared memory by column, so that lanes read their own queries without bank conflicts.
__device__ __forceinline__ void load_sums(Sums& c, const float* from) {
    asm volatile("wmma.load.c.sync.aligned.col.m16n16k16.shared.f32 " FIRST_EIGHT ", [%8], 64;"
                 : EIGHT("=f", c) : "r"((unsigned)__cvta_generic_to_shared(from)) : "memory");
}
__device__ __forceinline__ void store_sums(const Sums& d, float* to) {
    asm volatile("wmma.store.d.sync.aligned.col.m16n16k16.shared.f32 [%8], " FIRST_EIGHT ", 64;"
                 : : EIGHT("f", d), "r"((unsigned)__cvta_generic_to_shared(to)) : "memory");
}
__device__ __forceinline__ Sums multiply_add(const Halves& a, const Halves& b, const Sums& c) {
    Sums d;
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 " FIRST_EIGHT
                 ", {%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}"
                 ", {%24, %25, %26, %27, %28, %29, %30, %31};"
                 : EIGHT("=f", d) : EIGHT("r", a), EIGHT("r", b), EIGHT("f", c));
    return d;
}

struct Filter {
    struct __align__(32) Scratch { float cells[16][GROUP], limits[GROUP]; };
    Scratch& scratch;
    const half *queries, *references;
    const int depth;
    const double sign;
    Sums starts[GROUP / 16];

    __device__ Filter(Scratch& scratch, const half* queries, const half* references, int depth, bool farthest)
        : scratch(scratch), queries(queries), references(references), depth(depth), sign(farthest ? -1 : 1) {}

    __device__ bool serves(const double* sizes, int64 query) const { return sizes[2 * query] < WILD; }
    __device__ void shut(int place) { scratch.limits[place] = 1e30f; }

    __device__ void open(
        int place, double reach, double, const double* sizes, int64 query, double gain, double, double floor) {
        const double norm = sizes[2 * query], moved = sizes[2 * query + 1];
        reach = fmin(fmax(gain * reach + sign * (gain * floor + moved), 0.0), 1e14);
        const double squared = reach * reach * (1 + sign * MU);
        const double start = sign * (norm - squared) - 3 * accumulator_error(depth) * (norm + squared + 1);
        scratch.limits[place] = (float)fmin(start, 1.5 * WILD);  // so that a wild reference passes
    }

    // Turns the limits into what the sums start from.
    __device__ void refresh() {
        const int lane = threadIdx.x % 32;
        __syncwarp();
#pragma unroll 1
        for (int j = 0; j < 16; ++j) {
            scratch.cells[j][lane] = scratch.limits[lane], scratch.cells[j][32 + lane] = scratch.limits[32 + lane];
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < GROUP / 16; ++i) load_sums(starts[i], scratch.cells[0] + 16 * i);
    }

    // Whether any pair passes. If so, `masks` has the strip's passing rows for the lane's queries.
    __device__ bool passing(int strip, int lane, unsigned* masks) {
        Sums sums[STRIP / 16][GROUP / 16];
        const half *ours = queries, *theirs = references + (int64)strip * depth;
        auto add_sixteen_columns = [&](const Sums* first, const Sums* second) {
            Halves a, b[STRIP / 16];
            load_references(b[0], theirs), load_references(b[1], theirs + 256);
#pragma unroll
            for (int i = 0; i < GROUP / 16; ++i) {
                load_queries(a, ours + 256 * i);
                sums[0][i] = multiply_add(a, b[0], first[i]), sums[1][i] = multiply_add(a, b[1], second[i]);
            }
            ours += 16 * GROUP, theirs += 16 * STRIP;
        };
        __syncwarp();
        add_sixteen_columns(starts, starts);
#pragma unroll 1
        for (int column = 16; column < depth; column += 16) add_sixteen_columns(sums[0], sums[1]);
        int signs = 0;
#pragma unroll
        for (int i = 0; i < 64; ++i) signs |= __float_as_int(sums[i / 32][i / 8 % 4].x[i % 8]);
        if (!__any_sync(FULL_WARP, signs < 0)) return false;
        masks[0] = masks[1] = 0;
#pragma unroll
        for (int part = 0; part < STRIP / 16; ++part) {
            __syncwarp();
#pragma unroll
            for (int i = 0; i < GROUP / 16; ++i) store_sums(sums[part][i], scratch.cells[0] + 16 * i);
            __syncwarp();
#pragma unroll 4
            for (int j = 0; j < 16; ++j) {
                masks[0] |= __float_as_uint(scratch.cells[j][lane]) >> 31 << (16 * part + j);
                masks[1] |= __float_as_uint(scratch.cells[j][32 + lane]) >> 31 << (16 * part + j);
            }
        }
        return true;
    }
};

// For the self-check, by one warp: 1 plus the same 16 x 16 product, added `n_steps` times.
extern "C" __global__ void add_products(const half* queries, const half* references, int n_steps, float* out) {
    __shared__ Filter::Scratch scratch;
    Halves a, b;
    Sums sums = {{1, 1, 1, 1, 1, 1, 1, 1}};
    load_queries(a, queries), load_references(b, references);
#pragma unroll 1
    for (int step = 0; step < n_steps; ++step) sums = multiply_add(a, b, sums);
    store_sums(sums, scratch.cells[0]);
    __syncwarp();
    for (int cell = threadIdx.x; cell < 256; cell += 32) out[cell] = scratch.cells[cell % 16][cell / 16];
}

#include "walk.cuh"
