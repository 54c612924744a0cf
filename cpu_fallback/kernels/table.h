// Every exact distance: for small jobs, and for lists that hold much of a class.

#pragma once

constexpr int TABLE_LANES = 16;  // references whose sums advance side by side

// `columns` is [run of references][column][lane], padded with zeros.
KERNEL(fill_columns)(const Rows* rows, double* columns) {
    for (int64 i = 0; i < rows->n; ++i) {
        double* out = columns + i / TABLE_LANES * rows->width * TABLE_LANES + i % TABLE_LANES;
        rows->with_row(i, [&](const auto* row) {
            for (int64 j = 0; j < rows->width; ++j) out[j * TABLE_LANES] = row[j];
        });
    }
    return DONE;
}

// From one row to a run of references. Once all the sums are over `limit` it may stop short.
template <typename Real>
INLINE bool run_of_distances(const Request& request, const Real* ours, const double* columns, double limit,
                             double* out) {
    constexpr int N = TABLE_LANES / N_DOUBLES;
    const int64 width = request.queries.width, n_numeric = width - request.n_codes;
    const auto column = [&](int64 j, int i) { return load<Doubles>(columns + j * TABLE_LANES + i * N_DOUBLES); };
    Doubles totals[N] = {};
    const auto is_beyond = [&]() {
        Doubles nearest = totals[0];
        for (int i = 1; i < N; ++i) nearest = least(nearest, totals[i]);
        return at_most(nearest, repeated(limit)) == 0;
    };
    for (int64 start = 0; request.group == 1 && start < n_numeric; start += 16) {
        for (int64 j = start; j < lesser(start + 16, n_numeric); ++j) {
            for (int i = 0; i < N; ++i) {
                const Doubles difference = repeated(double{ours[j]}) - column(j, i);
                totals[i] += difference * difference;
            }
        }
        if (is_beyond()) return false;
    }
    for (int64 start = 0; request.group > 1 && start < n_numeric; start += request.group) {
        Doubles runs[N] = {};
        for (int64 j = start; j < start + request.group; ++j) {
            for (int i = 0; i < N; ++i) {
                const Doubles difference = repeated(double{ours[j]}) - column(j, i);
                runs[i] += greatest(difference, -difference);
            }
        }
        for (int i = 0; i < N; ++i) totals[i] += runs[i] * runs[i];
        if (is_beyond()) return false;
    }
    for (int i = 0; i < N; ++i) {
        Doubles mismatches = {};
        for (int64 j = n_numeric; j < width; ++j)
            mismatches += repeated(double{ours[j]}) != column(j, i) ? repeated(1.0) : Doubles{};
        store(out + i * N_DOUBLES, totals[i] + request.penalty * mismatches);
    }
    return true;
}

INLINE bool distances_from(const Request& request, int64 query, const double* columns, int64 first, double limit,
                           double* out) {
    const double* run = columns + first * request.queries.width;
    return request.queries.with_row(query,
                                    [&](const auto* ours) { return run_of_distances(request, ours, run, limit, out); });
}

// `out` has a row for each query, and a column for each reference.
KERNEL(distance_table)(const Request* request, const double* columns, double* out, int64 first, int64 stop) {
    const int64 n = request->references.n;
    double keys[TABLE_LANES];
    for (int64 at = 0; at < n; at += TABLE_LANES) {
        for (int64 query = first; query < stop; ++query) {
            distances_from(*request, query, columns, at, INFINITE, keys);
            for (int64 i = at; i < lesser(at + TABLE_LANES, n); ++i) out[query * n + i] = keys[i - at];
        }
    }
    return DONE;
}

struct Entry {
    double key;
    int64 id;
};

// An integer that sorts as the key does.
INLINE uint64_t rank_of(double key) {
    const auto bits = bits_as<uint64_t>(key + 0.0);
    return bits >> 63 != 0 ? ~bits : bits | uint64_t{1} << 63;
}

// Puts at least the first `k` entries in order, by their keys' leading bits. Equal keys keep the
// order that they have. Each level of recursion fixes at least eight bits.
static void sort_first(Entry* entries, int64 n, int64 k, Entry* spare) {  // NOLINT(misc-no-recursion)
    constexpr int64 FEW = 24;
    if (n > FEW) {
        uint64_t low = UINT64_MAX, high = 0;
        for (int64 i = 0; i < n; ++i) {
            low = lesser(low, rank_of(entries[i].key));
            high = greater(high, rank_of(entries[i].key));
        }
        if (low == high) return;
        const int n_bits = n < 256 ? 8 : 11, shift = greater(64 - __builtin_clzll(high - low) - n_bits, 0);
        const auto bucket_of = [&](const Entry& entry) { return (rank_of(entry.key) - low) >> shift; };
        int32_t places[1 << 11];
        __builtin_memset(places, 0, sizeof *places << n_bits);
        for (int64 i = 0; i < n; ++i) ++places[bucket_of(entries[i])];
        uint64_t n_buckets = 0;
        int32_t n_kept = 0, largest = 0;
        for (; n_kept < lesser(k, n); ++n_buckets) {
            const int32_t size = places[n_buckets];
            places[n_buckets] = n_kept;
            n_kept += size;
            largest = greater(largest, size);
        }
        for (int64 i = 0; i < n; ++i) {
            const uint64_t bucket = bucket_of(entries[i]);
            const bool is_kept = bucket < n_buckets;
            spare[is_kept ? places[bucket] : n_kept] = entries[i];
            places[bucket] += is_kept;
        }
        __builtin_memcpy(entries, spare, n_kept * sizeof(Entry));
        for (int64 bucket = 0, from = 0; largest > FEW && from < n_kept; from = places[bucket++]) {
            if (places[bucket] - from > FEW)
                sort_first(entries + from, places[bucket] - from, places[bucket] - from, spare);
        }
        n = n_kept;
    }
    for (int64 i = 1; i < n; ++i) {
        const Entry entry = entries[i];
        int64 at = i;
        for (; at > 0 && entry.key < entries[at - 1].key; --at) entries[at] = entries[at - 1];
        entries[at] = entry;
    }
}

// Merges sorted entries into a query's sorted list.
static void merge_into(const Request& request, int64 query, const Entry* entries, int64 n, Entry* spare) {
    double* keys = request.keys + query * request.k;
    int64* ids = request.ids + query * request.k;
    for (int64 slot = 0, ours = 0, theirs = 0; slot < request.k; ++slot) {
        const bool is_new = theirs < n && sorts_before(entries[theirs].key, entries[theirs].id, keys[ours], ids[ours]);
        spare[slot] = is_new ? entries[theirs++] : Entry{keys[ours], ids[ours]};
        ours += !is_new;
    }
    for (int64 slot = 0; slot < request.k; ++slot) {
        keys[slot] = spare[slot].key;
        ids[slot] = spare[slot].id;
    }
}

// Of some keys, in whole runs, how many are at most a limit. NaN is not.
INLINE int64 n_at_most(const double* keys, int64 n, double limit) {
    decltype(Doubles{} <= Doubles{}) counts = {};
    for (int64 i = 0; i < n; i += N_DOUBLES) counts -= load<Doubles>(keys + i) <= repeated(limit);
    int64 count = 0;
    for (int i = 0; i < N_DOUBLES; ++i) count += counts[i];
    return count;
}

// Lowers a limit until little more than `k` keys are within it: counting is far quicker than sorting.
// It bisects the keys' bits and not their values, so a few huge ones cost only a few steps.
static double limit_holding(const double* keys, int64 n, int64 k, double limit) {
    Doubles lows = repeated(INFINITE), highs = -lows;
    for (int64 i = 0; i < n; i += N_DOUBLES) {
        lows = least(load<Doubles>(keys + i), lows);
        highs = greatest(load<Doubles>(keys + i), highs);
    }
    double low = INFINITE, high = -INFINITE;
    for (int i = 0; i < N_DOUBLES; ++i) {
        low = lesser(low, lows[i]);
        high = greater(high, highs[i]);
    }
    high = lesser(high, limit);
    for (int64 step = 0, held = n_at_most(keys, n, high); step < 24 && held > k + k / 8 + 8; ++step) {
        const uint64_t bits = (bits_as<uint64_t>(__builtin_fabs(low)) + bits_as<uint64_t>(__builtin_fabs(high))) / 2;
        const double middle = low < 0 ? -bits_as<double>(bits) : bits_as<double>(bits);
        if (const int64 count = n_at_most(keys, n, middle); count < k) {
            low = middle;
        } else {
            high = middle;
            held = count;
        }
    }
    return high;
}

INLINE Mask run_under(const double* keys, double limit) {
    Mask hits = 0;
    for (int i = 0; i < TABLE_LANES; i += N_DOUBLES) hits |= at_most(load<Doubles>(keys + i), repeated(limit)) << i;
    return hits;
}

// A query's keys for a run of references, with NaN past their end. False if none can matter.
INLINE bool run_of_keys(const Request& request, int64 query, const double* columns, int64 first, double* keys) {
    const bool is_negated = request.kind == FARTHEST;
    if (!distances_from(request, query, columns, first, is_negated ? INFINITE : request.last_key(query), keys))
        return false;
    for (int i = 0; is_negated && i < TABLE_LANES; ++i) keys[i] = -keys[i];
    for (int64 i = request.references.n - first; i < TABLE_LANES; ++i) keys[i] = __builtin_nan("");
    return true;
}

// For lists that are too long to keep in order as they grow.
static int search_by_sorting(const Request& request, const double* columns, int64 first, int64 stop) {
    const Rows& references = request.references;
    const int64 n = (references.n + TABLE_LANES - 1) / TABLE_LANES * TABLE_LANES;
    Scratch scratch;
    auto* keys = scratch.take<double>(n);
    auto* entries = scratch.take<Entry>(n + 1);
    auto* spare = scratch.take<Entry>(greater(n, request.k) + 1);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 query = first; query < stop; ++query) {
        for (int64 at = 0; at < n; at += TABLE_LANES) {
            if (run_of_keys(request, query, columns, at, keys + at)) continue;
            for (int i = 0; i < TABLE_LANES; ++i) keys[at + i] = __builtin_nan("");
        }
        const int64 own_tag = request.queries.tags[query];
        for (int64 i = 0; i < references.n; ++i) keys[i] = references.tags[i] == own_tag ? __builtin_nan("") : keys[i];
        const double limit = limit_holding(keys, n, request.k, request.last_key(query));
        int64 n_entries = 0;
        for (int64 i = 0; i < references.n; ++i) {
            entries[n_entries] = {keys[i], references.ids[i]};
            n_entries += keys[i] <= limit;
        }
        sort_first(entries, n_entries, request.k, spare);
        merge_into(request, query, entries, lesser(n_entries, request.k), spare);
    }
    return DONE;
}

// The references' ids ascend.
KERNEL(search_table)(const Request* request, const double* columns, int64 first, int64 stop) {
    if (request->list_length() > LONGEST_SORTED) return search_by_sorting(*request, columns, first, stop);
    const Rows& references = request->references;
    double keys[TABLE_LANES];
    for (int64 query = first; query < stop; ++query) {
        for (int64 at = 0; at < references.n && !request->is_full(query); at += TABLE_LANES) {
            if (!run_of_keys(*request, query, columns, at, keys)) continue;
            for (Mask hits = run_under(keys, request->last_key(query)); hits != 0;) {
                const int hit = pop_lane(hits);
                if (references.tags[at + hit] != request->queries.tags[query])
                    record(*request, query, at + hit, keys[hit]);
            }
        }
    }
    return DONE;
}
