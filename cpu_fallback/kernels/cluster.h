// One k-means pass over dense rows. cpu_fallback/cluster.py has the plain form.

#pragma once

// The centres as steps from the first, so that a row meets each in one product.
struct Steps {
    double* pulls;    // [cluster][column]: -2 weight step
    double* lengths;  // weighted and squared
    double longest;

    void fill(const double* centres, int64 n_clusters, const double* weights, int64 width) {
        for (int64 cluster = 0; cluster < n_clusters; ++cluster) {
            lengths[cluster] = 0.0;
            for (int64 j = 0; j < width; ++j) {
                const double step = centres[cluster * width + j] - centres[j];
                pulls[cluster * width + j] = -2.0 * weights[j] * step;
                lengths[cluster] += step * weights[j] * step;
            }
            longest = greater(longest, lengths[cluster]);
        }
    }
};

// Where the quick sums leave doubt, sums in column order decide, which every processor agrees on.
INLINE int32_t nearest_centre(const double* row, const double* centres, int64 n_clusters, const double* weights,
                              int64 width, const Steps& steps) {
    double best = 0.0, second = INFINITE, to_first = 0.0;  // the first two are less the last
    int32_t nearest = 0;
    for (int32_t first = 1; first < n_clusters; first += 4) {
        const double* pulls[4];
        for (int i = 0; i < 4; ++i) pulls[i] = steps.pulls + lesser<int64>(first + i, n_clusters - 1) * width;
        Doubles squares = {}, products[4] = {};
        int64 j = 0;
        for (; j + N_DOUBLES <= width; j += N_DOUBLES) {
            const Doubles offset = load<Doubles>(row + j) - load<Doubles>(centres + j);
            squares = multiply_add(offset * load<Doubles>(weights + j), offset, squares);
            for (int i = 0; i < 4; ++i) products[i] = multiply_add(offset, load<Doubles>(pulls[i] + j), products[i]);
        }
        double totals[4] = {sum_of(products[0]), sum_of(products[1]), sum_of(products[2]), sum_of(products[3])};
        for (to_first = sum_of(squares); j < width; ++j) {
            to_first += (row[j] - centres[j]) * weights[j] * (row[j] - centres[j]);
            for (int i = 0; i < 4; ++i) totals[i] += (row[j] - centres[j]) * pulls[i][j];
        }
        for (int32_t i = 0; i < 4 && first + i < n_clusters; ++i) {
            const double total = totals[i] + steps.lengths[first + i];
            nearest += (first + i - nearest) & -static_cast<int32_t>(total < best);
            second = lesser(second, greater(best, total));
            best = lesser(best, total);
        }
    }
    // No distance, and no sum of the terms' sizes, is over twice `to_first + longest`.
    if (best + 16 * loose_error(to_first + steps.longest, width + 8) < second) return nearest;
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
    Steps steps = {scratch.take<double>(n_clusters * width), scratch.take<double>(n_clusters), 0.0};
    if (scratch.has_failed) return NO_MEMORY;
    if (weights != nullptr) steps.fill(centres, n_clusters, weights, width);
    for (int64 first = 0; first < n; first += RUN) {
        const int64 size = lesser(RUN, n - first);
        const double* rows = is_double ? static_cast<const double*>(values) + first * width : widened;
        if (!is_double) {
            const float* given = static_cast<const float*>(values) + first * width;
            for (int64 i = 0; i < size * width; ++i) widened[i] = given[i];
        }
        for (int64 i = 0; i < size && weights != nullptr; ++i)
            labels[first + i] = nearest_centre(rows + i * width, centres, n_clusters, weights, width, steps);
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
