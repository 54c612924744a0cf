// The search on tensor cores, for rows of any width. The block multiplies 256 queries by a tile,
// 16 columns at a time, and fetches the next 16 of both meanwhile.

#define WARPS 8
#define PER_LANE 1
#define BLOCKS_PER_SM 1

#include "tensor_cores.cuh"

struct Filter : TensorFilter {
    struct __align__(32) Buffers {
        half references[2][TILE][24], queries[2][32 * WARPS][24];
        Cells cells;
    };
    Buffers& buffers;
    const half *queries, *references;
    const int depth;
    const half* own_pieces[N_PRODUCTS];  // two lanes copy each row
    bool is_seated;
    int buffer;  // in hand
    Sums products[TILE / STRIP][N_PRODUCTS];

    __device__ Filter(Buffers& buffers, const half* queries, const half* references, int depth, bool)
        : TensorFilter(buffers.cells, buffers.references),
          buffers(buffers),
          queries(queries),
          references(references),
          depth(depth) {}

    __device__ void seat(const int* own, bool is_wanted) {
        is_seated = is_wanted;
#pragma unroll
        for (int i = 0; i < N_PRODUCTS; ++i) {
            const int64 query = __shfl_sync(FULL_WARP, *own, 16 * i + threadIdx.x % 32 / 2);
            own_pieces[i] = queries + query * depth + threadIdx.x % 2 * 8;
        }
    }

    __device__ void fetch(int tile, int column) {
        const int row = threadIdx.x / 2, piece = threadIdx.x % 2 * 8;
        const half* from = references + ((int64)tile * TILE + row) * (depth + 16) + column + piece;
        const unsigned to = shared_address(buffers.references[buffer ^ 1][row] + piece);
        start_copy(to, from);
        if (column + 16 == depth && piece) start_copy(to + 16, from + 8);  // the row's term
#pragma unroll
        for (int i = 0; i < N_PRODUCTS; ++i) {
            const half* own = buffers.queries[buffer ^ 1][threadIdx.x / 32 * 32 + 16 * i + row % 16] + piece;
            if (is_seated) start_copy(shared_address(own), own_pieces[i] + column);
        }
    }

    __device__ void start_with(int tile) { buffer = 0, fetch(tile, 0); }

    template <int NUMBER>
    __device__ __forceinline__ void multiply(const Fragment* ours) {
        const Fragment theirs = load_references<NUMBER * STRIP, 0>(buffers.references[buffer]);
#pragma unroll
        for (int i = 0; i < N_PRODUCTS; ++i) products[NUMBER][i] = multiply_add(ours[i], theirs, products[NUMBER][i]);
        if constexpr (NUMBER + 1 < TILE / STRIP) multiply<NUMBER + 1>(ours);
    }

    __device__ void turn_to(int tile, int next, bool has_next, bool is_wanted) {
#pragma unroll
        for (int i = 0; i < TILE / STRIP * N_PRODUCTS; ++i) products[i / N_PRODUCTS][i % N_PRODUCTS] = {};
#pragma unroll 1
        for (int column = 16; column <= depth; column += 16) {
            finish_copies();
            __syncthreads();
            buffer ^= 1;
            if (column < depth || has_next) fetch(column < depth ? tile : next, column < depth ? column : 0);
            if (!is_wanted) continue;
            Fragment ours[N_PRODUCTS];
#pragma unroll
            for (int i = 0; i < N_PRODUCTS; ++i)
                ours[i] = load_queries(buffers.queries[buffer] + threadIdx.x / 32 * 32 + 16 * i, 0);
            multiply<0>(ours);
        }
    }

    // The limits are added last, since they may have tightened since the tile's first strip.
    __device__ int next_passing(int last, unsigned& mask) const {
#pragma unroll
        for (int strip = 0; strip < TILE / STRIP; ++strip) {
            if (strip <= last) continue;
            Sums sums[N_PRODUCTS];
#pragma unroll
            for (int i = 0; i < 8 * N_PRODUCTS; ++i)
                sums[i / 8].x[i % 8] = products[strip][i / 8].x[i % 8] + limits[i / 8].x[i % 8];
            int terms[8];
#pragma unroll
            for (int j = 0; j < 8; ++j)
                terms[j] = *(const int*)(buffers.references[buffer][strip * STRIP + row_of(j)] + 16);
            if (any_passes(sums, terms)) return mask = mask_of(sums, terms), strip;
        }
        return -1;
    }

    __device__ int first_passing(unsigned& mask) const { return next_passing(-1, mask); }
};

#include "sweep.cuh"
