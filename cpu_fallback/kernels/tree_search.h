// Search the k-d tree with 64 neighbouring queries at a time, so that leaves stay in cache.
//
// A query meets a leaf that it can reach in up to three steps, each for fewer rows: 16-bit
// coordinates along the widest axes, float32 along all, and at the end the exact distance.

#pragma once

constexpr int64 NEARBY_LEAVES = 8;
constexpr int32_t TOO_BLUNT = INT32_MAX;

// Which of 64 points, stored by axis, are within their squared limits of a box.
INLINE Mask lanes_near_box(const float* points, const float* box, int64 n_axes, const float* limits) {
    constexpr int N = N_VECTORS < 8 ? N_VECTORS : 8;
    Mask mask = 0;
    for (int first = 0; first < LANES; first += N * N_FLOATS) {
        Floats totals[N] = {};
        for (int64 axis = 0; axis < n_axes; ++axis) {
            const Floats low = repeated(box[axis]), high = repeated(box[n_axes + axis]);
            for (int i = 0; i < N; ++i) {
                const auto own = load<Floats>(points + axis * LANES + first + i * N_FLOATS);
                const Floats outside = own - least(greatest(own, low), high);
                totals[i] = multiply_add(outside, outside, totals[i]);
            }
        }
        for (int i = 0; i < N; ++i) {
            mask |= at_most(totals[i], load<Floats>(limits + first + i * N_FLOATS)) << (first + i * N_FLOATS);
        }
    }
    return mask;
}

// Which of a leaf's rows are within a squared limit of a point. It gives up once every partial sum
// is over the limit. Otherwise `sums` gets all 64.
INLINE Mask lanes_near_point(const float* panel, const float* point, int64 width, float limit, float* sums) {
    Floats totals[N_VECTORS] = {};
    for (int64 start = 0; start < width; start += 8) {
        for (int64 axis = start; axis < lesser(start + 8, width); ++axis) {
            const Floats own = repeated(point[axis]);
            for (int i = 0; i < N_VECTORS; ++i) {
                const Floats difference = own - load<Floats>(panel + axis * LANES + i * N_FLOATS);
                totals[i] = multiply_add(difference, difference, totals[i]);
            }
        }
        Floats nearest = totals[0];
        for (int i = 1; i < N_VECTORS; ++i) nearest = least(totals[i], nearest);  // which passes over NaN
        if (at_most(nearest, repeated(limit)) == 0) return 0;
    }
    for (int i = 0; i < N_VECTORS; ++i) store(sums + i * N_FLOATS, totals[i]);
    return lanes_under(sums, limit);
}

// The same, of some of the rows only.
INLINE Mask some_near_point(const float* panel, const float* point, int64 width, float limit, Mask some, float* sums) {
    Mask near = 0;
    while (some != 0) {
        const int first = __builtin_ctzll(some) / N_FLOATS * N_FLOATS;
        Floats totals[4] = {};
        const auto add = [&](int64 axis, Floats& total) {
            const Floats difference = repeated(point[axis]) - load<Floats>(panel + axis * LANES + first);
            total = multiply_add(difference, difference, total);
        };
        int64 axis = 0;
        for (; axis + 4 <= width; axis += 4) {
            for (int i = 0; i < 4; ++i) add(axis + i, totals[i]);
        }
        for (; axis < width; ++axis) add(axis, totals[0]);
        const Floats total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
        store(sums + first, total);
        near |= at_most(total, repeated(limit)) << first;
        some &= ~(((Mask{1} << N_FLOATS) - 1) << first);
    }
    return near;
}

// Which of a leaf's rows have |r|² - 2 q·r at most a limit, in whole units. `words` is -2 q.
INLINE Mask lanes_coarsely_near(const int32_t* coarse, const int32_t* words, int64 n_pairs, int32_t limit) {
    Words totals[N_VECTORS];
    for (int i = 0; i < N_VECTORS; ++i) totals[i] = load<Words>(coarse + i * N_FLOATS);
    for (int64 pair = 0; pair < n_pairs; ++pair) {
        const Words own = repeated(words[pair]);
        for (int i = 0; i < N_VECTORS; ++i) {
            totals[i] = add_short_products(totals[i], load<Words>(coarse + (pair + 1) * LANES + i * N_FLOATS), own);
        }
    }
    Words nearest = totals[0];
    for (int i = 1; i < N_VECTORS; ++i) nearest = least(totals[i], nearest);
    if (at_most(nearest, repeated(limit)) == 0) return 0;
    Mask mask = 0;
    for (int i = 0; i < N_VECTORS; ++i) mask |= at_most(totals[i], repeated(limit)) << i * N_FLOATS;
    return mask;
}

namespace {

// The queries under way, one lane each.
class Batch {
public:
    Batch(Scratch& scratch, const Request& request, const Space& space, const Tree& tree)
        : request(request),
          space(space),
          tree(tree),
          words(scratch.take<int32_t>(LANES * tree.n_pairs)),
          waiting(Candidates::for_queries(scratch, LANES, request.list_length(), 48)),
          coarse_slack(__builtin_sqrt(2.0 * static_cast<double>(tree.n_pairs)) + 0.01) {}

    void search(const float* all_points, const int32_t* all_homes, const int64* own, int n) {
        for (float& limit : limits) limit = -1.0F;
        // A query's own leaf comes first: it gives a limit that prunes most of the tree.
        for (int lane = 0; lane < n; ++lane)
            start(lane, own[lane], all_points + own[lane] * tree.stride, all_homes[own[lane]]);
        walk(n / 2);
        for (int lane = 0; lane < n; ++lane) {
            waiting[lane].forget_over(limits[lane]);
            for (int64 i = 0; i < lesser<int64>(waiting[lane].size, 8); ++i)
                request.references.prefetch_row(waiting[lane].positions[i]);
            request.queries.prefetch_row(queries[lane]);
        }
        for (int lane = 0; lane < n; ++lane) {
            measure_waiting(lane);
            finish_list(request, queries[lane]);
        }
    }

private:
    void start(int lane, int64 query, const float* point, int32_t home) {
        queries[lane] = query;
        points[lane] = point;
        homes[lane] = home;
        double norms[4] = {};  // the stride is padded with zeros
        for (int64 axis = 0; axis < tree.stride; axis += 4) {
            for (int i = 0; i < 4; ++i) norms[i] += double{point[axis + i]} * point[axis + i];
        }
        const double norm = (norms[0] + norms[1]) + (norms[2] + norms[3]);
        for (int64 axis = 0; axis < tree.n_split; ++axis) leading[axis * LANES + lane] = point[axis];
        int32_t coarse_norm = 0;
        for (int64 pair = 0; pair < tree.n_pairs; ++pair) {
            const int32_t low = tree.level_of(point[2 * pair]), high = tree.level_of(point[2 * pair + 1]);
            coarse_norm += low * low + high * high;
            words[lane * tree.n_pairs + pair] = -2 * high * 65536 + (-2 * low & 0xffff);
        }
        coarse_norms[lane] = coarse_norm;
        // A row at distance d has a norm of at most the query's plus d, and `rounding` covers d.
        slacks[lane] = __builtin_sqrt(norm) * 0x1p-22 + space.floor;
        is_trusted[lane] = norm < UNCLAMPED && request.is_euclidean();
        waiting[lane].uppers.clear();
        tighten(lane);
        const Mask hits = lanes_near_point(tree.panel_of(home), point, tree.width, limits[lane], sums);
        if (hits != 0) take(lane, home, hits);
    }

    void walk(int guide) {
        int64 stack[MAX_DEPTH][2] = {{0, tree.n_leaves}};
        while (request.kind == NEARBY && stack[0][1] - stack[0][0] >= 2 * NEARBY_LEAVES) {
            const int64 middle = (stack[0][0] + stack[0][1]) / 2;
            stack[0][homes[guide] < middle] = middle;
        }
        for (int depth = 1; depth > 0;) {
            --depth;
            const int64 first = stack[depth][0], stop = stack[depth][1], node = tree.node_of(first, stop);
            // The parent of two leaves is seldom out of every query's reach, so it is not tested.
            Mask near = stop - first == 2 ? 1 : lanes_near_box(leading, tree.box_of(node), tree.n_split, limits);
            if (near != 0 && stop - first > 1) {
                const bool is_left = points[guide][tree.split_axes[node]] < tree.split_values[node];
                stack[depth + is_left][0] = first;
                stack[depth + is_left][1] = stack[depth + !is_left][0] = node;
                stack[depth + !is_left][1] = stop;
                depth += 2;
                continue;
            }
            while (near != 0) meet(pop_lane(near), first);
        }
    }

    __attribute__((always_inline)) void meet(int lane, int64 leaf) {
        Mask hits = 0;
        if (coarse_limits[lane] == TOO_BLUNT) {
            hits = lanes_near_point(tree.panel_of(leaf), points[lane], tree.width, limits[lane], sums);
        } else {
            hits = lanes_coarsely_near(tree.coarse_of(leaf), words + lane * tree.n_pairs, tree.n_pairs,
                                       coarse_limits[lane]);
            if (hits == 0 || homes[lane] == leaf) return;
            hits = some_near_point(tree.panel_of(leaf), points[lane], tree.width, limits[lane], hits, sums);
        }
        if (hits != 0 && homes[lane] != leaf) take(lane, leaf, hits);
    }

    void tighten(int lane) {
        const double slack = slacks[lane], growth = 1.0 + space.rounding, kth = waiting[lane].uppers.last();
        double reach = __builtin_sqrt(request.last_key(queries[lane])) * space.scale;
        if (kth < UNCLAMPED) reach = lesser(reach, (__builtin_sqrt(kth) + slack) * growth);
        reach = (reach + slack) * growth;
        limits[lane] = request.is_full(queries[lane]) ? -1.0F
                       : reach < 1e19                 ? static_cast<float>(reach * reach)
                                                      : INFINITE_FLOAT;
        // Rounding moves each row by at most half a unit along each axis, and clipping only shortens.
        const double units = reach * tree.unit + coarse_slack;
        const bool is_sharp = tree.n_pairs > 0 && units > 8 * coarse_slack && units < tree.largest;
        coarse_limits[lane] = is_sharp ? static_cast<int32_t>(units * units) + 1 - coarse_norms[lane] : TOO_BLUNT;
    }

    void measure_waiting(int lane) {
        measure(request, queries[lane], waiting[lane].positions, waiting[lane].size);
        waiting[lane].size = 0;
    }

    void take(int lane, int64 leaf, Mask hits) {
        const int64 *tags = request.references.tags + leaf * LANES, own_tag = request.queries.tags[queries[lane]];
        for (Mask rest = hits; rest != 0;) {
            const int hit = pop_lane(rest);
            hits &= ~(Mask{tags[hit] == own_tag} << hit);
        }
        if (request.kind == COUNT)
            count(lane, leaf, hits);
        else
            collect(lane, leaf, hits);
    }

    void count(int lane, int64 leaf, Mask hits) {
        const int64 query = queries[lane];
        const double radius = __builtin_sqrt(request.last_key(query)) * space.scale;
        const double inner = greater(radius / (1.0 + space.rounding) - slacks[lane], 0.0);
        const double surely_inside = is_trusted[lane] ? lesser(inner * inner, UNCLAMPED) : 0.0;
        while (hits != 0 && !request.is_full(query)) {
            const int hit = pop_lane(hits);
            const auto position = static_cast<int32_t>(leaf * LANES + hit);
            if (sums[hit] < surely_inside)
                ++request.counts[query];
            else
                measure(request, query, &position, 1);
        }
        if (request.is_full(query)) limits[lane] = -1.0F;
    }

    void collect(int lane, int64 leaf, Mask hits) {
        Candidates& own = waiting[lane];
        if (is_trusted[lane]) {  // tighten first: few of a leaf's hits are still candidates after that
            for (Mask rest = hits; rest != 0;) own.uppers.offer(sums[pop_lane(rest)]);
            tighten(lane);
            hits &= lanes_under(sums, limits[lane]);
        }
        while (hits != 0) {
            const int hit = pop_lane(hits);
            if (sums[hit] > limits[lane]) continue;
            const bool is_full = own.add(sums[hit], leaf * LANES + hit);
            if (is_full) own.forget_over(limits[lane]);
            if (is_trusted[lane] && !(is_full && 2 * own.size > own.capacity)) continue;
            measure_waiting(lane);
            tighten(lane);
        }
    }

    alignas(64) float leading[LEADING * LANES] = {};
    alignas(64) float limits[LANES] = {};  // a float32 squared distance over this cannot matter
    alignas(64) float sums[LANES] = {};
    const Request& request;
    const Space& space;
    const Tree& tree;
    int32_t* words;
    Candidates* waiting;
    double coarse_slack;
    int64 queries[LANES] = {};
    const float* points[LANES] = {};
    int32_t homes[LANES] = {}, coarse_norms[LANES] = {}, coarse_limits[LANES] = {};
    double slacks[LANES] = {};    // how far rounding the coordinates can move a distance
    bool is_trusted[LANES] = {};  // whether float32 distances bound the true ones from above too
};

}  // namespace

// `order` lists the queries so that neighbours are together.
KERNEL(search_tree)
(const Request* request, const Space* space, const Tree* tree, const float* points, const int32_t* homes,
 const int64* order, int64 first, int64 stop) {
    Scratch scratch;
    Batch batch(scratch, *request, *space, *tree);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 at = first; at < stop; at += LANES)
        batch.search(points, homes, order + at, static_cast<int>(lesser<int64>(LANES, stop - at)));
    return DONE;
}
