// How the search's rows are grouped. gpuimb/backend/cuda/layout.py has the same figures.

#define GROUP 64  // queries that one warp answers, two a lane
#define STRIP 32  // references that it filters at once
#define TILE 128  // references that share a box
#define AXES 8    // of a box

// The half-precision filter's constants. docs/exactness.md derives its bound.
#define MU 0x1p-9
#define WILD 0x1p27  // a squared length that half precision cannot serve
#define HIGH_UNIT 4096.0
#define LOW_UNIT 2.0

#define NO_ROW 0x7fffffffffffffffll

// Filter space: see cpu_fallback/space.py.
__device__ inline double placed(real value, double centre, double scale) {
    return fmin(fmax((widen(value) - centre) * scale, -1e15), 1e15);
}

// The share of the terms' magnitudes that a tensor core's sum may be out by.
__device__ inline double accumulator_error(int depth) { return (depth + 16) * 0x1p-21; }

__device__ inline bool sorts_before(double key, int64 id, double other_key, int64 other_id) {
    return key < other_key || (key == other_key && id < other_id);
}

// Put an entry into a sorted list, in the place of its last, if it sorts before that.
__device__ inline bool insert(double* keys, int64* ids, int length, double key, int64 id) {
    int slot = length - 1;
    if (!sorts_before(key, id, keys[slot], ids[slot])) return false;
#pragma unroll 1
    for (; slot > 0 && sorts_before(key, id, keys[slot - 1], ids[slot - 1]); --slot) {
        keys[slot] = keys[slot - 1], ids[slot] = ids[slot - 1];
    }
    keys[slot] = key, ids[slot] = id;
    return true;
}
