// Sums of distances, from their squares.

#pragma once

// Float32's precision, without its overflow and underflow (Veltkamp's splitting).
INLINE double to_24_bits(double value) {
    const double scaled = value * (0x1p29 + 1.0);
    return scaled - (scaled - value);
}

// Each row's roots, added from left to right.
KERNEL(root_sums)(const double* squared, int64 n_rows, int64 width, int64 is_rounded, double* out) {
    double roots[LANES], total = 0.0;
    for (int64 at = 0, row = 0, column = 0; at < n_rows * width; at += LANES) {
        const int64 n = lesser<int64>(LANES, n_rows * width - at);
        for (int64 i = 0; is_rounded != 0 && i < n; ++i)
            roots[i] = to_24_bits(__builtin_sqrt(to_24_bits(squared[at + i])));
        for (int64 i = 0; is_rounded == 0 && i < n; ++i) roots[i] = __builtin_sqrt(squared[at + i]);
        for (int64 i = 0; i < n; ++i) {
            total += roots[i];
            if (++column < width) continue;
            out[row++] = total;
            total = 0.0;
            column = 0;
        }
    }
    return DONE;
}
