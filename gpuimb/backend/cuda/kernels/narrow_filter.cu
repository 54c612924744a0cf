// The search on tensor cores, for rows of DEPTH columns, which is at most 64. A warp keeps its
// queries in registers. The block shares each tile, and fetches the next while it filters one.

#define WARPS 4
#define PER_LANE 2
#define BLOCKS_PER_SM (DEPTH <= 32 && __CUDA_ARCH__ >= 900 ? 3 : 2)  // more would spill registers

#include "tensor_cores.cuh"

struct Filter : TensorFilter {
    typedef half Row[DEPTH + 8];
    static const int PIECES = sizeof(Row) / 16;  // of 16 bytes: an odd number
    static const int BUFFER_BYTES = TILE * sizeof(Row);
    struct __align__(32) Buffers {
        Row rows[2 * TILE];
        Cells cells;
    };
    Buffers& buffers;
    const half* queries;
    const uint4* piece_source;  // of the middle one that this thread copies, in the first tile
    unsigned piece_address;
    unsigned term_addresses[8];  // in the first strip of the first buffer
    Fragment seated[N_PRODUCTS][DEPTH / 16];
    unsigned in_hand;  // the offset of the buffer that is being filtered

    __device__ Filter(Buffers& buffers, const half* queries, const half* references, int, bool)
        : TensorFilter(buffers.cells, buffers.rows), buffers(buffers), queries(queries) {
        const int own_piece = threadIdx.x / 32 * 32 * PIECES + PIECES / 2 * 32 + threadIdx.x % 32;
        piece_source = (const uint4*)references + own_piece,
        piece_address = shared_address(buffers.rows) + 16 * own_piece;
        asm volatile("" : "+l"(piece_source), "+r"(piece_address));  // or they are worked out again for every tile
    }

    // The queries pass through the tiles' buffers, which just hold them.
    __device__ void seat(const int* own, bool is_wanted) {
        if (!is_wanted) return;
        auto* rows = buffers.rows + threadIdx.x / 32 * 32 * PER_LANE;
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
#pragma unroll
            for (int column = 0; column < DEPTH; column += 8) {
                start_copy(shared_address(rows[32 * i + threadIdx.x % 32] + column),
                           queries + (int64)own[i] * DEPTH + column);
            }
        }
#pragma unroll
        for (int j = 0; j < 8; ++j) term_addresses[j] = shared_address(buffers.rows[row_of(j)] + DEPTH);
        finish_copies();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < N_PRODUCTS; ++i) {
#pragma unroll
            for (int step = 0; step < DEPTH / 16; ++step) seated[i][step] = load_queries(rows + 16 * i, 16 * step);
        }
    }

    // A tile is stored just as a buffer holds it.
    __device__ void fetch(int tile, unsigned offset) {
        const uint4* from = piece_source + (int64)tile * (TILE * PIECES);
#pragma unroll
        for (int i = -(PIECES / 2); i <= PIECES / 2; ++i)
            start_copy(piece_address + offset + 32 * 16 * i, from + 32 * i);
    }

    __device__ void start_with(int tile) { fetch(tile, 0), in_hand = BUFFER_BYTES; }

    __device__ void turn_to(int, int next, bool has_next, bool) {
        finish_copies();
        __syncthreads();
        if (has_next) fetch(next, in_hand);
        in_hand ^= BUFFER_BYTES;
    }

    // What follows a reference's columns: its term, and that of the row in its place a strip on.
    template <int ROW>
    __device__ __forceinline__ void load_terms(int* terms, int* next_terms, int first_row = 0) const {
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            asm volatile("ld.shared.v2.b32 {%0, %1}, [%2+%3];"
                         : "=r"(terms[j]), "=r"(next_terms[j])
                         : "r"(term_addresses[j] + first_row * PIECES * 16), "n"(ROW * PIECES * 16)
                         : "memory");
        }
    }

    template <int ROW, int STEP = 0>
    __device__ __forceinline__ void multiply(Sums* sums, int first_row = 0) const {
        const Fragment theirs = load_references<ROW, 16 * STEP>(buffers.rows + first_row);
#pragma unroll
        for (int i = 0; i < N_PRODUCTS; ++i)
            sums[i] = multiply_add(seated[i][STEP], theirs, STEP ? sums[i] : limits[i]);
        if constexpr (STEP + 1 < DEPTH / 16) multiply<ROW, STEP + 1>(sums, first_row);
    }

    // Most tiles have no pair that passes, so they get code with no loop and no address to work out.
    template <int ROW>
    __device__ __forceinline__ int passing_from(unsigned& mask) const {
        int terms[2][8];
        Sums sums[N_PRODUCTS];
        load_terms<ROW>(terms[0], terms[1]);
        multiply<ROW>(sums);
        if (any_passes(sums, terms[0])) return mask = mask_of(sums, terms[0]), ROW % TILE / STRIP;
        multiply<ROW + STRIP>(sums);
        if (any_passes(sums, terms[1])) return mask = mask_of(sums, terms[1]), ROW % TILE / STRIP + 1;
        if constexpr ((ROW + 2 * STRIP) % TILE)
            return passing_from<ROW + 2 * STRIP>(mask);
        else
            return -1;
    }

    __device__ int first_passing(unsigned& mask) const {
        return in_hand ? passing_from<TILE>(mask) : passing_from<0>(mask);
    }

    __device__ int next_passing(int strip, unsigned& mask) const {
#pragma unroll 1
        while (++strip < TILE / STRIP) {
            int terms[2][8];
            Sums sums[N_PRODUCTS];
            const int first_row = (in_hand ? TILE : 0) + strip * STRIP;
            load_terms<0>(terms[0], terms[1], first_row);
            multiply<0>(sums, first_row);
            if (any_passes(sums, terms[0])) return mask = mask_of(sums, terms[0]), strip;
        }
        return -1;
    }
};

// For the self-check, by one warp: 1 plus the same 16 x 16 product, added `n_steps` times.
extern "C" __global__ void add_products(const half* queries, const half* references, int n_steps, float* out) {
    __shared__ __align__(32) half rows[32][24];
    const uint64 cells = own_cells(rows);
    __syncthreads();
    for (int j = 0; j < 16; ++j)
        rows[threadIdx.x][j] = (threadIdx.x < 16 ? queries : references)[threadIdx.x % 16 * 16 + j];
    __syncthreads();
    const Fragment a = load_queries(rows, 0), b = load_references<16, 0>(rows);
    Sums sums = {{1, 1, 1, 1, 1, 1, 1, 1}};
#pragma unroll 1
    for (int step = 0; step < n_steps; ++step) sums = multiply_add(a, b, sums);
#pragma unroll
    for (int j = 0; j < 8; ++j) out[cells >> 8 * j & 255] = sums.x[j];
}

#include "sweep.cuh"
