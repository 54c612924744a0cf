// Rows made ready for the search. One thread a row, unless noted.

#include "layout.cuh"
#include "lists.cuh"

// Sorting by this digest brings copies of a row together. `by_class` makes its tag part of a row.
extern "C" __global__ void digest_rows(const real* values, const int64* rows, const int64* tags, int by_class, int64 n,
                                       int width, uint64* digests) {
    const int64 i = thread_number();
    if (i >= n) return;
    const real* row = values + rows[i] * width;
    uint64 digest = by_class ? tags[i] : 0;
    for (int j = 0; j < width; ++j) {  // adding zero makes -0.0 the 0.0 that it equals
        digest = (digest + (uint64)__double_as_longlong(__dadd_rn(widen(row[j]), 0.0))) * 0x9E3779B97F4A7C15ull;
        digest ^= digest >> 29;
    }
    digests[i] = digest;
}

// A row goes if the `copies` rows before it, in the digests' order, are all the same as it.
extern "C" __global__ void mark_first_copies(const real* values, const int64* rows, const int64* tags, int by_class,
                                             int64 n, int width, const int64* order, int copies, bool* keep) {
    const int64 i = thread_number();
    if (i >= n) return;
    const real* row = values + rows[order[i]] * width;
    bool differs = i < copies;
    for (int back = copies; back > 0 && !differs; --back) {
        const real* other = values + rows[order[i - back]] * width;
        differs = by_class && tags[order[i]] != tags[order[i - back]];
        for (int j = 0; j < width && !differs; ++j) differs = widen(row[j]) != widen(other[j]);
    }
    keep[order[i]] = differs;
}

// Each row's place along the leading principal axes, and its length. `axes` is [column][AXES].
extern "C" __global__ void project_rows(const real* values, const int64* rows, int64 n, int width, const double* centre,
                                        double scale, const double* axes, float* points, double* lengths) {
    const int64 i = thread_number();
    if (i >= n) return;
    const real* row = values + rows[i] * width;
    double totals[AXES] = {}, norm = 0.0;
    for (int j = 0; j < width; ++j) {
        const double value = placed(row[j], centre[j], scale);
        norm += value * value;
#pragma unroll
        for (int axis = 0; axis < AXES; ++axis) totals[axis] += value * axes[j * AXES + axis];
    }
#pragma unroll
    for (int axis = 0; axis < AXES; ++axis) points[i * AXES + axis] = (float)totals[axis];
    lengths[i] = sqrt(norm);
}

// One thread for each segment of `order`: the axis along which a sample of it is widest, and where
// it starts along its parent's axis. Both arrays hold every level's segments, this one's at `level`.
extern "C" __global__ void choose_axes(const float* points, const int64* order, int64 n, int64 segment_rows,
                                       int64 level, int* axes, float* lows) {
    const int64 first = thread_number() * segment_rows, node = level + thread_number();
    if (first >= n) return;
    if (level) lows[node] = points[order[first] * AXES + axes[(node - 1) / PARTS]];
    const int64 size = n - first < segment_rows ? n - first : segment_rows;
    float widest = -1.0f;
#pragma unroll 1
    for (int axis = 0; axis < AXES; ++axis) {
        float spread = 0.0f;
#pragma unroll 1
        for (int i = 0; i < 32; ++i) {
            const int64 a = order[first + size * i / 64], b = order[first + size * (i + 32) / 64];
            spread += fabsf(points[a * AXES + axis] - points[b * AXES + axis]);
        }
        if (spread > widest) widest = spread, axes[node] = axis;
    }
}

// Sorting by these keys sorts each segment along its own axis.
extern "C" __global__ void segment_keys(const float* points, const int64* order, int64 n, int64 segment_rows,
                                        const int* chosen, int64* keys) {
    const int64 i = thread_number(), segment = i / segment_rows;
    if (i >= n) return;
    const int bits = __float_as_int(points[order[i] * AXES + chosen[segment]]);
    keys[i] = (segment << 32) + (bits ^ (bits >> 31 & 0x7fffffff));
}

// One thread for each axis of each box: [box][low, high][AXES], over `size` items each. An item is
// a row of `points`, taken by `order`, or with `of_boxes` a smaller box.
extern "C" __global__ void fill_boxes(const float* points, const int64* order, int of_boxes, int64 n, int size,
                                      float* boxes) {
    const int64 box = thread_number() / AXES;
    const int axis = thread_number() % AXES;
    if (box * size >= n) return;
    float low = 3e38f, high = -3e38f;
    for (int64 i = box * size; i < n && i < (box + 1) * size; ++i) {
        const float* item = points + (of_boxes ? 2 * i : order[i]) * AXES + axis;
        low = fminf(low, item[0]), high = fmaxf(high, item[of_boxes ? AXES : 0]);
    }
    boxes[2 * box * AXES + axis] = low, boxes[(2 * box + 1) * AXES + axis] = high;
}

// The rows `rows[order]` as [run][column][run_rows], padded with zeros.
extern "C" __global__ void pack_floats(const real* values, const int64* rows, const int64* order, int64 n,
                                       int64 n_padded, int width, const double* centre, double scale, int run_rows,
                                       float* packed) {
    const int64 i = thread_number();
    if (i >= n_padded) return;
    const real* row = values + rows[order[i < n ? i : 0]] * width;
    float* out = packed + i / run_rows * width * run_rows + i % run_rows;
    for (int j = 0; j < width; ++j) {
        out[(int64)j * run_rows] = i < n ? (float)placed(row[j], centre[j], scale) : 0.0f;
    }
}

// The nearest half-precision number. None is denormal, since a tensor core need not honour those.
__device__ inline double to_half(double value, half* out) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(*out) : "d"(fabs(value) < 0x1p-14 ? 0.0 : value));
    double rounded;
    asm("cvt.f64.f16 %0, %1;" : "=d"(rounded) : "h"(*out));
    return rounded;
}

// The rows, rounded, in `depth` columns and `stride` apart. A query is multiplied by 2 sign, and
// `sizes` gets its squared length and how far rounding moved it. A reference is followed by the bits
// of its term, and then by those of the row in its place in the neighbouring strip.
extern "C" __global__ void pack_float16(const real* values, const int64* rows, const int64* order, int64 n,
                                        int64 n_padded, int width, const double* centre, double scale, double gain,
                                        double sign, double lift, int is_query, int depth, int stride, half* packed,
                                        double* sizes) {
    const int64 i = thread_number();
    if (i >= n_padded) return;
    const real* row = values + rows[order[i < n ? i : 0]] * width;
    double norm = 0.0, moved = 0.0;
    for (int j = 0; j < width; ++j) {
        const double value = gain * placed(row[j], centre[j], scale);
        norm += value * value;
    }
    const bool is_wild = norm >= WILD, is_blank = is_wild || i >= n;
    norm = 0.0;
    for (int j = 0; j < depth; ++j) {
        const double value = j < width && !is_blank ? gain * placed(row[j], centre[j], scale) : 0.0;
        half bits;
        const double rounded = to_half(value, &bits);
        if (is_query) to_half(2 * sign * rounded, &bits);
        packed[i * stride + j] = bits;
        norm += rounded * rounded, moved += (value - rounded) * (value - rounded);
    }
    if (is_query) {
        sizes[2 * i] = is_wild ? WILD : norm, sizes[2 * i + 1] = sqrt(moved);
        return;
    }
    const double allowance = moved * (1 + 1 / MU);
    const float term = lift + sign * norm - allowance - 3 * accumulator_error(depth) * (norm + allowance);
    const int always_passes = 1 << 31, never_passes = ~always_passes;
    const int bits = i >= n ? never_passes : is_wild || term <= 0 ? always_passes : __float_as_int(term);
    ((int*)(packed + i * stride + depth))[0] = ((int*)(packed + (i ^ STRIP) * stride + depth))[1] = bits;
}

// Enter another search's candidates, `n_each` a query, by their exact distances.
extern "C" __global__ void enter_candidates(const real* query_values, const int64* query_rows, const int64* query_tags,
                                            int64 n, const real* values, const int64* rows, const int64* row_ids,
                                            const int64* tags, int width, const int64* candidates, int n_each, int k,
                                            double* keys, int64* ids) {
    const int64 i = thread_number();
    if (i >= n) return;
    const Metric metric = {width, 0, 1, 0.0};
    for (int j = 0; j < n_each; ++j) {
        const int64 position = candidates[i * n_each + j];
        if (tags[position] == query_tags[i]) continue;
        const double key =
            exact_distance(query_values + query_rows[i] * width, values + rows[position] * width, metric);
        insert(keys + i * k, ids + i * k, k, key, row_ids[position]);
    }
}
