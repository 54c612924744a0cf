// How the search's rows are grouped. gpuimb/backend/cuda/layout.py has the same figures.

#define STRIP 16  // references that a warp filters at once
#define TILE 128  // references that share a box
#define AXES 8    // of a box
#define PARTS 4   // that each round of sorting cuts a segment into
#define LEAF 256  // rows in the smallest segment that is cut

// The half-precision filter's constants. docs/exactness.md derives its bound.
#define MU 0x1p-9
#define WILD 0x1p27  // a squared length that half precision cannot serve

// Filter space: see cpu_fallback/space.py.
__device__ inline double placed(real value, double centre, double scale) {
    return fmin(fmax((widen(value) - centre) * scale, -1e15), 1e15);
}

// The share of the terms' magnitudes that a tensor core's sum may be out by.
__device__ inline double accumulator_error(int depth) { return (depth + 16) * 0x1p-21; }
