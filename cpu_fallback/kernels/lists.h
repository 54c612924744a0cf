// A query's answer so far, and the candidates that wait to be measured.

#pragma once

// A longer list is kept as a heap, with its root last, until its query is finished.
constexpr int64 LONGEST_SORTED = 24;

INLINE bool sorts_before(double key, int64 id, double other_key, int64 other_id) {
    return key < other_key || (key == other_key && id < other_id);
}

// Puts an entry in the place of the last of `n`, and lets it sink.
INLINE void sink(double* keys, int64* ids, int64 n, bool is_heap, double key, int64 id) {
    int64 slot = n - 1;
    for (;;) {
        int64 lower = is_heap ? 2 * slot - n : slot - 1;
        if (is_heap && lower > 0) lower -= sorts_before(keys[lower], ids[lower], keys[lower - 1], ids[lower - 1]);
        if (lower < 0 || !sorts_before(key, id, keys[lower], ids[lower])) break;
        keys[slot] = keys[lower];
        ids[slot] = ids[lower];
        slot = lower;
    }
    keys[slot] = key;
    ids[slot] = id;
}

// Enters a pair whose exact key is known, if it sorts before the query's last entry.
INLINE void record(const Request& request, int64 query, int64 position, double key) {
    const int64 n = request.list_length(), id = request.references.ids[position];
    double* keys = request.keys + query * n;
    int64* ids = request.ids + query * n;
    if (!sorts_before(key, id, keys[n - 1], ids[n - 1])) return;
    if (request.kind == COUNT)
        request.counts[query] += !request.is_full(query);
    else
        sink(keys, ids, n, n > LONGEST_SORTED, key, id);
}

// Turns a heap back into a sorted list.
static void finish_list(const Request& request, int64 query) {
    const int64 n = request.list_length();
    if (n <= LONGEST_SORTED) return;
    double* keys = request.keys + query * n;
    int64* ids = request.ids + query * n;
    for (int64 first = 0; first < n - 1; ++first) {  // the greatest collect at the front
        const double key = keys[first];
        const int64 id = ids[first];
        keys[first] = keys[n - 1];
        ids[first] = ids[n - 1];
        sink(keys + first + 1, ids + first + 1, n - first - 1, true, key, id);
    }
    for (int64 i = 0; i < n / 2; ++i) {
        exchange(keys[i], keys[n - 1 - i]);
        exchange(ids[i], ids[n - 1 - i]);
    }
}

template <typename Real>
static void measure_rows(const Request& request, int64 query, const Real* ours, const int32_t* positions, int64 n) {
    const Rows& references = request.references;
    const double sign = request.kind == FARTHEST ? -1.0 : 1.0;
    const auto row = [&](int64 i) {
        return static_cast<const Real*>(references.values) + references.positions[positions[i]] * references.width;
    };
    for (int64 i = 0; i < n; i += 4) {
        const Real* others[4] = {row(i), row(lesser(i + 1, n - 1)), row(lesser(i + 2, n - 1)),
                                 row(lesser(i + 3, n - 1))};
        const int64 n_now = lesser<int64>(4, n - i);
        double keys[4];
        if (request.is_euclidean()) four_distances(ours, others, references.width, keys);
        for (int64 j = 0; j < n_now; ++j) {
            const double key = request.is_euclidean() ? keys[j] : distance(ours, others[j], request);
            record(request, query, positions[i + j], sign * key);
        }
    }
}

// Works out some pairs' exact keys, and records them.
INLINE void measure(const Request& request, int64 query, const int32_t* positions, int64 n) {
    request.queries.with_row(query, [&](const auto* ours) { measure_rows(request, query, ours, positions, n); });
}

namespace {

// The k least upper bounds that a query has met.
struct Uppers {
    double* values;
    int64 k;

    void clear() const {
        for (int64 i = 0; i < k; ++i) values[i] = INFINITE;
    }

    double last() const { return values[k - 1]; }

    void offer(double upper) const {
        if (!(upper < last())) return;
        if (k <= LONGEST_SORTED) {  // with no branch on the data, which would be mispredicted
            for (int64 i = 0; i < k; ++i) {
                const double here = values[i];
                values[i] = lesser(here, upper);
                upper = greater(here, upper);
            }
            return;
        }
        int64 slot = k - 1;
        for (int64 lower = 2 * slot - k; lower >= 0; lower = 2 * slot - k) {
            if (lower > 0) lower -= values[lower] < values[lower - 1];
            if (values[lower] <= upper) break;
            values[slot] = values[lower];
            slot = lower;
        }
        values[slot] = upper;
    }
};

// A candidate first only waits. Most are later ruled out by better ones, and only those that are
// left are measured, which costs a random read of the original row.
struct Candidates {
    Uppers uppers;
    float* lowers;
    int32_t* positions;
    int64 size, capacity;

    static Candidates* for_queries(Scratch& scratch, int64 n, int64 k, int64 spare) {
        const int64 capacity = 2 * k + spare;
        auto* all = scratch.take<Candidates>(n);
        auto* uppers = scratch.take<double>(n * k);
        auto* lowers = scratch.take<float>(n * capacity);
        auto* positions = scratch.take<int32_t>(n * capacity);
        for (int64 i = 0; i < n && !scratch.has_failed; ++i) {
            all[i] = {{uppers + i * k, k}, lowers + i * capacity, positions + i * capacity, 0, capacity};
        }
        return all;
    }

    // Returns whether there is no room for another.
    bool add(float lower, int64 position) {
        lowers[size] = lower;
        positions[size] = static_cast<int32_t>(position);
        return ++size == capacity;
    }

    void forget_over(double limit) {
        int64 kept = 0;
        for (int64 i = 0; i < size; ++i) {
            const float lower = lowers[i];
            lowers[kept] = lower;
            positions[kept] = positions[i];
            kept += lower <= limit;
        }
        size = kept;
    }
};

}  // namespace
