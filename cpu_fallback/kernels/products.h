// Search by meeting every pair, through products of rows in float32 or rounded to bytes.
//
// A pair's entry is its reference's term, less twice the product. The entry plus the query's own
// term is a lower bound on the key, in filter space. Adding both rows' errors makes an upper bound.
//
// For bytes, write a row's kept columns as x = x' + δ, where x' is whole multiples of the row's own
// step. Then q·r - q'·r' = δq·r' + q·δr, and 2|a·b| ≤ λ|a|² + |b|²/λ for any λ, so each row has a
// share of the error that does not depend on the other. Columns too narrow to matter are left out:
// they add at least nothing to a squared distance, and at most twice their squares in both rows.

#pragma once

constexpr float ALWAYS_PASSES = -3e38F;  // the term of a row that was clamped
constexpr int AT_ONCE = 4;               // queries

struct Panels {
    int32_t* words;     // [panel][word][lane]. A word is a float, or four bytes
    float* scales;      // [panel][step, term][lane]
    double* errors;     // [row]
    const int64* kept;  // the columns that are rounded to bytes, or null for float32
    int64 n_kept, n_words;
};

struct Packed {
    double step, term, error;
    int32_t sum;  // of its bytes
};

static Packed pack_bytes(const Panels& panels, const Space& space, double* point, int32_t* words) {
    constexpr double LAMBDA = 1 / (1.125 * (LARGEST_BYTE + 1));  // the usual |δ| / |x|
    const double norm = squared_length(point, space.width);
    const int64 n = 4 * panels.n_words;
    if (panels.n_kept < space.width) {
        for (int64 j = 0; j < panels.n_kept; ++j) point[j] = point[panels.kept[j]];
    }
    for (int64 j = panels.n_kept; j < n; ++j) point[j] = 0.0;
    Doubles tops = repeated(1e-15), squares = {}, moves = {};
    for (int64 j = 0; j < n; j += N_DOUBLES)
        tops = greatest(tops, greatest(load<Doubles>(point + j), -load<Doubles>(point + j)));
    double top = 0.0;
    for (int i = 0; i < N_DOUBLES; ++i) top = greater(top, tops[i]);
    const double step = static_cast<float>(top / LARGEST_BYTE), inverse = 1 / step;
    for (int64 j = 0; j < n; j += N_DOUBLES) {
        const Doubles value = load<Doubles>(point + j), level = (value * inverse + 0x1.8p52) - 0x1.8p52;
        const Doubles move = value - level * step;
        squares = multiply_add(value, value, squares);
        moves = multiply_add(move, move, moves);
        store(point + j, level);
    }
    int32_t sum = 0;
    auto* __restrict bytes = reinterpret_cast<int8_t*>(words);
    for (int64 j = 0; j < n; ++j) {
        const auto level = static_cast<int32_t>(point[j]);
        bytes[j] = static_cast<int8_t>(level);
        sum += level;
    }
    if (!(norm < UNCLAMPED)) return {0.0, -INFINITE, INFINITE, sum};
    const double own = sum_of(squares), moved = sum_of(moves), most = __builtin_sqrt(own) + __builtin_sqrt(moved);
    const double share = (LAMBDA + 0x1p-19) * most * most + moved / LAMBDA + 1e-12 * norm + space.floor * space.floor;
    return {step, own - share, 2 * (share + norm - own), sum};
}

static Packed pack_floats(const Request& request, const Space& space, const double* point, int32_t* words) {
    const double norm = squared_length(point, space.width), sign = request.kind == FARTHEST ? -1.0 : 1.0;
    for (int64 j = 0; j < space.width; ++j) words[j] = bits_as<int32_t>(static_cast<float>(point[j]));
    if (!(norm < UNCLAMPED)) return {0.0, -INFINITE, INFINITE, 0};
    // Under another metric, the product bounds a key from one side only.
    const double share = space.rounding * norm + space.floor * space.floor;
    return {1.0, sign * norm - share, request.is_euclidean() ? 2 * share : INFINITE, 0};
}

// `point` is scratch, of the space's width and eight more.
static Packed pack(const Request& request, const Space& space, const Panels& panels, const Rows& rows, int64 i,
                   double* point, int32_t* words) {
    rows.prefetch_row(i + 2);
    place(space, rows, i, point);
    return panels.kept != nullptr ? pack_bytes(panels, space, point, words) : pack_floats(request, space, point, words);
}

KERNEL(fill_panels)(const Request* request, const Space* space, const Panels* panels, int64 first, int64 stop) {
    Scratch scratch;
    auto* point = scratch.take<double>(space->width + 8);
    auto* words = scratch.take<int32_t>(LANES * panels->n_words);
    if (scratch.has_failed) return NO_MEMORY;
    const int64 n_words = panels->n_words;
    const uint32_t bias = panels->kept != nullptr ? BYTE_BIAS * 0x01010101U : 0;
    for (int64 panel = first; panel < stop; ++panel) {
        float* scales = panels->scales + panel * 2 * LANES;
        for (int lane = 0; lane < LANES; ++lane) {
            const int64 i = panel * LANES + lane;
            Packed row = {0.0, INFINITE, 0.0, 0};
            if (i < request->references.n)
                row = pack(*request, *space, *panels, request->references, i, point, words + lane * n_words);
            scales[lane] = static_cast<float>(row.step);
            scales[LANES + lane] = static_cast<float>(greater<double>(row.term, ALWAYS_PASSES));
            panels->errors[i] = row.error;
        }
        for (int64 word = 0; word < n_words; ++word) {
            int32_t* out = panels->words + (panel * n_words + word) * LANES;
            for (int lane = 0; lane < LANES; ++lane) {  // the bias is added to each byte, with no carry
                const auto own = static_cast<uint32_t>(words[lane * n_words + word]);
                out[lane] =
                    static_cast<int32_t>(((own & 0x7f7f7f7fU) + (bias & 0x7f7f7f7fU)) ^ ((own ^ bias) & 0x80808080U));
            }
        }
    }
    return DONE;
}

namespace {

struct Asking {
    const int32_t* words;
    int64 query;
    double term, error;
    float factor, limit;  // an entry over the limit cannot matter
    int32_t start;        // which takes the references' bias back out
    Candidates* waiting;
};

// The products of four queries with some of a panel's rows.
template <bool IN_BYTES>
INLINE void multiply(const int32_t* words, int64 n_words, Asking* const* four, Floats (*products)[SUMS_EACH]) {
    if constexpr (IN_BYTES) {
        Words sums[AT_ONCE][SUMS_EACH];
        for (int q = 0; q < AT_ONCE; ++q) {
            for (Words& sum : sums[q]) sum = repeated(four[q]->start);
        }
        for (int64 word = 0; word < n_words; word += 2) {
            const int32_t* theirs = words + word * LANES;
            for (int q = 0; q < AT_ONCE; ++q) {
                const Words first = repeated(four[q]->words[word]), second = repeated(four[q]->words[word + 1]);
                for (int i = 0; i < SUMS_EACH; ++i) {
                    sums[q][i] = add_byte_products(sums[q][i], load<Words>(theirs + i * N_FLOATS), first,
                                                   load<Words>(theirs + LANES + i * N_FLOATS), second);
                }
            }
        }
        for (int q = 0; q < AT_ONCE; ++q) {
            for (int i = 0; i < SUMS_EACH; ++i) products[q][i] = __builtin_convertvector(sums[q][i], Floats);
        }
    } else {
        for (int64 word = 0; word < n_words; ++word) {
            for (int q = 0; q < AT_ONCE; ++q) {
                const Floats own = repeated(bits_as<float>(four[q]->words[word]));
                for (int i = 0; i < SUMS_EACH; ++i)
                    products[q][i] =
                        multiply_add(own, load<Floats>(words + word * LANES + i * N_FLOATS), products[q][i]);
            }
        }
    }
}

class Meeting {
public:
    Meeting(const Request& request, const Space& space, const Panels& panels)
        : request(request), panels(panels), squared_scale(space.scale * space.scale) {}

    void tighten(Asking& own) const {
        const double key = lesser(request.last_key(own.query) * squared_scale, own.waiting->uppers.last());
        const double limit = greater(key - own.term, -1e38);
        own.limit = request.is_full(own.query) ? -INFINITE_FLOAT : limit < 3e38 ? static_cast<float>(limit) : 3e38F;
    }

    // `open` has the queries that still search, and room for a few more.
    template <bool IN_BYTES>
    void meet_all(Asking** open, int64 n_open) {
        for (int64 panel = 0; panel * LANES < request.references.n && n_open > 0; ++panel) {
            for (int i = 0; i < AT_ONCE; ++i) open[n_open + i] = open[0];
            for (int64 first = 0; first < n_open; first += AT_ONCE)
                meet<IN_BYTES>(panel, open + first, lesser<int64>(AT_ONCE, n_open - first));
            if (request.kind != COUNT) continue;
            const int64 n_before = n_open;
            n_open = 0;
            for (int64 i = 0; i < n_before; ++i) {
                open[n_open] = open[i];
                n_open += !request.is_full(open[i]->query);
            }
        }
    }

    // Measures waiting candidates, until at most `spare` could still matter.
    void measure_waiting(Asking& own, int64 spare) const {
        Candidates& waiting = *own.waiting;
        waiting.forget_over(own.limit);
        if (waiting.size <= spare) return;
        if (request.references.width >= 48 && request.kind != FARTHEST && request.is_euclidean()) sift(own);
        measure(request, own.query, waiting.positions, waiting.size);
        waiting.size = 0;
        tighten(own);
    }

private:
    template <bool IN_BYTES>
    __attribute__((always_inline)) void meet(int64 panel, Asking* const* four, int64 n) {
        const float* scales = panels.scales + panel * 2 * LANES;
        Mask hits[AT_ONCE] = {};
        for (int first = 0; first < LANES; first += SUMS_EACH * N_FLOATS) {
            Floats products[AT_ONCE][SUMS_EACH] = {};
            multiply<IN_BYTES>(panels.words + panel * panels.n_words * LANES + first, panels.n_words, four, products);
            for (int q = 0; q < AT_ONCE; ++q) {
                for (int i = 0; i < SUMS_EACH; ++i) {
                    const int lane = first + i * N_FLOATS;
                    const Floats product = products[q][i] * load<Floats>(scales + lane);
                    const Floats entry =
                        multiply_add(product, repeated(four[q]->factor), load<Floats>(scales + LANES + lane));
                    store(entries[q] + lane, entry);
                    hits[q] |= at_most(entry, repeated(four[q]->limit)) << lane;
                }
            }
        }
        for (int q = 0; q < AT_ONCE; ++q) {
            if (hits[q] != 0 && q < n) take(*four[q], entries[q], hits[q], panel * LANES);
        }
    }

    __attribute__((noinline)) void take(Asking& own, const float* own_entries, Mask hits, int64 first) const {
        const bool is_count = request.kind == COUNT;
        while (hits != 0) {
            const int hit = pop_lane(hits);
            const int64 position = first + hit;
            if (own_entries[hit] > own.limit || request.references.tags[position] == request.queries.tags[own.query])
                continue;
            const double error = own.error + panels.errors[position];
            const double upper = error < INFINITE ? own_entries[hit] + own.term + error : INFINITE;
            if (is_count && upper < request.last_key(own.query) * squared_scale) {
                ++request.counts[own.query];
            } else {
                if (!is_count) own.waiting->uppers.offer(upper);
                const bool is_urgent = is_count || error == INFINITE;
                if (own.waiting->add(own_entries[hit], position) || is_urgent)
                    measure_waiting(own, is_urgent ? 0 : own.waiting->capacity / 2);
            }
            tighten(own);
        }
    }

    // For wide rows, whose defining sum is slow because it must go in order: drops the candidates
    // that a quicker sum rules out, beside the others as well as beside the list.
    void sift(Asking& own) const {
        Candidates& waiting = *own.waiting;
        const Rows& references = request.references;
        const int64 width = references.width;
        double last = request.last_key(own.query);
        const Uppers best = {sifted, request.list_length()};
        double* sums = sifted + best.k;
        best.clear();
        request.queries.with_row(own.query, [&](const auto* ours) {
            for (int64 i = 0; i < waiting.size; ++i) {
                references.prefetch_row(waiting.positions[lesser(i + 1, waiting.size - 1)]);
                const auto* theirs =
                    static_cast<decltype(ours)>(references.values) + references.positions[waiting.positions[i]] * width;
                sums[i] = loose_distance(ours, theirs, width);
                if (request.kind != COUNT) best.offer(sums[i] + loose_error(sums[i], width));
            }
        });
        last = lesser(last, best.last());
        int64 kept = 0;
        for (int64 i = 0; i < waiting.size; ++i) {
            waiting.positions[kept] = waiting.positions[i];
            kept += sums[i] - loose_error(sums[i], width) <= last;
        }
        waiting.size = kept;
    }

    alignas(64) float entries[AT_ONCE][LANES] = {};
    const Request& request;
    const Panels& panels;
    double squared_scale;

public:
    double* sifted = nullptr;  // scratch, for a list and a query's candidates
};

}  // namespace

KERNEL(search_panels)(const Request* request, const Space* space, const Panels* panels, int64 first, int64 stop) {
    const int64 n = stop - first, length = request->list_length(), spare = 48 + panels->n_kept / 2;
    Scratch scratch;
    Meeting meeting(*request, *space, *panels);
    meeting.sifted = scratch.take<double>(3 * length + spare);
    auto* point = scratch.take<double>(space->width + 8);
    auto* words = scratch.take<int32_t>(n * panels->n_words);
    auto* all = scratch.take<Asking>(n);
    auto* open = scratch.take<Asking*>(n + AT_ONCE);
    Candidates* waiting = Candidates::for_queries(scratch, n, length, spare);
    if (scratch.has_failed) return NO_MEMORY;
    const double sign = request->kind == FARTHEST ? -1.0 : 1.0;
    // Categories that share an indicator are further apart than they seem.
    const double hidden = sign > 0 ? 0.0
                                   : static_cast<double>(request->n_codes) * request->penalty * space->scale *
                                         space->scale * (1 + space->rounding);
    for (int64 i = 0; i < n; ++i) {
        int32_t* own = words + i * panels->n_words;
        const Packed row = pack(*request, *space, *panels, request->queries, first + i, point, own);
        all[i] = {own,
                  first + i,
                  row.term - hidden,
                  row.error,
                  static_cast<float>(-2 * sign * row.step),
                  0.0F,
                  -BYTE_BIAS * row.sum,
                  waiting + i};
        waiting[i].uppers.clear();
        meeting.tighten(all[i]);
        open[i] = all + i;
    }
    if (panels->kept != nullptr)
        meeting.meet_all<true>(open, n);
    else
        meeting.meet_all<false>(open, n);
    for (int64 i = 0; i < n; ++i) {
        meeting.measure_waiting(all[i], 0);
        finish_list(*request, first + i);
    }
    return DONE;
}

KERNEL(largest_byte)(int64* largest) {
    *largest = LARGEST_BYTE;
    return DONE;
}
