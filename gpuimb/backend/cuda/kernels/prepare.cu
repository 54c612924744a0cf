// Rows made ready for the filter. One thread a row.

// Sorting by this digest brings copies of a row together.
extern "C" __global__ void digest_rows(
    const real* values, const int64* rows, int64 n, int width, uint64* digests) {
    const int64 i = thread_number();
    if (i >= n) return;
    const real* row = values + rows[i] * width;
    uint64 digest = 0;
    for (int j = 0; j < width; ++j) {
        digest = (digest + (uint64)__double_as_longlong(widen(row[j]))) * 0x9E3779B97F4A7C15ull;
        digest ^= digest >> 29;
    }
    digests[i] = digest;
}

extern "C" __global__ void mark_changes(
    const real* values, const int64* rows, int64 n, int width, bool* differs_from_last) {
    const int64 i = thread_number();
    if (i >= n) return;
    bool differs = i == 0;
    if (!differs) {
        const real* row = values + rows[i] * width;
        const real* last = values + rows[i - 1] * width;
        for (int j = 0; j < width && !differs; ++j) differs = widen(row[j]) != widen(last[j]);
    }
    differs_from_last[i] = differs;
}

// Filter space (see cpu_fallback/space.py) times `sign`, laid out as [tile][depth][tile_rows] so
// that the filter's loads are wide and contiguous. A category is one of `buckets` indicators, and
// padding is zero. A norm is infinite where the row may have been clamped.
extern "C" __global__ void pack_rows(
    const real* values, const int64* rows, int64 n, int64 n_padded, int width,
    const double* centre, double scale, double clamp, double unclamped,
    double sign, int depth, int tile_rows, float* packed, double* norms) {
    const int64 i = thread_number();
    if (i >= n_padded) return;
    const real* row = values + (i < n ? rows[i] : 0) * width;
    float* out = packed + i / tile_rows * depth * tile_rows + i % tile_rows;
    double norm = 0.0;
    for (int j = 0; j < depth; ++j) {
        double value = 0.0;
        if (i < n && j < width) {
            value = fmin(fmax((widen(row[j]) - centre[j]) * scale, -clamp), clamp);
        }
        const float rounded = (float)(sign * value);
        out[(int64)j * tile_rows] = rounded;
        norm += (double)rounded * rounded;
    }
    norms[i] = norm < unclamped ? norm : __longlong_as_double(0x7ff0000000000000ll);
}
