// A search, as cpu_fallback/request.py describes it, and the distance that defines its answer.

#pragma once

enum Kind : int { NEAREST = 0, FARTHEST = 1, COUNT = 2, NEARBY = 3 };

struct Rows {
    const void* values;  // a C-ordered table, or the stored values of a CSR matrix
    const void* columns;
    const void* starts;
    const int64* positions;
    const int64* ids;
    const int64* tags;
    int64 n, width, is_double, has_long_indices;

    // Calls `use` with row i, as floats or as doubles.
    template <typename Use>
    auto with_row(int64 i, Use use) const {
        const int64 at = positions[i] * width;
        return is_double ? use(static_cast<const double*>(values) + at) : use(static_cast<const float*>(values) + at);
    }

    void prefetch_row(int64 i) const {
        with_row(lesser(i, n - 1), [&](const auto* row) { prefetch(row, lesser<int64>(width * sizeof *row, 4096)); });
    }
};

struct Request {
    Rows queries, references;
    double* keys;
    int64* ids;
    int32_t* counts;
    int64 kind, k, n_codes, group;
    double penalty;

    int64 list_length() const { return kind == COUNT ? 1 : k; }
    double last_key(int64 query) const { return keys[(query + 1) * list_length() - 1]; }
    bool is_full(int64 query) const { return counts[query] >= k; }
    bool is_euclidean() const { return n_codes == 0 && group == 1; }
};

template <typename Real>
INLINE double distance(const Real* a, const Real* b, const Request& request) {
    const int64 width = request.queries.width, n_numeric = width - request.n_codes;
    double total = 0.0;
    for (int64 start = 0; start < n_numeric; start += request.group) {
        double run = 0.0;
        for (int64 j = start; j < start + request.group; ++j) run += __builtin_fabs(double{a[j]} - double{b[j]});
        total += run * run;
    }
    int mismatches = 0;
    for (int64 j = n_numeric; j < width; ++j) mismatches += a[j] != b[j];
    return total + request.penalty * mismatches;
}

// The Euclidean distances from one row to four. Each sum must go in order, but four can overlap.
template <typename Real>
INLINE void four_distances(const Real* a, const Real* const* others, int64 width, double* out) {
    double totals[4] = {};
    int64 j = 0;
    for (; j + N_DOUBLES <= width; j += N_DOUBLES) {
        const Doubles ours = load_doubles(a + j);
        for (int i = 0; i < 4; ++i) {
            const Doubles difference = ours - load_doubles(others[i] + j), squares = difference * difference;
            for (int lane = 0; lane < N_DOUBLES; ++lane) totals[i] += squares[lane];
        }
    }
    for (; j < width; ++j) {
        for (int i = 0; i < 4; ++i) {
            const double difference = double{a[j]} - double{others[i][j]};
            totals[i] += difference * difference;
        }
    }
    for (int i = 0; i < 4; ++i) out[i] = totals[i];
}

// The numeric columns' squared distance, added in any order. `loose_error` bounds its error.
template <typename Real>
INLINE double loose_distance(const Real* a, const Real* b, int64 width) {
    Doubles totals[4] = {};
    int64 j = 0;
    for (; j + 4 * N_DOUBLES <= width; j += 4 * N_DOUBLES) {
        for (int i = 0; i < 4; ++i) {
            const Doubles difference = load_doubles(a + j + i * N_DOUBLES) - load_doubles(b + j + i * N_DOUBLES);
            totals[i] = multiply_add(difference, difference, totals[i]);
        }
    }
    double total = sum_of(totals[0] + totals[1] + totals[2] + totals[3]);
    for (; j < width; ++j) total += (double{a[j]} - double{b[j]}) * (double{a[j]} - double{b[j]});
    return total;
}

INLINE double loose_error(double total, int64 width) { return total * static_cast<double>(width) * 0x1p-50 + 1e-300; }
