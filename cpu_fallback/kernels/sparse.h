// Search sparse rows through lists of the rows that hold each column.
//
// A query meets the rows that it shares a column with through those lists. Any other row is at
// |q|² + |r|², so those are taken in order of norm until none can matter.

#pragma once

namespace {

// The stored values of one row of a canonical CSR matrix.
struct SparseRow {
    const Rows& rows;
    int64 at, stop;

    SparseRow(const Rows& rows, int64 i)
        : rows(rows), at(index(rows.starts, rows.positions[i])), stop(index(rows.starts, rows.positions[i] + 1)) {}

    int64 index(const void* array, int64 i) const {
        return rows.has_long_indices ? static_cast<const int64*>(array)[i] : static_cast<const int32_t*>(array)[i];
    }
    int64 column() const { return at < stop ? index(rows.columns, at) : INT64_MAX; }
    double value() const {
        return rows.is_double ? static_cast<const double*>(rows.values)[at]
                              : static_cast<const float*>(rows.values)[at];
    }
};

struct Described {
    double norm = 0.0;
    double size = 0.0;     // the magnitude that all its stored values have, or -1
    bool is_whole = true;  // whether sums of its products with such rows are exact, in any order

    explicit Described(SparseRow row) {
        for (const int64 first = row.at; row.at < row.stop; ++row.at) {
            const double value = __builtin_fabs(row.value());
            norm += value * value;
            size = row.at == first || value == size ? value : -1.0;
            is_whole = is_whole && value < 0x1p25 && value == static_cast<int32_t>(value);
        }
        is_whole = is_whole && norm < 0x1p50;
    }
};

}  // namespace

// The defining distance. Columns that both rows lack would add 0.0.
static double sparse_distance(SparseRow a, SparseRow b) {
    double total = 0.0;
    while (a.at < a.stop || b.at < b.stop) {
        const bool has_a = a.column() <= b.column(), has_b = b.column() <= a.column();
        const double difference = (has_a ? a.value() : 0.0) - (has_b ? b.value() : 0.0);
        total += difference * difference;
        a.at += has_a;
        b.at += has_b;
    }
    return total;
}

// `out` is [norm, size, is whole, stored values][row].
KERNEL(describe_sparse)(const Rows* rows, double* out) {
    for (int64 i = 0; i < rows->n; ++i) {
        const SparseRow row(*rows, i);
        const Described own(row);
        out[i] = own.norm;
        out[rows->n + i] = own.size;
        out[2 * rows->n + i] = own.is_whole;
        out[3 * rows->n + i] = static_cast<double>(row.stop - row.at);
    }
    return DONE;
}

struct Lists {
    int64* starts;  // for each column, and two more
    int32_t* positions;
    double* values;
    const double* norms;  // by which, and then by size and id, the references are sorted
    const double* sizes;
    int32_t* run_ends;  // a run of references has one norm and one size
    int64 are_whole;
};

// `starts` comes as zeros.
KERNEL(fill_lists)(const Rows* rows, const Lists* lists) {
    for (int64 i = 0; i < rows->n; ++i) {
        for (SparseRow row(*rows, i); row.at < row.stop; ++row.at) ++lists->starts[row.column() + 2];
    }
    for (int64 column = 0; column < rows->width; ++column) lists->starts[column + 2] += lists->starts[column + 1];
    for (int64 i = 0; i < rows->n; ++i) {
        for (SparseRow row(*rows, i); row.at < row.stop; ++row.at) {
            const int64 item = lists->starts[row.column() + 1]++;
            lists->positions[item] = static_cast<int32_t>(i);
            lists->values[item] = row.value();
        }
    }
    for (int64 i = rows->n - 1; i >= 0; --i) {
        const bool goes_on =
            i + 1 < rows->n && lists->norms[i] == lists->norms[i + 1] && lists->sizes[i] == lists->sizes[i + 1];
        lists->run_ends[i] = goes_on ? lists->run_ends[i + 1] : static_cast<int32_t>(i + 1);
    }
    return DONE;
}

namespace {

class SparseSearch {
public:
    SparseSearch(Scratch& scratch, const Request& request, const Lists& lists)
        : request(request),
          lists(lists),
          n(request.references.n),
          sign(request.kind == FARTHEST ? -1.0 : 1.0),
          products(scratch.take<double>(n)),
          met_by(scratch.take<int64>(n)),
          met(scratch.take<int32_t>(n)),
          uppers{scratch.take<double>(request.list_length()), request.list_length()} {}

    void search(int64 query) {
        const Described own(SparseRow(request.queries, query));
        const bool is_exact = own.is_whole && lists.are_whole != 0;
        const double rounding = is_exact ? 0.0 : static_cast<double>(request.queries.width + 16) * 0x1p-51;
        const int64 n_met = meet(query);
        take_met(query, n_met, own.norm, rounding);
        if (n_met < n) take_others(query, own, rounding);
        finish_list(request, query);
    }

private:
    // Fills `met` and `products`. Where most rows will be met, it is cheaper to take them all.
    int64 meet(int64 query) {
        int64 n_products = 0;
        for (SparseRow row(request.queries, query); row.at < row.stop; ++row.at)
            n_products += lists.starts[row.column() + 1] - lists.starts[row.column()];
        const bool takes_all = 4 * n_products > n;
        int64 n_met = takes_all ? n : 0;
        for (int64 i = 0; i < n_met; ++i) {
            products[i] = 0.0;
            met[i] = static_cast<int32_t>(i);
        }
        for (SparseRow row(request.queries, query); row.at < row.stop; ++row.at) {
            const double value = row.value();
            const int64 first = lists.starts[row.column()], stop = lists.starts[row.column() + 1];
            for (int64 item = first; !takes_all && item < stop; ++item) {
                const int32_t position = lists.positions[item];
                if (met_by[position] == query + 1) continue;
                met_by[position] = query + 1;
                products[position] = 0.0;
                met[n_met++] = position;
            }
            for (int64 item = first; item < stop; ++item) products[lists.positions[item]] += value * lists.values[item];
        }
        return n_met;
    }

    bool is_own(int64 query, int64 position) const {
        return request.references.tags[position] == request.queries.tags[query];
    }

    void measure_one(int64 query, int64 position) const {
        record(request, query, position,
               sign * sparse_distance({request.queries, query}, {request.references, position}));
    }

    void take_met(int64 query, int64 n_met, double norm, double rounding) {
        double limit = request.last_key(query);
        int64 n_kept = 0;
        uppers.clear();
        for (int64 i = 0; i < n_met && !request.is_full(query); ++i) {
            const int32_t position = met[i];
            const double both = norm + lists.norms[position], error = rounding * (both + 1e-280);
            const double key = sign * (both - 2 * products[position]);
            if (key - error > limit || is_own(query, position)) continue;
            if (rounding == 0.0) {
                record(request, query, position, key);
                limit = request.last_key(query);
            } else if (request.kind == COUNT && key + error < limit) {
                ++request.counts[query];
            } else {
                if (request.kind != COUNT) uppers.offer(key + error);
                limit = lesser(limit, uppers.last());
                products[position] = key - error;
                met[n_kept++] = position;
            }
        }
        for (int64 i = 0; i < n_kept && !request.is_full(query); ++i) {
            if (products[met[i]] <= limit) measure_one(query, met[i]);
        }
    }

    void take_others(int64 query, const Described& own, double rounding) const {
        for (int64 position = 0, n_tied = 0; position < n && !request.is_full(query);) {
            const double both = own.norm + lists.norms[position];
            if (sign * both - rounding * (both + 1e-280) > request.last_key(query)) break;
            if (met_by[position] != query + 1 && !is_own(query, position)) {
                measure_one(query, position);
                // The same terms in the same order give the same key, so the rest of the run ties.
                n_tied += rounding == 0.0 || own.norm == 0.0 || (own.size >= 0.0 && own.size == lists.sizes[position]);
            }
            const bool ends_run = n_tied == request.k || position + 1 == lists.run_ends[position];
            position = ends_run ? lists.run_ends[position] : position + 1;
            n_tied = ends_run ? 0 : n_tied;
        }
    }

    const Request& request;
    const Lists& lists;
    int64 n;
    double sign;
    double* products;
    int64* met_by;  // 1 more than the last query that met each row
    int32_t* met;
    Uppers uppers;
};

}  // namespace

KERNEL(search_sparse)(const Request* request, const Lists* lists, int64 first, int64 stop) {
    Scratch scratch;
    SparseSearch search(scratch, *request, *lists);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 query = first; query < stop; ++query) search.search(query);
    return DONE;
}

// `out` has a row for each query, and a column for each reference.
KERNEL(sparse_distance_table)(const Request* request, double* out, int64 first, int64 stop) {
    const int64 n = request->references.n;
    for (int64 query = first; query < stop; ++query) {
        for (int64 i = 0; i < n; ++i)
            out[query * n + i] = sparse_distance({request->queries, query}, {request->references, i});
    }
    return DONE;
}
