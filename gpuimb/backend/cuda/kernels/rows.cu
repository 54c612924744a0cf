// Interpolation, and exact arithmetic on small tables.

// source + gap * (partner - source): the difference in the data's type, the rest in float64.
// A block writes `block_rows` whole rows, so writes coalesce and the division is 32-bit.
extern "C" __global__ void blend_rows(const real* __restrict__ values, const int64* __restrict__ source,
                                      const int64* __restrict__ partner, const double* __restrict__ gap, int64 n,
                                      int width, int block_rows, real* __restrict__ out) {
    const int64 first = (int64)blockIdx.x * block_rows;
    const int n_cells = (int)(n - first < block_rows ? n - first : block_rows) * width;
    for (int cell = threadIdx.x; cell < n_cells; cell += blockDim.x) {
        const int64 row = first + cell / width;
        const int column = cell % width;
        const real start = values[source[row] * width + column];
        const real difference = minus(values[partner[row] * width + column], start);
        const double moved = __dadd_rn(widen(start), __dmul_rn(gap[row], widen(difference)));
        store_rounded(out + first * width + cell, moved);
    }
}

// `second` is stored by column, so that a warp reads it in one piece.
extern "C" __global__ void distance_table(const real* first, int64 n_first, const real* second, int64 n_second,
                                          int width, int n_codes, int group, double penalty, double* out) {
    const int64 cell = thread_number();
    if (cell >= n_first * n_second) return;
    const Metric metric = {width, n_codes, group, penalty};
    out[cell] = exact_distance(first + cell / n_second * width, second + cell % n_second, metric, n_second);
}

// One thread a column, strictly in row order.
extern "C" __global__ void running_sum(const real* __restrict__ values, int64 n, int width, real* __restrict__ totals) {
    const int64 column = thread_number();
    if (column >= width) return;
    real total = totals[column];
#pragma unroll 8
    for (int64 row = 0; row < n; ++row) total = plus(total, values[row * width + column]);
    totals[column] = total;
}
