// Interpolation: source + gap * (partner - source). The difference is in the rows' own type, and
// the rest in float64.

#pragma once

template <typename Real>
static void blend_some(const Real* values, int64 width, const int64* source, const int64* partner, const double* gap,
                       int64 n, Real* __restrict out) {
    for (int64 i = 0; i < n; ++i) {
        const int64 ahead = lesser(i + 8, n - 1);
        prefetch(values + source[ahead] * width, lesser<int64>(width * sizeof(Real), 256));
        prefetch(values + partner[ahead] * width, lesser<int64>(width * sizeof(Real), 256));
        const Real *start = values + source[i] * width, *end = values + partner[i] * width;
        for (int64 j = 0; j < width; ++j)
            out[i * width + j] = static_cast<Real>(start[j] + gap[i] * double{end[j] - start[j]});
    }
}

template <typename Real>
static int blend_rows(const Real* values, int64 width, const int64* source, const int64* partner, const double* gap,
                      int64 n, Real* out, int64 row_step, int64 column_step) {
    if (row_step == width && column_step == 1) {
        blend_some(values, width, source, partner, gap, n, out);
        return DONE;
    }
    // For output stored by column: blend a few rows in cache, then write each column's run.
    constexpr int64 RUN = 128;
    Scratch scratch;
    auto* rows = scratch.take<Real>(RUN * width);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 first = 0; first < n; first += RUN) {
        const int64 size = lesser(RUN, n - first);
        blend_some(values, width, source + first, partner + first, gap + first, size, rows);
        for (int64 j = 0; j < width; ++j) {
            for (int64 i = 0; i < size; ++i) out[(first + i) * row_step + j * column_step] = rows[i * width + j];
        }
    }
    return DONE;
}

// The steps are how far apart the output's rows and columns lie, in cells.
KERNEL(blend)
(const void* values, int64 width, int64 is_double, const int64* source, const int64* partner, const double* gap,
 int64 n, void* out, int64 row_step, int64 column_step) {
    if (is_double)
        return blend_rows(static_cast<const double*>(values), width, source, partner, gap, n, static_cast<double*>(out),
                          row_step, column_step);
    return blend_rows(static_cast<const float*>(values), width, source, partner, gap, n, static_cast<float*>(out),
                      row_step, column_step);
}
