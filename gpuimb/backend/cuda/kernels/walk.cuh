// The search itself. A warp takes a group of neighbouring queries through the references, nearest
// box first. It skips a box that none of them can reach, puts the rest through a filter, measures
// what passes exactly, and tightens the filter as it goes.
//
// Each lane alone keeps the lists of its two queries, and warps share nothing that is written. When
// queries are few, the references are dealt into slices (blockIdx.y), each with lists of its own.
// The file that includes this one defines `Filter`.

#define WARPS 4
#define PENDING 4  // candidates that a query collects before the warp stops to measure

// Whether a point is within its squared reach of a box.
__device__ inline bool reaches(const float* point, const float* box, float limit) {
    float total = 0.0f;
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) {
        const float outside = point[axis] - fminf(fmaxf(point[axis], box[axis]), box[AXES + axis]);
        total = fmaf(outside, outside, total);
    }
    return total <= limit;
}

// The one of `n` boxes that is nearest to a point. Every lane gets the same answer.
__device__ inline int nearest_box(const float* point, const float* boxes, int n, int lane) {
    float least = 3e38f;
    int best = 0;
#pragma unroll 1
    for (int i = lane; i < n; i += 32) {
        float total = 0.0f;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) {
            const float low = boxes[2 * i * AXES + axis], high = boxes[(2 * i + 1) * AXES + axis];
            const float outside = point[axis] - fminf(fmaxf(point[axis], low), high);
            total += fabsf(outside) + 0.01f * fabsf(2 * point[axis] - low - high);
        }
        if (total < least) least = total, best = i;
    }
#pragma unroll 1
    for (int step = 16; step; step /= 2) {
        const float other = __shfl_xor_sync(FULL_WARP, least, step);
        const int theirs = __shfl_xor_sync(FULL_WARP, best, step);
        if (other < least || (other == least && theirs < best)) least = other, best = theirs;
    }
    return best;
}

// What a warp keeps of each query, by its place in the group. Only the query's own lane touches it.
struct Ledger {
    float box_limits[GROUP];
    int n_measured[GROUP], n_pending[GROUP], n_strips[GROUP];
    int strips[PENDING][GROUP];
    unsigned masks[PENDING][GROUP];
};

// `work` counts the pairs filtered, at WORK_SLOT, and those measured, at 2.
extern "C" __global__ void __launch_bounds__(32 * WARPS, 3) walk(
    const real* query_values, const int64* query_rows, const int64* query_tags, const float* points,
    const double* lengths, const int64* slots, int64 n_queries, const packed_type* packed_queries,
    const double* sizes, const real* values, const int64* rows, const int64* row_ids,
    const int64* tags, int n, const packed_type* packed, int depth, const float* tile_boxes,
    const float* branch_boxes, int branch_tiles, int n_visits, int patience, int width, int n_codes,
    int group, double penalty, int kind, int k, double scale, double gain, double rounding,
    double floor, const double* bound_keys, const int64* bound_ids, const int64* counts,
    double* slice_keys, int64* slice_ids, int* slice_counts, uint64* work) {
    __shared__ Ledger ledgers[WARPS];
    __shared__ Filter::Scratch scratches[WARPS];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, length = kind == COUNT ? 1 : k;
    const int64 first_query = ((int64)blockIdx.x * WARPS + warp) * GROUP;
    if (first_query >= n_queries) return;
    const int n_own = n_queries - first_query < GROUP ? n_queries - first_query : GROUP;
    const int64 first_list = blockIdx.y * n_queries + first_query;
    const int64* own_slots = slots + first_query;
    const Metric metric = {width, n_codes, group, penalty};
    Ledger& ledger = ledgers[warp];
    Filter filter(scratches[warp], packed_queries + first_query * depth, packed, depth, kind == FARTHEST);

    // Sets the limits of the query at `place` from its list. Returns whether it still searches.
    auto tighten = [&](int place) {
        bool searches = place < n_own && slice_counts[first_list + place] >= 0;
        if (searches && kind == COUNT) searches = counts[own_slots[place]] + slice_counts[first_list + place] < k;
        ledger.box_limits[place] = -1.0f;
        if (!searches) return filter.shut(place), false;
        const double key = slice_keys[(first_list + place + 1) * length - 1];
        const double squared = kind == FARTHEST ? (-key * (1 - 1e-9) - n_codes * penalty) / group : key;
        const double reach = sqrt(fmax(squared, 0.0)) * scale, own_length = lengths[own_slots[place]];
        const double widened = (reach + own_length * 0x1p-22 + floor) * (1 + rounding);
        ledger.box_limits[place] = kind == FARTHEST ? 3e38f : (float)fmin(widened * widened, 3e38);
        filter.open(place, reach, own_length, sizes, first_query + place, gain, rounding, floor);
        return true;
    };

    // Measures every pending candidate. Returns whether any query of the group still searches.
    auto settle = [&]() {
        bool searches = false;
#pragma unroll 1
        for (int place = lane; place < GROUP; place += 32) {
            const int64 list = first_list + place;
#pragma unroll 1
            for (int entry = 0; entry < ledger.n_strips[place]; ++entry) {
                const int64 slot = own_slots[place];
#pragma unroll 1
                for (unsigned mask = ledger.masks[entry][place]; mask; mask &= mask - 1) {
                    const int position = ledger.strips[entry][place] + __ffs(mask) - 1;
                    if (position >= n || tags[position] == query_tags[slot]) continue;
                    const real* query = query_values + query_rows[slot] * width;
                    double key = exact_distance(query, values + rows[position] * width, metric);
                    if (kind == FARTHEST) key = -key;
                    ++ledger.n_measured[place];
                    if (kind != COUNT) insert(slice_keys + list * k, slice_ids + list * k, k, key, row_ids[position]);
                    else slice_counts[list] += sorts_before(key, row_ids[position], slice_keys[list], slice_ids[list]);
                }
            }
            // A query that this filter cannot serve would hold its warp for long. It is asked again.
            if (ledger.n_measured[place] > patience) slice_counts[list] = -1;
            ledger.n_strips[place] = ledger.n_pending[place] = 0;
            searches |= tighten(place);
        }
        filter.refresh();
        return __any_sync(FULL_WARP, searches);
    };

    auto any_reaches = [&](const float* box) {
        bool near = false;
#pragma unroll
        for (int place = lane; place < GROUP; place += 32) {
            if (place < n_own) near |= reaches(points + own_slots[place] * AXES, box, ledger.box_limits[place]);
        }
        return __any_sync(FULL_WARP, near);
    };

#pragma unroll 1
    for (int place = lane; place < GROUP; place += 32) {
        ledger.n_measured[place] = ledger.n_pending[place] = ledger.n_strips[place] = 0;
        if (place >= n_own) continue;
        slice_counts[first_list + place] = filter.serves(sizes, first_query + place) ? 0 : -1;
#pragma unroll 1
        for (int64 at = (first_list + place) * length; at < (first_list + place + 1) * length; ++at) {
            slice_keys[at] = bound_keys[own_slots[place]], slice_ids[at] = bound_ids[own_slots[place]];
        }
    }

    // Rows were sorted by halving space again and again, so flipping the low bits of a box's number
    // goes through its neighbours first. `branch_tiles` is a power of two.
    const int n_tiles = (n + TILE - 1) / TILE, n_branches = (n_tiles + branch_tiles - 1) / branch_tiles;
    const float* guide = points + own_slots[n_own / 2] * AXES;
    const int home = nearest_box(guide, branch_boxes, n_branches, lane), home_first = home * branch_tiles;
    const int home_tile = nearest_box(guide, tile_boxes + home_first * 2 * AXES, min(branch_tiles, n_tiles - home_first), lane);

    // One loop, so that `settle` is compiled once: `due` says that it is wanted, and `strip` is the
    // next to be filtered of the tile in hand.
    int visit = blockIdx.y, step = 0, strip = 0, strips_end = 0, n_filtered = 0;
    for (bool due = true;;) {
        const bool is_over = strip >= strips_end && visit >= n_visits;
        if ((due || is_over) && (!settle() || is_over)) break;
        due = false;
        if (strip < strips_end) {
            unsigned masks[2];
            n_filtered += min(STRIP, n - strip);
            if (filter.passing(strip, lane, masks)) {
#pragma unroll
                for (int i = 0; i < 2; ++i) {
                    const int place = 32 * i + lane, entry = ledger.n_strips[place];
                    if (!masks[i] || ledger.box_limits[place] < 0) continue;
                    ledger.strips[entry][place] = strip, ledger.masks[entry][place] = masks[i];
                    ledger.n_strips[place] = entry + 1;
                    due |= (ledger.n_pending[place] += __popc(masks[i])) >= PENDING;
                }
                due = __any_sync(FULL_WARP, due);
            }
            strip += STRIP;
            continue;
        }
        const int branch = home ^ visit;
        if (step == 0 && (branch >= n_branches || !any_reaches(branch_boxes + branch * 2 * AXES))) {
            visit += gridDim.y;
            continue;
        }
        const int tile = branch * branch_tiles + (home_tile ^ step);
        if (tile < n_tiles && any_reaches(tile_boxes + tile * 2 * AXES)) {
            strip = tile * TILE, strips_end = min(strip + TILE, n);
        }
        if (++step == branch_tiles) step = 0, visit += gridDim.y;
    }
    if (lane == 0) atomicAdd(work + WORK_SLOT, (uint64)n_filtered * n_own);
    atomicAdd(work + 2, (uint64)ledger.n_measured[lane] + ledger.n_measured[lane + 32]);
}
