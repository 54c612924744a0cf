// The best cut of sorted columns. gpuimb/backend/stumps.py has the plain form, and defines purity.

#pragma once

struct Cut {
    int64 column, position;
    double best, second;

    void offer(double purity, int64 in_column, int64 at) {
        second = greater(second, lesser(best, purity));
        if (purity > best) *this = {in_column, at, purity, second};
    }
};

// For two classes: twice the purity, less a constant.
INLINE double purity_of(double left, double signed_left, double total, double signed_total) {
    const double right = total - left, signed_right = signed_total - signed_left;
    const double above = signed_left * signed_left * right + signed_right * signed_right * left;
    return left > 0 && right > 0 ? above / (left * right) : signed_total * signed_total / total;
}

// `order` is [column][n] and `can_cut` [column][n - 1]. `weights` are negated for one class.
//
// Purity is convex in the two classes' weights on the left. So within a run of rows it is at most
// what it is with neither, either or both classes' rows moved left, and most runs are only summed.
KERNEL(best_cut_of_two)
(const uint32_t* order, const bool* can_cut, int64 n_columns, int64 n, const double* weights, double total,
 double signed_total, Cut* out) {
    constexpr int64 RUN = 32;  // a column's last run is shorter, and is always searched
    Cut cut = {-1, -1, -1.0, -1.0};
    const auto purity = [&](double left, double signed_left) {
        return purity_of(left, signed_left, total, signed_total);
    };
    for (int64 column = 0; column < n_columns; ++column) {
        double left = 0.0, signed_left = 0.0, at_start = -1.0;
        for (int64 start = 0; start < n - 1; start += RUN) {
            const uint32_t* rows = order + column * n + start;
            const int64 size = lesser(RUN, n - 1 - start);
            double run = 0.0, signed_run = 0.0;
            for (int64 i = 0; size == RUN && i < RUN; i += 2) {  // pairs shorten the chain
                const double one = weights[rows[i]], other = weights[rows[i + 1]];
                run += __builtin_fabs(one) + __builtin_fabs(other);
                signed_run += one + other;
            }
            const double plus = (run + signed_run) / 2, minus = (run - signed_run) / 2;
            const double at_end = purity(left + run, signed_left + signed_run);
            const double with_either =
                greater(purity(left + plus, signed_left + plus), purity(left + minus, signed_left - minus));
            if (size < RUN || greater(greater(at_start, at_end), with_either) > cut.second) {
                double here = left, signed_here = signed_left;
                for (int64 i = 0; i < size; ++i) {
                    here += __builtin_fabs(weights[rows[i]]);
                    signed_here += weights[rows[i]];
                    if (can_cut[column * (n - 1) + start + i]) cut.offer(purity(here, signed_here), column, start + i);
                }
            }
            left += run;
            signed_left += signed_run;
            at_start = at_end;
        }
    }
    *out = {cut.column, cut.position, cut.best / 2, cut.second / 2};
    return DONE;
}

// `totals` is each class's weight.
KERNEL(best_cut)
(const uint32_t* order, const bool* can_cut, int64 n_columns, int64 n, const int64* codes, const double* weights,
 const double* totals, int64 n_classes, Cut* out) {
    Scratch scratch;
    auto* sums = scratch.take<double>(n_classes);
    if (scratch.has_failed) return NO_MEMORY;
    Cut cut = {-1, -1, -1.0, -1.0};
    for (int64 column = 0; column < n_columns; ++column) {
        for (int64 code = 0; code < n_classes; ++code) sums[code] = 0.0;
        for (int64 i = 0; i < n - 1; ++i) {
            const uint32_t row = order[column * n + i];
            sums[codes[row]] += weights[row];
            if (!can_cut[column * (n - 1) + i]) continue;
            double left = 0.0, right = 0.0, left_squares = 0.0, right_squares = 0.0;
            for (int64 code = 0; code < n_classes; ++code) {
                const double rest = greater(totals[code] - sums[code], 0.0);
                left += sums[code];
                right += rest;
                left_squares += sums[code] * sums[code];
                right_squares += rest * rest;
            }
            cut.offer(left_squares / left + right_squares / greater(right, 1e-300), column, i);
        }
    }
    *out = cut;
    return DONE;
}
