// From the filter's candidates to exact lists. One warp a query, one lane a candidate.

__device__ inline bool sorts_before(double key, int64 id, double other_key, int64 other_id) {
    return key < other_key || (key == other_key && id < other_id);
}

// Insert into a sorted list, dropping its last entry. Each lane rewrites one slot of a run of 32,
// and runs go from the end, so no slot is overwritten before it has been read.
__device__ inline void insert(double* keys, int64* ids, int length, double key, int64 id, int lane) {
    for (int start = (length - 1) / 32 * 32; start >= 0; start -= 32) {
        const int slot = start + lane;
        const bool changes = slot < length && sorts_before(key, id, keys[slot], ids[slot]);
        const bool shifts = changes && slot > 0 && sorts_before(key, id, keys[slot - 1], ids[slot - 1]);
        const double new_key = shifts ? keys[slot - 1] : key;
        const int64 new_id = shifts ? ids[slot - 1] : id;
        __syncwarp();
        if (changes) keys[slot] = new_key, ids[slot] = new_id;
        // The vote does not order memory, so the barrier is needed as well.
        const bool reaches_lower = __ballot_sync(FULL_WARP, shifts) & 1;
        __syncwarp();
        if (!reaches_lower) break;
    }
}

// A query whose candidates overflowed, or every query if `filtered` is 0, is measured against all
// of [first, stop) instead. That is slow but exact, and needs no word with the host.
extern "C" __global__ void refine(
    const real* query_values, const int64* query_rows, const int64* query_tags, int64 n_queries,
    const real* values, const int64* rows, const int64* row_ids, const int64* tags, int first, int stop, int filtered,
    int width, int n_codes, int group, double penalty, int kind, int k, int capacity, int* sizes,
    const int* candidates, bool* wants_direct, double* all_keys, int64* all_ids, int64* counts) {
    const int64 query = thread_number() / 32;
    const int lane = threadIdx.x % 32;
    if (query >= n_queries) return;
    const bool listed = filtered && sizes[query] <= capacity;
    const int n = listed ? sizes[query] : stop - first;
    if (n == 0) return;

    const Metric metric = {width, n_codes, group, penalty};
    const real* point = query_values + query_rows[query] * width;
    const int length = kind == COUNT ? 1 : k;
    double* keys = all_keys + query * length;
    int64* ids = all_ids + query * length;
    const double filtered_at = keys[length - 1];
    int64 count = counts[query];
    int needless = 0;

    for (int start = 0; start < n && (kind != COUNT || count < k); start += 32) {
        double key = 0.0;
        int64 id = 0;
        bool matters = false, was_needless = false;
        if (start + lane < n) {
            const int position = listed ? candidates[query * capacity + start + lane] : first + start + lane;
            id = row_ids[position];
            key = exact_distance(point, values + rows[position] * width, metric);
            if (kind == FARTHEST) key = -key;
            was_needless = key > filtered_at;
            matters = tags[position] != query_tags[query] && sorts_before(key, id, keys[length - 1], ids[length - 1]);
        }
        needless += __popc(__ballot_sync(FULL_WARP, was_needless));
        unsigned entering = __ballot_sync(FULL_WARP, matters);
        if (kind == COUNT) {
            count += __popc(entering);
            continue;
        }
        while (entering) {
            const int from = __ffs(entering) - 1;
            insert(keys, ids, length, __shfl_sync(FULL_WARP, key, from), __shfl_sync(FULL_WARP, id, from), lane);
            matters = matters && lane != from && sorts_before(key, id, keys[length - 1], ids[length - 1]);
            entering = __ballot_sync(FULL_WARP, matters);
        }
    }
    __syncwarp();
    if (lane == 0) {
        sizes[query] = 0;
        counts[query] = count < k ? count : k;
        // Needless candidates mean that cancellation has blunted the expanded form. They grow with
        // each stage, so switching at a few forestalls an overflow.
        const bool finished = kind == COUNT && count >= k;
        if (filtered && !finished && needless > capacity / 16) wants_direct[query] = true;
    }
}
