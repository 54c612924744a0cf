// The search itself. A block has one region of the references, of up to 32 tiles. It goes through
// its slice of the queries and lists those that can reach the region. Whenever it has enough to
// fill its seats, it takes them through the tiles: a filter first, and then the exact distance for
// the pairs that pass.
//
// Rows were sorted by cutting space again and again, so a region is near a query's own if their
// numbers differ only in low bits. A launch is one stage: it takes the queries for which that
// difference, by XOR, is at least `stage_from` and under 2 to the `stage_bits`.
//
// The file that includes this one defines `Filter`, WARPS, and PER_LANE, a lane's share of the seats.

#define THREADS (32 * WARPS)
#define WARP_SEATS (32 * PER_LANE)
#define SEATS (WARPS * WARP_SEATS)
#define ROUNDS_UNTIMED 1024  // of listing, between looks at the clock
#define SHUT -3e38f          // as a filter's limit

#include "queries.cuh"

// A warp's own. Candidates wait in a ring until there is one for every lane to measure.
struct Ledger {
    float limits[WARP_SEATS];
    int askers[64], positions[64];
};

__device__ inline int highest_bit(unsigned mask) {
    int bit;
    asm("bfind.u32 %0, %1;" : "=r"(bit) : "r"(mask));
    return bit;
}

__device__ inline unsigned bit_at(int place) {
    unsigned mask;
    asm("bmsk.clamp.b32 %0, %1, 1;" : "=r"(mask) : "r"(place));
    return mask;
}

struct Shared {
    Filter::Buffers buffers;
    Ledger ledgers[WARPS];
    int listed[2 * SEATS], n_enlisted[WARPS];
    unsigned wanted[WARPS];
};

// `cursors` has, for each block, how many of its groups it has dealt with in earlier turns.
// `work` counts the pairs filtered, at WORK_SLOT, and those measured, at 2.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    sweep(const real* query_values, const int64* query_rows, const int64* query_tags, Query* queries,
          const Group* groups, int n_queries, const packed_type* packed_queries, const double* sizes,
          const real* values, const int64* rows, const int64* row_ids, const int64* tags, int n,
          const packed_type* packed, const Box* tile_boxes, const Box* region_boxes, int region_bits, int patience,
          int width, int n_codes, int group, double penalty, int kind, int k, int depth, double scale, double gain,
          double lift, double rounding, double floor, double* keys, int64* ids, int* counts, uint64* work,
          int stage_from, int stage_bits, int* cursors, Turn* turn, int64 nanoseconds) {
    __shared__ Shared shared;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, region = blockIdx.x;
    const unsigned lanes_below = (1u << lane) - 1;
    const int64 n_groups = (n_queries + SEATS - 1) / SEATS;
    const int first_group = n_groups * blockIdx.y / gridDim.y, stop = n_groups * (blockIdx.y + 1) / gridDim.y;
    int& cursor = cursors[(int64)blockIdx.y * gridDim.x + region];
    int next_group = first_group + cursor;
    if (next_group == stop) return;

    const Terms terms = {{width, n_codes, group, penalty}, kind, k, depth, scale, gain, lift, rounding, floor};
    Ledger& ledger = shared.ledgers[warp];
    Filter filter(shared.buffers, packed_queries, packed, depth, kind == FARTHEST);
    int n_listed = 0, first_listed = 0, n_waiting = 0, first_waiting = 0;

    // Adds to the list those of a group's queries that belong to this stage and reach the region.
    auto enlist = [&](int number) {
        const int first = number * SEATS + warp * WARP_SEATS + lane;
        const Box box = region_boxes[region];
        unsigned joining[PER_LANE];
        int n_joining = 0;
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            Query& query = queries[min(first + 32 * i, n_queries - 1)];
            const Point point = query.point;
            const int apart = query.home >> region_bits ^ region;
            const bool is_due = first + 32 * i < n_queries && apart >= stage_from && !(apart >> stage_bits);
            joining[i] = __ballot_sync(FULL_WARP, is_due & point.reaches(box, live(query.box_limit)));
            n_joining += __popc(joining[i]);
        }
        if (lane == 0) shared.n_enlisted[warp] = n_joining;
        __syncthreads();
        int at = first_listed + n_listed;
#pragma unroll
        for (int other = 0; other < WARPS; ++other) {
            n_listed += shared.n_enlisted[other], at += other < warp ? shared.n_enlisted[other] : 0;
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; at += __popc(joining[i++])) {
            if (joining[i] >> lane & 1)
                shared.listed[(at + __popc(joining[i] & lanes_below)) % (2 * SEATS)] = first + 32 * i;
        }
        __syncthreads();
    };

    auto may_hold_any = [&](int number) {
        const Group own = groups[number];
        const int bits = region_bits + stage_bits, node = region >> stage_bits;
        const bool is_due = own.first_home >> bits <= node && node <= own.last_home >> bits;
        return is_due && reaches(own.box.low, own.box.high, region_boxes[region], own.box_limit);
    };

    // Measures up to 32 of the waiting candidates, one a lane.
    auto measure = [&]() {
        __syncwarp();
        const int n_measured = min(n_waiting, 32), at = (first_waiting + (lane < n_measured ? lane : 0)) % 64;
        const int asker = ledger.askers[at], position = ledger.positions[at];
        Query& query = queries[asker];
        const int64 slot = query.slot, id = row_ids[position];
        bool matters = lane < n_measured && tags[position] != query_tags[slot];
        double key = 0.0;
        if (matters) {
            key =
                exact_distance(query_values + query_rows[slot] * width, values + rows[position] * width, terms.metric);
            if (kind == FARTHEST) key = -key;
            // A query that this filter cannot serve is given up, and the host asks it again.
            const int n_before = atomicAdd(&query.n_measured, 1);
            if (n_before == patience) atomicAdd(&turn->n_given_up, 1ull);
            if (n_before >= patience) live(query.box_limit) = -1.0f;
            matters = n_before < patience;
        }
        do {  // a pair that waits for the lock may stop mattering meanwhile
            matters = matters && may_matter(query, key, id);
            if (matters && kind == COUNT) add_to_count(query, counts + slot, k), matters = false;
            if (matters)
                matters = !try_to_enter(query, keys + slot * k, ids + slot * k, key, id, sizes + 2ll * asker, terms);
        } while (__any_sync(FULL_WARP, matters));
        if (lane == 0) atomicAdd(work + 2, (uint64)n_measured);
        first_waiting += n_measured, n_waiting -= n_measured;
    };

    // Takes the first SEATS listed queries, or all that there are, through the region.
    auto visit = [&]() {
        const int* seated = shared.listed + first_listed;
        const int first_seat = warp * WARP_SEATS, n_seated = min(n_listed, SEATS);
        int own[PER_LANE];
        float box_limits[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) own[i] = seated[min(first_seat + 32 * i + lane, n_seated - 1)];

        auto read_limits = [&]() {
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) {
                const float limit = live(queries[own[i]].filter_limit);
                box_limits[i] = first_seat + 32 * i + lane < n_seated ? live(queries[own[i]].box_limit) : -1.0f;
                ledger.limits[32 * i + lane] = box_limits[i] < 0 ? SHUT : limit;
            }
            __syncwarp();
            filter.take_limits(ledger.limits);
        };

        // One of the warp's queries that reaches a tile, with its limit. Without one, -1.
        auto witness_for = [&](int tile, float& limit) {
            const Box box = tile_boxes[tile];
            int witness = -1;
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) {
                const Point point = queries[own[i]].point;
                if (point.reaches(box, box_limits[i])) witness = own[i], limit = box_limits[i];
            }
            const int holder = max(__ffs(__ballot_sync(FULL_WARP, witness >= 0)) - 1, 0);
            limit = __shfl_sync(FULL_WARP, limit, holder);
            return __shfl_sync(FULL_WARP, witness, holder);
        };

        // Bit b of a mask is the tile `base ^ b`, and the highest is the nearest. A query that is
        // found to reach one tile is tried on all at once, which spares most a test of their own.
        read_limits();
        const int n_tiles = (n + TILE - 1) / TILE, home = queries[seated[n_seated / 2]].home;
        const int base = (region << region_bits | home & (1 << region_bits) - 1) ^ 31;
        const bool has_tile = (base ^ lane) >> region_bits == region && (base ^ lane) < n_tiles;
        unsigned wanted = 0, in_doubt = __ballot_sync(FULL_WARP, has_tile && first_seat < n_seated);
        while (in_doubt) {
            const int bit = highest_bit(in_doubt);
            float limit = -1.0f;
            if (const int witness = witness_for(base ^ bit, limit); witness >= 0) {
                const Point point = queries[witness].point;
                const Box box = tile_boxes[base ^ (has_tile ? lane : bit)];
                wanted |= __ballot_sync(FULL_WARP, has_tile & point.reaches(box, limit)) | 1u << bit;
            }
            in_doubt &= ~(wanted | 1u << bit);
        }
        filter.seat(own, wanted);
        if (lane == 0) shared.wanted[warp] = wanted;
        __syncthreads();
        unsigned to_come = 0;
#pragma unroll
        for (int other = 0; other < WARPS; ++other) to_come |= shared.wanted[other];
        to_come = __ballot_sync(FULL_WARP, to_come >> lane & 1);  // which shows the compiler that lanes agree

        int next = highest_bit(to_come);
        if (to_come) filter.start_with(base ^ next);
        for (unsigned stale = 0; to_come;) {  // those wanted by limits that have tightened since
            const unsigned own_bit = bit_at(next);
            auto tile = [&]() { return base ^ highest_bit(own_bit); };
            if (float limit = -1.0f; stale & own_bit)
                wanted &= ~own_bit | __ballot_sync(FULL_WARP, witness_for(tile(), limit) >= 0);
            next = highest_bit(to_come ^= own_bit);
            filter.turn_to(tile(), base ^ next, to_come, wanted & own_bit);
            if (!(wanted & own_bit)) continue;
            unsigned mask;
            for (int strip = filter.first_passing(mask); strip >= 0; strip = filter.next_passing(strip, mask)) {
                while (__any_sync(FULL_WARP, mask)) {
                    const int bit = highest_bit(mask | 1), seat = filter.seat_of(bit);
                    const int position = tile() * TILE + strip * STRIP + filter.row_of(bit);
                    const bool is_candidate = mask && position < n && ledger.limits[seat] > SHUT;
                    const unsigned candidates = __ballot_sync(FULL_WARP, is_candidate);
                    const int at = (first_waiting + n_waiting + __popc(candidates & lanes_below)) % 64;
                    if (is_candidate) ledger.askers[at] = seated[first_seat + seat], ledger.positions[at] = position;
                    mask &= ~(1u << bit), n_waiting += __popc(candidates);
                    if (n_waiting >= 32) measure(), read_limits(), stale = wanted;
                }
            }
        }
        const int n_own = min(n_seated - first_seat, WARP_SEATS), last_tile = base ^ n_tiles - 1;
        const int n_padding = last_tile < 32 && wanted >> last_tile & 1 ? n_tiles * TILE - n : 0;
        if (lane == 0 && wanted) atomicAdd(work + WORK_SLOT, (uint64)(__popc(wanted) * TILE - n_padding) * n_own);
        first_listed ^= SEATS, n_listed -= n_seated;
    };

    unsigned near = 0;  // which of the 32 groups from `first_near` are still to be enlisted
    int first_near = 0;
    for (;;) {
        const bool has_time = !__syncthreads_or(threadIdx.x == 0 && is_late(turn, nanoseconds));
        auto has_more = [&]() { return has_time && (near || next_group < stop); };
        for (int round = 0; round < ROUNDS_UNTIMED && n_listed < SEATS && has_more(); ++round) {
            if (near) {
                enlist(first_near + __ffs(near) - 1), near &= near - 1;
            } else {
                first_near = next_group, next_group = min(next_group + 32, stop);
                near = __ballot_sync(FULL_WARP, first_near + lane < stop && may_hold_any(first_near + lane));
            }
        }
        if (n_listed < SEATS && has_more()) continue;
        if (!n_listed) break;
        visit();
    }
    if (n_waiting) measure();
    if (threadIdx.x == 0) {
        const int n_done = (near ? first_near + __ffs(near) - 1 : next_group) - first_group;
        atomicAdd(&turn->n_steps_done, (uint64)(n_done - cursor));
        cursor = n_done;
    }
}
