// The walk with a float32 filter. It sums squared differences, so nothing cancels, and it serves
// narrow rows, cards without tensor cores, and the queries that half precision cannot.

#include "layout.cuh"

typedef float packed_type;
#define WORK_SLOT 1

struct Filter {
    struct Scratch { float limits[GROUP]; };
    Scratch& scratch;
    const float *queries, *references;
    const int depth;
    const float sign;

    __device__ Filter(Scratch& scratch, const float* queries, const float* references, int depth, bool farthest)
        : scratch(scratch), queries(queries), references(references), depth(depth), sign(farthest ? -1 : 1) {}

    __device__ bool serves(const double*, int64) const { return true; }
    __device__ void shut(int place) { scratch.limits[place] = -3e38f; }
    __device__ void refresh() {}

    // A pair passes if sign times its sum is at most the limit.
    __device__ void open(
        int place, double reach, double length, const double*, int64, double, double rounding, double floor) {
        const double slack = length * 0x1p-22 + floor;
        if (sign > 0) {
            reach = (reach + slack) * (1 + rounding);
            scratch.limits[place] = (float)fmin(reach * reach, 3e38);
        } else {  // a clamped row is further away than it seems
            reach = length < 1e13 ? fmax(reach * (1 - rounding) - slack, 0.0) : 0.0;
            scratch.limits[place] = (float)-fmin(reach * reach, 1e29);
        }
    }

    // Whether any pair passes. If so, `masks` has the strip's passing rows for the lane's queries.
    __device__ bool passing(int strip, int lane, unsigned* masks) const {
        float sums[2][STRIP] = {};
        const float4* theirs = (const float4*)(references + (int64)strip * depth);
#pragma unroll 1
        for (int column = 0; column < depth; ++column) {
            const float ours[2] = {__ldg(queries + column * GROUP + lane), __ldg(queries + column * GROUP + 32 + lane)};
#pragma unroll
            for (int j = 0; j < STRIP; j += 4) {
                const float4 four = __ldg(theirs++);
                const float values[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
                for (int i = 0; i < 8; ++i) {
                    const float difference = ours[i / 4] - values[i % 4];
                    sums[i / 4][j + i % 4] = fmaf(difference, difference, sums[i / 4][j + i % 4]);
                }
            }
        }
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const float limit = scratch.limits[32 * i + lane];
            masks[i] = 0;
#pragma unroll
            for (int j = 0; j < STRIP; ++j) masks[i] |= (unsigned)(sign * sums[i][j] <= limit) << j;
        }
        return __any_sync(FULL_WARP, masks[0] | masks[1]);
    }
};

#include "walk.cuh"
