// One k-means pass over dense rows. cpu_fallback/cluster.py has the plain form.

#pragma once

// Each column's weighted square, added in any order.
INLINE double loose_weighted_distance(const double* row, const double* centre, const double* weights, int64 width) {
    Doubles totals[2] = {};
    int64 j = 0;
    for (; j + 2 * N_DOUBLES <= width; j += 2 * N_DOUBLES) {
        for (int i = 0; i < 2; ++i) {
            const Doubles offset = load<Doubles>(row + j + i * N_DOUBLES) - load<Doubles>(centre + j + i * N_DOUBLES);
            totals[i] = multiply_add(offset * load<Doubles>(weights + j + i * N_DOUBLES), offset, totals[i]);
        }
    }
    double total = sum_of(totals[0] + totals[1]);
    for (; j < width; ++j) total += (row[j] - centre[j]) * weights[j] * (row[j] - centre[j]);
    return total;
}

// Where the quick sums leave doubt, sums in column order decide, which every processor agrees on.
INLINE int32_t nearest_centre(const double* row, const double* centres, int64 n_clusters, const double* weights,
                              int64 width) {
    double best = INFINITE, second = INFINITE;
    int32_t nearest = 0;
    for (int32_t cluster = 0; cluster < n_clusters; ++cluster) {
        const double total = loose_weighted_distance(row, centres + cluster * width, weights, width);
        nearest = total < best ? cluster : nearest;
        second = lesser(second, greater(best, total));
        best = lesser(best, total);
    }
    if (best + 4 * loose_error(best, width + 4) < second) return nearest;
    best = INFINITE;
    for (int32_t cluster = 0; cluster < n_clusters; ++cluster) {
        const double* centre = centres + cluster * width;
        double total = 0.0;
        for (int64 j = 0; j < width; ++j) total += (row[j] - centre[j]) * weights[j] * (row[j] - centre[j]);
        nearest = total < best ? cluster : nearest;
        best = lesser(best, total);
    }
    return nearest;
}

// `sums` is [offsets, their squares][cluster][column]. With no weights, the labels are kept.
KERNEL(cluster_step)
(const void* values, int64 n, int64 width, int64 is_double, const double* centres, int64 n_clusters,
 const double* weights, int32_t* labels, double* sums) {
    constexpr int64 RUN = 16;  // rows that are assigned together, so that their sums overlap
    Scratch scratch;
    auto* widened = scratch.take<double>(RUN * width);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 first = 0; first < n; first += RUN) {
        const int64 size = lesser(RUN, n - first);
        const double* rows = is_double ? static_cast<const double*>(values) + first * width : widened;
        if (!is_double) {
            const float* given = static_cast<const float*>(values) + first * width;
            for (int64 i = 0; i < size * width; ++i) widened[i] = given[i];
        }
        for (int64 i = 0; i < size && weights != nullptr; ++i)
            labels[first + i] = nearest_centre(rows + i * width, centres, n_clusters, weights, width);
        for (int64 i = 0; i < size; ++i) {
            const double* __restrict row = rows + i * width, * __restrict centre = centres + labels[first + i] * width;
            double* __restrict offsets = sums + labels[first + i] * width, * __restrict squares =
                                                                               offsets + n_clusters * width;
            int64 j = 0;
            for (; j + N_DOUBLES <= width; j += N_DOUBLES) {
                const Doubles offset = load<Doubles>(row + j) - load<Doubles>(centre + j);
                store(offsets + j, load<Doubles>(offsets + j) + offset);
                store(squares + j, load<Doubles>(squares + j) + offset * offset);
            }
            for (; j < width; ++j) {
                offsets[j] += row[j] - centre[j];
                squares[j] += (row[j] - centre[j]) * (row[j] - centre[j]);
            }
        }
    }
    return DONE;
}
