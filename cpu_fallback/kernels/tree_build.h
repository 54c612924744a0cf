// A k-d tree over the principal axes, whose leaves are 64 rows stored column by column.

#pragma once

constexpr int LEADING = 16;  // axes that a row's place in the tree is worked out from
constexpr int MAX_DEPTH = 64;

// The node over leaves [a, b) splits at, and is numbered, (a + b) / 2. Leaf a is n_leaves + a.
struct Tree {
    const double* axes;  // [column][stride]
    float* panels;       // [leaf][axis][lane]
    int32_t* coarse;     // [leaf][1 + n_pairs][lane]: squared lengths, then pairs of 16-bit coordinates
    float* boxes;        // [node][low, high][n_split]
    int32_t* split_axes;
    float* split_values;
    int64 n_leaves, width, stride, n_split, n_pairs;
    double unit, largest;  // a coordinate is rounded to whole units, and to at most so many

    int64 node_of(int64 first, int64 stop) const { return stop - first == 1 ? n_leaves + first : (first + stop) / 2; }
    float* panel_of(int64 leaf) const { return panels + leaf * width * LANES; }
    int32_t* coarse_of(int64 leaf) const { return coarse + leaf * (1 + n_pairs) * LANES; }
    float* box_of(int64 node) const { return boxes + node * 2 * n_split; }

    int32_t level_of(float coordinate) const {
        return static_cast<int32_t>(lesser(greater(coordinate * unit, -largest), largest) + 32768.5) - 32768;
    }
};

// Each row's leading coordinates, or with `n_axes` at the stride all of them.
KERNEL(project)(const Tree* tree, const Space* space, const Rows* rows, int64 n_axes, float* points, int64 first,
                int64 stop) {
    Scratch scratch;
    auto* placed = scratch.take<double>(space->width);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 i = first; i < stop; ++i) {
        rows->prefetch_row(i + 8);
        place(*space, *rows, i, placed);
        rotate(placed, space->width, tree->axes, tree->stride, n_axes, points + i * n_axes);
    }
    return DONE;
}

// Quickselect over distinct integers, with no branch for the processor to mispredict.
static void partition_at(int64* items, int64 n, int64 rank) {
    uint32_t state = 12345;
    for (int64 first = 0, last = n - 1; first < last;) {
        state = state * 1103515245U + 12345U;
        const int64 a = first + (state >> 1) % (last - first + 1), b = (first + last) / 2;
        const bool rises = items[a] < items[b];
        const int64 median = rises == (items[b] < items[last]) ? b : rises != (items[a] < items[last]) ? a : last;
        const int64 pivot = items[median];
        items[median] = items[last];
        int64 boundary = first;
        for (int64 i = first; i < last; ++i) {
            const int64 item = items[i];
            items[i] = items[boundary];
            items[boundary] = item;
            boundary += item < pivot;
        }
        items[last] = items[boundary];
        items[boundary] = pivot;
        if (boundary == rank) return;
        if (boundary < rank)
            first = boundary + 1;
        else
            last = boundary - 1;
    }
}

// An item is a row's position, under its sort key in the upper 32 bits.
INLINE const float* point_of(const float* points, int64 item) { return points + (item & 0xffffffff) * LEADING; }

static int widest_axis(const Tree& tree, const float* points, const int64* items, int64 n) {
    double totals[LEADING] = {}, squares[LEADING] = {}, n_sampled = 0.0;
    const float* origin = point_of(points, items[0]);
    for (int64 i = 0; i < n; i += greater<int64>(1, n / 32), ++n_sampled) {
        for (int axis = 0; axis < LEADING; ++axis) {
            const double value = point_of(points, items[i])[axis] - origin[axis];
            totals[axis] += value;
            squares[axis] += value * value;
        }
    }
    int widest = 0;
    for (int axis = 0; axis < tree.n_split; ++axis) {
        squares[axis] -= totals[axis] * totals[axis] / n_sampled;
        if (squares[axis] > squares[widest]) widest = axis;
    }
    return widest;
}

// Splits the node over leaves [first, stop), and its descendants of more than `smallest` leaves.
KERNEL(split)(const Tree* tree, const float* points, int64* order, int64 n, int64 first, int64 stop, int64 smallest) {
    int64 stack[MAX_DEPTH][2] = {{first, stop}};
    for (int depth = 1; depth > 0;) {
        --depth;
        const int64 from = stack[depth][0], to = stack[depth][1], middle = (from + to) / 2;
        if (to - from <= smallest) continue;
        int64* items = order + from * LANES;
        const int64 size = lesser(to * LANES, n) - from * LANES;
        const int axis = widest_axis(*tree, points, items, size);
        for (int64 i = 0; i < size; ++i) {
            const auto key = bits_as<int32_t>(point_of(points, items[i])[axis]);
            items[i] = int64{key ^ (key >> 31 & 0x7fffffff)} * (int64{1} << 32) + (items[i] & 0xffffffff);
        }
        partition_at(items, size, (middle - from) * LANES);
        tree->split_axes[middle] = axis;
        tree->split_values[middle] = point_of(points, order[middle * LANES])[axis];
        stack[depth++][1] = middle;
        stack[depth][0] = middle;
        stack[depth++][1] = to;
    }
    return DONE;
}

INLINE void bound(const float* lanes, float& low, float& high) {
    auto lows = load<Floats>(lanes), highs = lows;
    for (int first = N_FLOATS; first < LANES; first += N_FLOATS) {
        lows = least(lows, load<Floats>(lanes + first));
        highs = greatest(highs, load<Floats>(lanes + first));
    }
    low = high = lanes[0];
    for (int i = 0; i < N_FLOATS; ++i) {
        low = lesser(low, lows[i]);
        high = greater(high, highs[i]);
    }
}

INLINE void coarsen(const Tree tree, const float* __restrict panel, int32_t* __restrict coarse) {
    for (int lane = 0; lane < LANES; ++lane) coarse[lane] = 0;
    for (int64 pair = 0; pair < tree.n_pairs; ++pair) {
        // An odd width leaves the last pair without its second axis.
        const float *first = panel + 2 * pair * LANES, *second = first + (2 * pair + 1 < tree.width ? LANES : 0);
        for (int lane = 0; lane < LANES; ++lane) {
            const int32_t low = tree.level_of(first[lane]), high = second == first ? 0 : tree.level_of(second[lane]);
            coarse[lane] += low * low + high * high;
            coarse[(1 + pair) * LANES + lane] = high * 65536 + (low & 0xffff);
        }
    }
}

// `rows` are in the leaves' order. A lane with no row is never within any limit.
KERNEL(fill_leaves)(const Tree* tree, const Space* space, const Rows* rows, int64 first, int64 stop) {
    Scratch scratch;
    auto* placed = scratch.take<double>(space->width);
    auto* point = scratch.take<float>(tree->stride);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 leaf = first; leaf < stop; ++leaf) {
        float *panel = tree->panel_of(leaf), *box = tree->box_of(tree->n_leaves + leaf);
        for (int lane = 0; lane < LANES; ++lane) {
            if (const int64 i = leaf * LANES + lane; i < rows->n) {
                rows->prefetch_row(i + 12);
                place(*space, *rows, i, placed);
                rotate(placed, space->width, tree->axes, tree->stride, tree->stride, point);
            }
            for (int64 axis = 0; axis < tree->width; ++axis) panel[axis * LANES + lane] = point[axis];
        }
        for (int64 axis = 0; axis < tree->n_split; ++axis)
            bound(panel + axis * LANES, box[axis], box[tree->n_split + axis]);
        if (tree->n_pairs > 0) coarsen(*tree, panel, tree->coarse_of(leaf));
        for (int64 lane = rows->n - leaf * LANES; lane < LANES; ++lane) panel[lane] = __builtin_nanf("");
    }
    return DONE;
}

// Recursion goes no deeper than the tree, which is balanced.
static const float* joined_box(const Tree& tree, int64 first, int64 stop) {  // NOLINT(misc-no-recursion)
    float* box = tree.box_of(tree.node_of(first, stop));
    if (stop - first == 1) return box;
    const float *left = joined_box(tree, first, (first + stop) / 2),
                *right = joined_box(tree, (first + stop) / 2, stop);
    for (int64 i = 0; i < 2 * tree.n_split; ++i)
        box[i] = i < tree.n_split ? lesser(left[i], right[i]) : greater(left[i], right[i]);
    return box;
}

KERNEL(join_boxes)(const Tree* tree) {
    joined_box(*tree, 0, tree->n_leaves);
    return DONE;
}

// The leaf that each point would have been put in.
KERNEL(find_homes)(const Tree* tree, const float* points, int32_t* homes, int64 first, int64 stop) {
    constexpr int RUN = 8;  // points that descend together, with no branch to mispredict
    for (int64 at = first; at < stop; at += RUN) {
        int64 from[RUN] = {}, to[RUN];
        for (int64& end : to) end = tree->n_leaves;
        for (int64 most = tree->n_leaves; most > 1; most = (most + 1) / 2) {
            for (int i = 0; i < RUN; ++i) {
                const int64 node = (from[i] + to[i]) / 2, point = lesser(at + i, stop - 1);
                const float own = points[point * tree->stride + tree->split_axes[node]];
                const int64 left = -static_cast<int64>(static_cast<int>(own < tree->split_values[node]) &
                                                       static_cast<int>(node > from[i]));
                from[i] += (node - from[i]) & ~left;
                to[i] += (node - to[i]) & left;
            }
        }
        for (int64 i = at; i < lesser(at + RUN, stop); ++i) homes[i] = static_cast<int32_t>(from[i - at]);
    }
    return DONE;
}
