// One k-means pass. There are no atomics, so the sums are the same from run to run.

#define CLUSTERS_AT_ONCE 8

// One thread a row. Several clusters share each read of it.
extern "C" __global__ void assign_clusters(const real* values, int64 n, int width, const double* centres,
                                           int n_clusters, const double* weights, int* labels) {
    const int64 i = thread_number();
    if (i >= n) return;
    int best = 0;
    double best_distance = __longlong_as_double(0x7ff0000000000000ll);
    for (int first = 0; first < n_clusters; first += CLUSTERS_AT_ONCE) {
        double totals[CLUSTERS_AT_ONCE] = {};
        for (int j = 0; j < width; ++j) {
            const double value = widen(values[i * width + j]);
#pragma unroll
            for (int c = 0; c < CLUSTERS_AT_ONCE; ++c) {
                if (first + c < n_clusters) {
                    const double offset = value - centres[(int64)(first + c) * width + j];
                    totals[c] += weights[j] * offset * offset;
                }
            }
        }
#pragma unroll
        for (int c = 0; c < CLUSTERS_AT_ONCE; ++c) {
            if (first + c < n_clusters && totals[c] < best_distance) {
                best = first + c, best_distance = totals[c];
            }
        }
    }
    labels[i] = best;
}

// One thread for each column of each stripe of rows. `sums` is [stripe][2][cluster][column].
extern "C" __global__ void sum_clusters(const real* values, int64 n, int width, const double* centres, int n_clusters,
                                        const int* labels, int64 n_stripes, double* sums) {
    const int64 stripe = thread_number() / width, size = (int64)n_clusters * width;
    const int column = (int)(thread_number() % width);
    if (stripe >= n_stripes) return;
    double* own = sums + stripe * 2 * size;
    for (int64 i = stripe; i < n; i += n_stripes) {
        const int64 cell = (int64)labels[i] * width + column;
        const double offset = widen(values[i * width + column]) - centres[cell];
        own[cell] += offset;
        own[size + cell] += offset * offset;
    }
}
