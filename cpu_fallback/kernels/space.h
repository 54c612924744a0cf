// Rows placed in filter space. cpu_fallback/indexes/space.py says what that is.

#pragma once

constexpr double CLAMP = 1e15, UNCLAMPED = 1e26;

struct Space {
    const double* centre;
    int64 width, n_codes;  // the last 2 n_codes columns are indicators
    double scale, stretch, floor, rounding, indicator;
};

static void place(const Space& space, const Rows& rows, int64 i, double* out) {
    const int64 n_numeric = space.width - 2 * space.n_codes;
    const double scale = space.scale * space.stretch;
    rows.with_row(i, [&](const auto* row) {
        int64 j = 0;
        for (; j + N_DOUBLES <= n_numeric; j += N_DOUBLES) {
            const Doubles value = (load_doubles(row + j) - load<Doubles>(space.centre + j)) * scale;
            store(out + j, least(greatest(value, repeated(-CLAMP)), repeated(CLAMP)));
        }
        for (; j < space.width; ++j) {
            const int64 extra = j - n_numeric;
            const bool is_set = extra >= 0 && static_cast<int64>(row[n_numeric + extra / 2]) % 2 == extra % 2;
            const double value = extra < 0 ? row[j] : is_set * space.indicator;
            out[j] = lesser(greater((value - space.centre[j]) * scale, -CLAMP), CLAMP);
        }
    });
}

INLINE double squared_length(const double* point, int64 width) {
    Doubles totals[2] = {};
    int64 j = 0;
    for (; j + 2 * N_DOUBLES <= width; j += 2 * N_DOUBLES) {
        for (int i = 0; i < 2; ++i) {
            const Doubles value = load<Doubles>(point + j + i * N_DOUBLES);
            totals[i] = multiply_add(value, value, totals[i]);
        }
    }
    double total = sum_of(totals[0] + totals[1]);
    for (; j < width; ++j) total += point[j] * point[j];
    return total;
}

// Along the first `n_axes`, which is a multiple of 16. `axes` is [column][stride]. Sums are float64,
// so only the last cast rounds.
static void rotate(const double* point, int64 width, const double* axes, int64 stride, int64 n_axes, float* out) {
    constexpr int N = 16 / N_DOUBLES;
    for (int64 first = 0; first < n_axes; first += 16) {
        Doubles even[N] = {}, odd[N] = {};
        for (int64 j = 0; j < width; j += 2) {
            const int64 next = lesser(j + 1, width - 1);
            const Doubles one = repeated(point[j]), other = repeated(next > j ? point[next] : 0.0);
            for (int i = 0; i < N; ++i) {
                even[i] = multiply_add(one, load<Doubles>(axes + j * stride + first + i * N_DOUBLES), even[i]);
                odd[i] = multiply_add(other, load<Doubles>(axes + next * stride + first + i * N_DOUBLES), odd[i]);
            }
        }
        for (int i = 0; i < N; ++i)
            store(out + first + i * N_DOUBLES, __builtin_convertvector(even[i] + odd[i], HalfFloats));
    }
}

KERNEL(squared_lengths)(const Space* space, const Rows* rows, double* out, int64 first, int64 stop) {
    Scratch scratch;
    auto* point = scratch.take<double>(space->width);
    if (scratch.has_failed) return NO_MEMORY;
    for (int64 i = first; i < stop; ++i) {
        place(*space, *rows, i, point);
        out[i] = squared_length(point, space->width);
    }
    return DONE;
}

// `table` is [n][width], and `out` gets its transpose times itself.
KERNEL(gram)(const double* table, int64 n, int64 width, double* out) {
    for (int64 a = 0; a < width; ++a) {
        double* __restrict sums = out + a * width;
        for (int64 i = 0; i < n; ++i) {
            const double* row = table + i * width;
            for (int64 b = 0; b <= a; ++b) sums[b] += row[a] * row[b];
        }
    }
    return DONE;
}
