// The search with a float32 filter. It sums squared differences, so nothing cancels, and it serves
// narrow rows, cards without tensor cores, and the queries that half precision cannot. On narrow
// rows neighbouring warps would want different tiles, so a block is one warp.

#include "layout.cuh"

#define WARPS 1
#define PER_LANE 2
#define BLOCKS_PER_SM 12
#define WORK_SLOT 1

typedef float packed_type;

struct Filter {
    struct Buffers {};
    const float *queries, *references;
    const int depth;
    const float sign;
    const float *seated[PER_LANE], *tile_rows;
    float limits[PER_LANE];

    __device__ Filter(Buffers&, const float* queries, const float* references, int depth, bool is_farthest)
        : queries(queries), references(references), depth(depth), sign(is_farthest ? -1 : 1) {}

    __device__ int seat_of(int bit) const { return bit / STRIP * 32 + threadIdx.x; }
    __device__ int row_of(int bit) const { return bit % STRIP; }

    __device__ void take_limits(const float* by_seat) {
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) limits[i] = by_seat[32 * i + threadIdx.x];
    }

    __device__ void seat(const int* own, bool) {
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) seated[i] = queries + (int64)own[i] * depth;
    }

    __device__ void start_with(int) {}

    __device__ void turn_to(int tile, int, bool, bool) { tile_rows = references + (int64)tile * TILE * depth; }

    // A pair passes if sign times its sum is at most the limit.
    __device__ int next_passing(int strip, unsigned& mask) const {
#pragma unroll 1
        while (++strip < TILE / STRIP) {
            float sums[PER_LANE][STRIP] = {};
            const float4* theirs = (const float4*)(tile_rows + (int64)strip * STRIP * depth);
#pragma unroll 1
            for (int column = 0; column < depth; ++column) {
                const float ours[PER_LANE] = {__ldg(seated[0] + column), __ldg(seated[1] + column)};
#pragma unroll
                for (int j = 0; j < STRIP; j += 4) {
                    const float4 four = __ldg(theirs++);
                    const float values[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
                    for (int i = 0; i < 4 * PER_LANE; ++i) {
                        const float difference = ours[i / 4] - values[i % 4];
                        sums[i / 4][j + i % 4] = fmaf(difference, difference, sums[i / 4][j + i % 4]);
                    }
                }
            }
            mask = 0;
#pragma unroll
            for (int bit = 0; bit < PER_LANE * STRIP; ++bit) {
                mask |= (unsigned)(sign * sums[bit / STRIP][bit % STRIP] <= limits[bit / STRIP]) << bit;
            }
            if (__any_sync(FULL_WARP, mask)) return strip;
        }
        return -1;
    }

    __device__ int first_passing(unsigned& mask) const { return next_passing(-1, mask); }
};

__device__ inline bool filter_serves(const double*) { return true; }

template <typename Terms>
__device__ inline float filter_limit(double reach, double length, const double*, bool is_farthest, const Terms& terms) {
    const double slack = length * 0x1p-22 + terms.floor;
    if (!is_farthest) {
        reach = (reach + slack) * (1 + terms.rounding);
        return fmin(reach * reach, 3e38);
    }
    // A clamped row is further away than it seems.
    reach = length < 1e13 ? fmax(reach * (1 - terms.rounding) - slack, 0.0) : 0.0;
    return -fmin(reach * reach, 1e29);
}

#include "sweep.cuh"
