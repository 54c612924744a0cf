// A search turned round for k-means: the tree holds the rows, each with a limit of its own, and a
// few centres visit it. gpuimb/backend/kmeans/assignment.py has the plain form.

#pragma once

constexpr Mask EVERY_LANE = ~Mask{0};

// Every array is in the leaves' order, but `keys` and `ids`, which go by a row's position.
struct Assignment {
    Rows rows;
    double* keys;  // [row][n_listed]: the squared distances to its nearest centres
    int64* ids;
    float* limits;  // a float32 squared distance over this cannot enter the row's list
    int32_t* coarse_limits;
    float* leaf_limits;
    double* slacks;  // [leaf]: how far rounding the coordinates can move a distance
    int64 n_listed;

    double last_key(int64 slot) const { return keys[(rows.positions[slot] + 1) * n_listed - 1]; }
};

// Up to 64 centres in each panel, as a leaf has its rows.
struct Centres {
    Rows rows;
    float* points;   // [centre][stride]
    float* leading;  // [panel][axis][lane]
    int32_t* words;  // [centre][1 + n_pairs]: the squared length, then -2 times the coordinates
};

INLINE void set_limit(const Assignment& all, const Space& space, const Tree& tree, int64 slot) {
    const double reach =
        (__builtin_sqrt(all.last_key(slot)) * space.scale + all.slacks[slot / LANES]) * (1.0 + space.rounding);
    const double units = reach * tree.unit + __builtin_sqrt(2.0 * static_cast<double>(tree.n_pairs)) + 0.01;
    all.limits[slot] = reach < 1e19 ? static_cast<float>(reach * reach) : INFINITE_FLOAT;
    all.coarse_limits[slot] = units < 46000.0 ? static_cast<int32_t>(units * units) + 1 : TOO_BLUNT;
}

INLINE void set_leaf_limit(const Assignment& all, int64 leaf) {
    float low = 0.0F;
    bound(all.limits + leaf * LANES, low, all.leaf_limits[leaf]);
}

KERNEL(set_slacks)(const Assignment* all, const Space* space, const Tree* tree, int64 first, int64 stop) {
    for (int64 leaf = first; leaf < stop; ++leaf) {
        double longest = 0.0;
        for (int64 lane = 0; lane < lesser<int64>(LANES, all->rows.n - leaf * LANES); ++lane) {
            double norm = 0.0;
            for (int64 axis = 0; axis < tree->width; ++axis) {
                const double coordinate = tree->panel_of(leaf)[axis * LANES + lane];
                norm += coordinate * coordinate;
            }
            longest = greater(longest, norm);
        }
        all->slacks[leaf] = __builtin_sqrt(longest) * 0x1p-22 + space->floor;
    }
    return DONE;
}

// Each listed centre that has moved leaves its list, which keeps the reach that it had.
KERNEL(forget_centres)
(const Assignment* all, const Space* space, const Tree* tree, const bool* has_moved, int64 first, int64 stop) {
    for (int64 slot = first * LANES; slot < lesser(stop * LANES, all->rows.n); ++slot) {
        double* keys = all->keys + all->rows.positions[slot] * all->n_listed;
        int64* ids = all->ids + all->rows.positions[slot] * all->n_listed;
        const double reach = keys[all->n_listed - 1];
        int64 kept = 0;
        for (int64 i = 0; i < all->n_listed; ++i) {
            keys[kept] = keys[i];
            ids[kept] = ids[i];
            kept += ids[i] != INT64_MAX && !has_moved[ids[i]];
        }
        for (; kept < all->n_listed; ++kept) {
            keys[kept] = reach;
            ids[kept] = INT64_MAX;
        }
        set_limit(*all, *space, *tree, slot);
    }
    for (int64 leaf = first; leaf < stop; ++leaf) set_leaf_limit(*all, leaf);
    return DONE;
}

KERNEL(place_centres)(const Centres* centres, const Space* space, const Tree* tree, int64 n) {
    Scratch scratch;
    auto* placed = scratch.take<double>(space->width);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 i = 0; i < n; ++i) {
        float* point = centres->points + i * tree->stride;
        int32_t* words = centres->words + i * (1 + tree->n_pairs);
        place(*space, centres->rows, i, placed);
        rotate(placed, space->width, tree->axes, tree->stride, tree->stride, point);
        for (int64 axis = 0; axis < tree->n_split; ++axis)
            centres->leading[(i / LANES * tree->n_split + axis) * LANES + i % LANES] = point[axis];
        words[0] = 0;
        for (int64 pair = 0; pair < tree->n_pairs; ++pair) {
            const int32_t low = tree->level_of(point[2 * pair]), high = tree->level_of(point[2 * pair + 1]);
            words[0] += low * low + high * high;
            words[1 + pair] = -2 * high * 65536 + (-2 * low & 0xffff);
        }
    }
    return DONE;
}

// Which of a leaf's rows a centre may be within the limit of, by the 16-bit coordinates.
INLINE Mask lanes_coarsely_reached(const int32_t* coarse, const int32_t* words, int64 n_pairs, const int32_t* limits) {
    Words totals[N_VECTORS];
    for (int i = 0; i < N_VECTORS; ++i) totals[i] = load<Words>(coarse + i * N_FLOATS) + repeated(words[0]);
    for (int64 pair = 1; pair <= n_pairs; ++pair) {
        const Words own = repeated(words[pair]);
        for (int i = 0; i < N_VECTORS; ++i)
            totals[i] = add_short_products(totals[i], load<Words>(coarse + pair * LANES + i * N_FLOATS), own);
    }
    Mask mask = 0;
    for (int i = 0; i < N_VECTORS; ++i) mask |= at_most(totals[i], load<Words>(limits + i * N_FLOATS)) << i * N_FLOATS;
    return mask;
}

// Calls `use(slot, centre, exact squared distance)` for every pair that the filters leave.
// Of each panel of centres, only those in `lanes` take part.
template <typename Real, typename Use>
INLINE void visit_leaf(const Assignment& all, const Centres& centres, const Tree& tree, int64 n, int64 leaf, Mask lanes,
                       Use use) {
    alignas(64) float limits[LANES], sums[LANES];
    const int64 width = all.rows.width;
    const auto row_at = [&](const Rows& rows, int64 i) {
        return static_cast<const Real*>(rows.values) + rows.positions[i] * width;
    };
    for (int64 first = 0; first < n; first += LANES) {
        const float limit = all.leaf_limits[leaf];
        for (int i = 0; i < LANES; i += N_FLOATS) store(limits + i, repeated(limit));
        Mask near = lanes_near_box(centres.leading + first * tree.n_split, tree.box_of(tree.n_leaves + leaf),
                                   tree.n_split, limits);
        near &= lanes & EVERY_LANE >> (LANES - lesser<int64>(LANES, n - first));
        while (near != 0) {
            const int64 centre = first + pop_lane(near);
            Mask hits = EVERY_LANE;
            if (tree.n_pairs > 0) {
                hits = lanes_coarsely_reached(tree.coarse_of(leaf), centres.words + centre * (1 + tree.n_pairs),
                                              tree.n_pairs, all.coarse_limits + leaf * LANES);
            }
            if (hits == 0) continue;
            hits &= some_near_point(tree.panel_of(leaf), centres.points + centre * tree.stride, tree.width, limit, hits,
                                    sums);
            int64 slots[LANES], n_slots = 0;
            while (hits != 0) {
                const int lane = pop_lane(hits);
                slots[n_slots] = leaf * LANES + lane;
                n_slots += sums[lane] <= all.limits[leaf * LANES + lane];
            }
            for (int64 i = 0; i < n_slots; i += 4) {
                const Real* others[4];
                for (int64 j = 0; j < 4; ++j) others[j] = row_at(all.rows, slots[lesser(i + j, n_slots - 1)]);
                double keys[4];
                four_distances(row_at(centres.rows, centre), others, width, keys);
                for (int64 j = 0; j < lesser<int64>(4, n_slots - i); ++j) use(slots[i + j], centre, keys[j]);
            }
        }
    }
}

template <typename Use>
INLINE void visit(const Assignment& all, const Centres& centres, const Tree& tree, int64 n, int64 leaf, Mask lanes,
                  Use use) {
    if (all.rows.is_double)
        visit_leaf<double>(all, centres, tree, n, leaf, lanes, use);
    else
        visit_leaf<float>(all, centres, tree, n, leaf, lanes, use);
}

// Adds to `gains` how much each of up to 64 centres would take off the sum of the rows' squared
// distances. `gainers` gets, for each leaf, the centres that gain anything there.
KERNEL(centre_gains)
(const Assignment* all, const Centres* centres, const Tree* tree, int64 n, Mask* gainers, double* gains, int64 first,
 int64 stop) {
    for (int64 leaf = first; leaf < stop; ++leaf) {
        gainers[leaf] = 0;
        visit(*all, *centres, *tree, n, leaf, EVERY_LANE, [&](int64 slot, int64 centre, double key) {
            gains[centre] += greater(all->last_key(slot) - key, 0.0);
            gainers[leaf] |= Mask{key < all->last_key(slot)} << centre;
        });
    }
    return DONE;
}

INLINE void offer_to_leaf(const Assignment& all, const Centres& centres, const Space& space, const Tree& tree, int64 n,
                          int64 leaf, Mask lanes) {
    const int64 length = all.n_listed;
    bool has_changed = false;
    visit(all, centres, tree, n, leaf, lanes, [&](int64 slot, int64 centre, double key) {
        double* keys = all.keys + all.rows.positions[slot] * length;
        int64 *ids = all.ids + all.rows.positions[slot] * length, id = centres.rows.ids[centre];
        if (!sorts_before(key, id, keys[length - 1], ids[length - 1])) return;
        sink(keys, ids, length, false, key, id);
        set_limit(all, space, tree, slot);
        has_changed = true;
    });
    if (has_changed) set_leaf_limit(all, leaf);
}

// Enters each centre in the list of every row that it is near enough to.
KERNEL(offer_centres)
(const Assignment* all, const Centres* centres, const Space* space, const Tree* tree, int64 n, int64 first,
 int64 stop) {
    for (int64 leaf = first; leaf < stop; ++leaf) offer_to_leaf(*all, *centres, *space, *tree, n, leaf, EVERY_LANE);
    return DONE;
}

// The same for one of the centres whose gains were last worked out, and only where it gains.
KERNEL(accept_centre)
(const Assignment* all, const Centres* centres, const Space* space, const Tree* tree, const Mask* gainers,
 int64 centre) {
    for (int64 leaf = 0; leaf < tree->n_leaves; ++leaf) {
        if (const Mask lane = gainers[leaf] & Mask{1} << centre; lane != 0)
            offer_to_leaf(*all, *centres, *space, *tree, centre + 1, leaf, lane);
    }
    return DONE;
}
