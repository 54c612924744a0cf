// What all blocks know of each query, and how they enter a measured pair.
//
// Many blocks work for one query at once. Its list changes only under its lock. Its limits and its
// last entry are read without the lock, which is safe because they only ever tighten.

#include "lists.cuh"

struct __align__(16) Box {
    float low[AXES], high[AXES];
};

// Whether anything between `low` and `high` is within its squared reach of a box.
__device__ inline bool reaches(const float* low, const float* high, const Box& box, float limit) {
    float total = 0.0f;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        const float gap = fmaxf(fmaxf(box.low[axis] - high[axis], low[axis] - box.high[axis]), 0.0f);
        total = fmaf(gap, gap, total);
    }
    return total <= limit;
}

struct __align__(16) Point {
    float at[AXES];
    __device__ bool reaches(const Box& box, float limit) const { return ::reaches(at, at, box, limit); }
};

struct Query {
    Point point;
    float box_limit;  // negative once the query needs nothing more
    float filter_limit;
    int home;  // the tile that it would be sorted into
    int slot;  // its place in the caller's arrays
    int n_measured, lock;
    double length, last_key;
    int64 last_id;
};

// The queries of a group that still search.
struct Group {
    Box box;
    float box_limit;
    int first_home, last_home;
};
static_assert(sizeof(Query) == 80 && sizeof(Group) == 80, "as in index.py");

// The question, and how the filter's units relate to it.
struct Terms {
    Metric metric;
    int kind, k, depth;
    double scale, gain, lift, rounding, floor;
    __device__ int list_length() const { return kind == COUNT ? 1 : k; }
};

// `sizes` is the query's own pair of them: see pack_float16.
__device__ inline void set_limits(Query& query, double key, const double* sizes, const Terms& terms) {
    const Metric& metric = terms.metric;
    const bool is_farthest = terms.kind == FARTHEST;
    const double squared = is_farthest ? (-key * (1 - 1e-9) - metric.n_codes * metric.penalty) / metric.group : key;
    const double reach = sqrt(fmax(squared, 0.0)) * terms.scale, slack = query.length * 0x1p-22 + terms.floor;
    const double widened = (reach + slack) * (1 + terms.rounding);
    live(query.box_limit) = is_farthest ? 3e38f : (float)fmin(widened * widened, 3e38);
    live(query.filter_limit) = filter_limit(reach, query.length, sizes, is_farthest, terms);
}

// Whether a pair sorts before the query's last entry, or did so a moment ago. The id is written
// before the key and read after it, so it is never the older of the two.
__device__ inline bool may_matter(Query& query, double key, int64 id) {
    const double last_key = live(query.last_key);
    if (key != last_key) return key < last_key;
    __threadfence();
    return id < live(query.last_id);
}

__device__ inline void add_to_count(Query& query, int* count, int k) {
    if (atomicAdd(count, 1) + 1 < k) return;
    atomicMin(count, k);
    live(query.box_limit) = -1.0f;
}

// Fails if another thread holds the lock.
__device__ inline bool try_to_enter(Query& query, double* keys, int64* ids, double key, int64 id, const double* sizes,
                                    const Terms& terms) {
    if (live(query.lock) || atomicCAS(&query.lock, 0, 1)) return false;
    __threadfence();
    const bool is_new = insert(keys, ids, terms.k, key, id);
    const double last_key = keys[terms.k - 1];
    if (is_new) set_limits(query, last_key, sizes, terms), live(query.last_id) = ids[terms.k - 1];
    __threadfence();
    if (is_new) live(query.last_key) = last_key;
    atomicExch(&query.lock, 0);
    return true;
}

// The tile that sorting would have put a point in. See `choose_axes`.
__device__ inline int home_of(const Point& point, const int* axes, const float* lows, int64 size, int n) {
    int64 level = 0, segment = 0;
    for (; size > LEAF; size /= PARTS) {
        const float value = point.at[axes[level + segment]];
        const int64 first = segment *= PARTS;
        level = level * PARTS + 1;
        for (int64 part = first + 1; part < first + PARTS && part * (size / PARTS) < n; ++part) {
            if (value >= lows[level + part]) segment = part;
        }
    }
    return segment * (LEAF / TILE);
}

// One thread a query.
extern "C" __global__ void open_queries(const int64* slots, int64 n_queries, const float* points, const double* lengths,
                                        const double* sizes, const double* keys, const int64* ids,
                                        const int* split_axes, const float* split_lows, int64 root_rows, int n,
                                        int patience, int width, int n_codes, int group, double penalty, int kind,
                                        int k, int depth, double scale, double gain, double lift, double rounding,
                                        double floor, Query* queries, Turn* turn) {
    const int64 i = thread_number();
    if (i >= n_queries) return;
    const Terms terms = {{width, n_codes, group, penalty}, kind, k, depth, scale, gain, lift, rounding, floor};
    const int64 slot = slots[i], last = (slot + 1) * terms.list_length() - 1;
    Query& query = queries[i];
    query.point = ((const Point*)points)[slot];
    // Among references in no order any home will do, and many homes keep the whole chip at work.
    if (root_rows < n)
        query.home = i / SEATS * 33 % ((n + TILE - 1) / TILE);
    else
        query.home = home_of(((const Point*)points)[slot], split_axes, split_lows, root_rows, n);
    query.slot = slot, query.n_measured = query.lock = 0, query.length = lengths[slot];
    query.last_key = keys[last], query.last_id = ids[last];
    set_limits(query, keys[last], sizes + 2 * i, terms);
    if (filter_serves(sizes + 2 * i)) return;
    query.box_limit = -1.0f, query.n_measured = patience + 1;
    atomicAdd(&turn->n_given_up, 1ull);
}

// One thread a group.
extern "C" __global__ void describe_groups(const Query* queries, int64 n_queries, Group* groups) {
    const int64 first = thread_number() * SEATS;
    if (first >= n_queries) return;
    Group group = {{}, -1.0f, 0x7fffffff, 0};
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) group.box.low[axis] = 3e38f, group.box.high[axis] = -3e38f;
    for (int64 i = first; i < first + SEATS && i < n_queries; ++i) {
        const Query query = queries[i];
        if (query.box_limit < 0) continue;
        group.box_limit = fmaxf(group.box_limit, query.box_limit);
        group.first_home = min(group.first_home, query.home), group.last_home = max(group.last_home, query.home);
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            group.box.low[axis] = fminf(group.box.low[axis], query.point.at[axis]);
            group.box.high[axis] = fmaxf(group.box.high[axis], query.point.at[axis]);
        }
    }
    groups[thread_number()] = group;
}
