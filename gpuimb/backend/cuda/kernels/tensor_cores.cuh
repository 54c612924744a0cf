// What the two half-precision filters share. A pair passes if its query's limit plus the product of
// its rows is at least its reference's term. docs/exactness.md proves the bound.

#include "layout.cuh"

typedef half packed_type;
#define WORK_SLOT 0

// wmma's 16 x 16 x 16 shape, as PTX, which needs no CUDA header.
struct Fragment {
    unsigned x[8];
};
struct Sums {
    float x[8];
};
#define EIGHT(how, f) \
    how(f.x[0]), how(f.x[1]), how(f.x[2]), how(f.x[3]), how(f.x[4]), how(f.x[5]), how(f.x[6]), how(f.x[7])
#define FIRST_EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"

__device__ __forceinline__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Rows lie an odd number of 16-byte pieces apart in shared memory, which avoids bank conflicts.
template <int STRIDE>
__device__ __forceinline__ Fragment load_queries(const half (*rows)[STRIDE], int column) {
    Fragment a;
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8], %9;"
                 : EIGHT("=r", a)
                 : "r"(shared_address(*rows + column)), "n"(STRIDE)
                 : "memory");
    return a;
}
// The offset is a constant, so that one address serves a whole tile.
template <int ROW, int COLUMN, int STRIDE>
__device__ __forceinline__ Fragment load_references(const half (*rows)[STRIDE]) {
    Fragment b;
    asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8+%9], %10;"
                 : EIGHT("=r", b)
                 : "r"(shared_address(rows)), "n"(2 * (ROW * STRIDE + COLUMN)), "n"(STRIDE)
                 : "memory");
    return b;
}
__device__ __forceinline__ Sums multiply_add(const Fragment& a, const Fragment& b, const Sums& c) {
    Sums d;
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 " FIRST_EIGHT
                 ", {%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}"
                 ", {%24, %25, %26, %27, %28, %29, %30, %31};"
                 : EIGHT("=f", d)
                 : EIGHT("r", a), EIGHT("r", b), EIGHT("f", c));
    return d;
}

// Sixteen bytes, which have arrived only after `finish_copies`.
__device__ __forceinline__ void start_copy(unsigned to, const void* from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :
                 : "r"(to), "l"(__cvta_generic_to_global(from))
                 : "memory");
#else
    *(uint4*)__cvta_shared_to_generic(to) = *(const uint4*)from;
#endif
}
__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

// Which cells of a 16 x 16 product a lane holds: a byte for each of its eight, 16 query + reference.
// That differs between GPUs and is not published, so the whole block finds it out, by loading a
// matrix whose cells hold their own numbers.
__device__ inline uint64 own_cells(void* scratch) {
    for (int cell = threadIdx.x; cell < 256; cell += blockDim.x) ((float*)scratch)[cell] = cell;
    __syncthreads();
    Sums numbers;
    asm volatile("wmma.load.c.sync.aligned.row.m16n16k16.shared.f32 " FIRST_EIGHT ", [%8], 16;"
                 : EIGHT("=f", numbers)
                 : "r"(shared_address(scratch))
                 : "memory");
    uint64 cells = 0;
#pragma unroll
    for (int j = 0; j < 8; ++j) cells |= (uint64)(unsigned)numbers.x[j] << 8 * j;
    return cells;
}

// The block passes a barrier between making one of these and using it.
struct TensorFilter {
    static const int N_PRODUCTS = 2 * PER_LANE;  // for each strip
    struct __align__(8) Cells {
        unsigned char of_lane[32][8];
    };  // kept here to spare registers
    const Cells& cells;
    Sums limits[N_PRODUCTS];

    __device__ TensorFilter(Cells& cells, void* scratch) : cells(cells) {
        const uint64 own = own_cells(scratch);
        if (threadIdx.x < 32) *(uint64*)cells.of_lane[threadIdx.x] = own;
    }

    // In a mask, bit 8 i + j stands for cell j of the product with the warp's queries 16 i and on.
    __device__ int seat_of(int bit) const { return bit / 8 * 16 + cells.of_lane[threadIdx.x % 32][bit % 8] / 16; }
    __device__ int row_of(int bit) const { return cells.of_lane[threadIdx.x % 32][bit % 8] % 16; }

    __device__ void take_limits(const float* by_seat) {
#pragma unroll
        for (int bit = 0; bit < 8 * N_PRODUCTS; ++bit) limits[bit / 8].x[bit % 8] = by_seat[seat_of(bit)];
    }

    // Terms are positive, so floats can be compared as integers, of which one instruction takes the
    // greatest of three.
    __device__ __forceinline__ bool any_passes(const Sums* sums, const int* terms) const {
        bool any = false;
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            int most = __float_as_int(sums[0].x[j]);
#pragma unroll
            for (int i = 1; i < N_PRODUCTS; ++i) most = max(most, __float_as_int(sums[i].x[j]));
            any |= most >= terms[j];
        }
        return __any_sync(FULL_WARP, any);
    }

    __device__ __forceinline__ unsigned mask_of(const Sums* sums, const int* terms) const {
        unsigned mask = 0;
#pragma unroll
        for (int bit = 0; bit < 8 * N_PRODUCTS; ++bit) {
            mask |= (unsigned)(__float_as_int(sums[bit / 8].x[bit % 8]) >= terms[bit % 8]) << bit;
        }
        return mask;
    }
};

__device__ inline bool filter_serves(const double* sizes) { return sizes[0] < WILD; }

template <typename Terms>
__device__ inline float filter_limit(double reach, double, const double* sizes, bool is_farthest, const Terms& terms) {
    const double norm = sizes[0], moved = sizes[1], sign = is_farthest ? -1 : 1;
    reach = fmin(fmax(terms.gain * reach + sign * (terms.gain * terms.floor + moved), 0.0), 1e14);
    const double squared = reach * reach * (1 + sign * MU);
    return terms.lift + sign * (squared - norm) + 3 * accumulator_error(terms.depth) * (norm + squared + terms.lift);
}
