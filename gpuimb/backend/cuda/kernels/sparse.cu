// Wide sparse rows, in float64. A matrix is `values`, `places` and `starts`, as in CSR. Stored by
// column, its places are row numbers, and ascend within each column.

#include "lists.cuh"

#define RUN 2048  // references whose products with one query are summed at once

// One thread a row: its squares, added in column order.
extern "C" __global__ void squared_lengths(const double* values, const int* starts, int64 n, double* norms) {
    const int64 i = thread_number();
    if (i >= n) return;
    double total = 0.0;
    for (int at = starts[i]; at < starts[i + 1]; ++at) total = __dadd_rn(total, __dmul_rn(values[at], values[at]));
    norms[i] = total;
}

// One thread a row, which is divided by its largest magnitude.
extern "C" __global__ void divide_by_largest(double* values, const int* starts, int64 n) {
    const int64 i = thread_number();
    if (i >= n) return;
    double largest = 0.0;
    for (int at = starts[i]; at < starts[i + 1]; ++at) largest = fmax(largest, fabs(values[at]));
    for (int at = starts[i]; at < starts[i + 1] && largest > 0; ++at) values[at] /= largest;
}

struct Row {
    const double* values;
    const int* places;
    int at, stop;
    __device__ int place() const { return at < stop ? places[at] : 0x7fffffff; }
};

// The defining distance. Columns that both rows lack would add 0.0.
__device__ inline double sparse_distance(Row a, Row b) {
    double total = 0.0;
    while (a.at < a.stop || b.at < b.stop) {
        const int ours = a.place(), theirs = b.place();
        const double difference = (ours <= theirs ? a.values[a.at++] : 0.0) - (theirs <= ours ? b.values[b.at++] : 0.0);
        total = __dadd_rn(total, __dmul_rn(difference, difference));
    }
    return total;
}

__device__ inline int first_not_under(const int* sorted, int first, int stop, int value) {
    while (first < stop) {
        const int middle = first + (stop - first) / 2;
        if (sorted[middle] < value)
            first = middle + 1;
        else
            stop = middle;
    }
    return first;
}

// A block is one warp, and has one query. For each run of references, it adds up their products
// through the query's columns. That bounds each distance, and the pairs that may matter are measured.
// `cursors` has, for each query, how many runs it has met in earlier turns.
extern "C" __global__ void __launch_bounds__(32)
    search_sparse(const double* query_values, const int* query_places, const int* query_starts,
                  const double* query_norms, const int64* query_tags, const double* values, const int* places,
                  const int* starts, const double* norms, const double* column_values, const int* column_places,
                  const int* column_starts, const int64* row_ids, const int64* tags, int n, int kind, int k,
                  double rounding, double* keys, int64* ids, int* counts, int* cursors, Turn* turn, int64 nanoseconds) {
    __shared__ double products[RUN];
    const int lane = threadIdx.x, length = kind == COUNT ? 1 : k, n_runs = (n + RUN - 1) / RUN;
    const int64 query = blockIdx.x;
    const Row own = {query_values, query_places, query_starts[query], query_starts[query + 1]};
    const double sign = kind == FARTHEST ? -1 : 1;
    keys += query * length, ids += query * length;
    // Only the first lane touches what is written in global memory.
    int run = __shfl_sync(FULL_WARP, lane ? 0 : cursors[query], 0);
    int count = __shfl_sync(FULL_WARP, lane ? 0 : counts[query], 0);
    double last_key = __shfl_sync(FULL_WARP, lane ? 0.0 : keys[length - 1], 0);
    int64 last_id = __shfl_sync(FULL_WARP, lane ? 0 : ids[length - 1], 0);
    for (; run < n_runs && count < k; ++run) {
        if (__any_sync(FULL_WARP, lane == 0 && is_late(turn, nanoseconds))) break;
        const int first = run * RUN, stop = min(first + RUN, n);
        for (int i = lane; i < stop - first; i += 32) products[i] = 0.0;
        for (int base = own.at; base < own.stop; base += 32) {
            int from = 0, to = 0;
            if (base + lane < own.stop) {
                const int* column = column_starts + query_places[base + lane];
                from = first_not_under(column_places, column[0], column[1], first);
                to = first_not_under(column_places, from, min(column[1] - from, RUN) + from, stop);
            }
            for (unsigned met = __ballot_sync(FULL_WARP, from < to); met; met &= met - 1) {
                const int holder = __ffs(met) - 1, end = __shfl_sync(FULL_WARP, to, holder);
                __syncwarp();
                for (int at = __shfl_sync(FULL_WARP, from, holder) + lane; at < end; at += 32) {
                    products[column_places[at] - first] += query_values[base + holder] * column_values[at];
                }
            }
        }
        __syncwarp();
        for (int base = first; base < stop && count < k; base += 32) {
            const int position = min(base + lane, stop - 1);
            const double both = query_norms[query] + norms[position];
            const int64 id = row_ids[position];
            bool matters = base + lane < stop && tags[position] != query_tags[query];
            double key = matters ? sign * (both - 2 * products[position - first]) - rounding * (both + 1e-280) : 0.0;
            matters = matters && sorts_before(key, id, last_key, last_id);
            if (matters) key = sign * sparse_distance(own, {values, places, starts[position], starts[position + 1]});
            unsigned entering = __ballot_sync(FULL_WARP, matters && sorts_before(key, id, last_key, last_id));
            if (kind == COUNT) count += __popc(entering), entering = 0;
            for (; entering; entering &= entering - 1) {
                const double its_key = __shfl_sync(FULL_WARP, key, __ffs(entering) - 1);
                const int64 its_id = __shfl_sync(FULL_WARP, id, __ffs(entering) - 1);
                if (lane == 0 && insert(keys, ids, k, its_key, its_id)) last_key = keys[k - 1], last_id = ids[k - 1];
                last_key = __shfl_sync(FULL_WARP, last_key, 0), last_id = __shfl_sync(FULL_WARP, last_id, 0);
            }
        }
    }
    if (lane) return;
    if (count >= k) run = n_runs;
    atomicAdd(&turn->n_steps_done, (uint64)(run - cursors[query]));
    cursors[query] = run, counts[query] = min(count, k);
}

// One thread a row. It joins the cluster for which `offsets` plus its product with `slopes` is least.
extern "C" __global__ void assign_sparse(const double* values, const int* places, const int* starts, int64 n, int width,
                                         const double* slopes, const double* offsets, int n_clusters, int* labels) {
    const int64 i = thread_number();
    if (i >= n) return;
    double least = 0.0;
    for (int cluster = 0; cluster < n_clusters; ++cluster) {
        double total = 0.0;
        for (int at = starts[i]; at < starts[i + 1]; ++at)
            total += values[at] * slopes[(int64)cluster * width + places[at]];
        total += offsets[cluster];
        if (!cluster || total < least) least = total, labels[i] = cluster;
    }
}

// One warp for each column of each cluster. `sums` is [values, squares][cluster][column].
extern "C" __global__ void sum_sparse(const double* column_values, const int* column_places, const int* column_starts,
                                      int width, const int* labels, int n_clusters, double* sums) {
    const int64 cell = thread_number() / 32, n_cells = (int64)n_clusters * width;
    if (cell >= n_cells) return;
    const int* column = column_starts + cell % width;
    double total = 0.0, squares = 0.0;
    for (int64 at = column[0] + threadIdx.x % 32; at < column[1]; at += 32) {
        const double value = labels[column_places[at]] == cell / width ? column_values[at] : 0.0;
        total += value, squares += value * value;
    }
    for (int step = 16; step; step /= 2) {
        total += __shfl_xor_sync(FULL_WARP, total, step), squares += __shfl_xor_sync(FULL_WARP, squares, step);
    }
    if (threadIdx.x % 32 == 0) sums[cell] = total, sums[n_cells + cell] = squares;
}
