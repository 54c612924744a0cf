// The float32 filter, where nearly all the time goes. It is shaped like a matrix product, with
// 8 x 8 sums in each thread's registers, but writes out only the few pairs that could beat a
// query's current last entry. TILE_Q, TILE_R and DEPTH come from the compiler's options.

#define THREADS (TILE_Q * TILE_R / 64)
#define Q_LOADS (DEPTH * TILE_Q / 4 / THREADS)
#define R_LOADS (DEPTH * TILE_R / 4 / THREADS)
static_assert(Q_LOADS >= 1 && R_LOADS >= 1, "DEPTH is too small for this tile");
static_assert(THREADS >= TILE_R, "each term needs a thread to load it");

// One step's columns. There are two, so that the next can be stored while this one is read.
struct Stage {
    float4 queries[DEPTH * TILE_Q / 4];
    float4 references[DEPTH * TILE_R / 4];
    float4 terms[TILE_R / 4];
};

struct Job {
    const float4* queries;     // this block's tile
    const float4* references;  // its first reference tile
    const float* terms;        // what that tile's sums start from, in the expanded form
    int n_tiles;
    int n_steps;  // a tile
    int first_position;
    int first, stop;  // the positions that this launch is to report
    int capacity;
    int* sizes;  // from this block's first query on
    int* candidates;
};

// A thread's eight rows are two runs of four, half a tile apart, which avoids bank conflicts.
__device__ __forceinline__ int member(int thread, int i, int tile_rows) {
    return thread * 4 + (i & 3) + (i >> 2) * (tile_rows / 2);
}

__device__ __forceinline__ void read_eight(const float4* row, int thread, int tile_rows, float* out) {
    const float4 a = row[thread], b = row[thread + tile_rows / 8];
    out[0] = a.x, out[1] = a.y, out[2] = a.z, out[3] = a.w;
    out[4] = b.x, out[5] = b.y, out[6] = b.z, out[7] = b.w;
}

__device__ __forceinline__ void report(const Job& job, int query, int tile, int tx, unsigned hits) {
#pragma unroll 1
    for (; hits; hits &= hits - 1) {
        const int position = job.first_position + tile * TILE_R + member(tx, __ffs(hits) - 1, TILE_R);
        if (position < job.first || position >= job.stop) continue;
        const int slot = atomicAdd(job.sizes + query, 1);
        if (slot < job.capacity) job.candidates[(int64)query * job.capacity + slot] = position;
    }
}

// Queries are packed negated. The expanded form sums term - q.r, one multiply-add a column. The
// direct form sums (r - q)^2, at twice the cost but with no cancellation.
template <bool DIRECT>
__device__ __forceinline__ void sweep(const Job& job, Stage* stages, const float* limits) {
    const int thread = threadIdx.x, tx = thread % (TILE_R / 8), ty = thread / (TILE_R / 8);
    const float4* references = job.references + thread;
    float4 next_queries[Q_LOADS], next_references[R_LOADS];

    auto fetch = [&](int step) {
#pragma unroll
        for (int i = 0; i < Q_LOADS; ++i) {
            next_queries[i] = __ldg(job.queries + step * (DEPTH * TILE_Q / 4) + i * THREADS + thread);
        }
#pragma unroll
        for (int i = 0; i < R_LOADS; ++i) next_references[i] = __ldg(references + i * THREADS);
        references += DEPTH * TILE_R / 4;
    };
    auto store = [&](Stage& stage) {
#pragma unroll
        for (int i = 0; i < Q_LOADS; ++i) stage.queries[i * THREADS + thread] = next_queries[i];
#pragma unroll
        for (int i = 0; i < R_LOADS; ++i) stage.references[i * THREADS + thread] = next_references[i];
    };
    const bool loads_terms = !DIRECT && thread < TILE_R;

    int current = 0;
    fetch(0);
    store(stages[0]);
    if (loads_terms) ((float*)stages[0].terms)[thread] = __ldg(job.terms + thread);
    __syncthreads();

    for (int tile = 0; tile < job.n_tiles; ++tile) {
        float sums[8][8], q[8], r[8];
        if (!DIRECT) read_eight(stages[current].terms, tx, TILE_R, r);
#pragma unroll
        for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] = DIRECT ? 0.0f : r[i % 8];

        int step = 0;
#pragma unroll 1
        do {
            const bool last_step = step + 1 == job.n_steps;
            const bool more = !last_step || tile + 1 < job.n_tiles;
            if (more) fetch(last_step ? 0 : step + 1);
            const bool next_term_due = more && last_step && loads_terms;
            const float next_term = next_term_due ? __ldg(job.terms + (tile + 1) * TILE_R + thread) : 0.0f;
#pragma unroll
            for (int column = 0; column < DEPTH; ++column) {
                read_eight(stages[current].queries + column * (TILE_Q / 4), ty, TILE_Q, q);
                read_eight(stages[current].references + column * (TILE_R / 4), tx, TILE_R, r);
#pragma unroll
                for (int i = 0; i < 64; ++i) {
                    float& sum = sums[i / 8][i % 8];
                    const float difference = r[i % 8] + q[i / 8];
                    sum = DIRECT ? fmaf(difference, difference, sum) : fmaf(q[i / 8], r[i % 8], sum);
                }
            }
            current ^= 1;
            if (more) store(stages[current]);
            if (next_term_due) ((float*)stages[current].terms)[thread] = next_term;
            __syncthreads();
        } while (++step < job.n_steps);

#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const int query = member(ty, i, TILE_Q);
            const float limit = limits[query];
            float least = sums[i][0];
#pragma unroll
            for (int j = 1; j < 8; ++j) least = fminf(least, sums[i][j]);
            if (least <= limit) {
                unsigned hits = 0;
#pragma unroll
                for (int j = 0; j < 8; ++j) hits |= (unsigned)(sums[i][j] <= limit) << j;
                report(job, query, tile, tx, hits);
            }
        }
    }
}

// The largest sum that a pair can show and still have a key of at most `key`, in filter units.
__device__ inline float limit_for(
    double key, double norm, bool direct, int kind, double rounding, double floor, double surplus) {
    const double infinity = __longlong_as_double(0x7ff0000000000000ll);
    double limit = infinity;
    if (norm == infinity) {
        // The query was clamped: only exact distances can judge it.
    } else if (direct) {
        const double reach = (sqrt(key) + sqrt(norm) * 0x1p-22 + floor) * (1.0 + rounding);
        limit = reach * reach;
    } else if (kind == FARTHEST) {
        // The lower bound lets clamped rows pass, however far the last entry is.
        limit = fmax((key + floor * floor + surplus + norm * (1.0 + rounding)) / 2, -1e37);
    } else {
        limit = (key + floor * floor - norm * (1.0 - rounding)) / 2;
    }
    return (float)(limit + fabs(limit) * 0x1p-22);
}

// Block (x, y) takes query tile x against the y-th run of `span` reference tiles.
extern "C" __global__ void __launch_bounds__(THREADS, 512 / THREADS) filter_pairs(
    const float* queries, const double* query_norms, int64 n_queries, const float* references,
    const float* terms, int first, int stop, int span, int depth, int kind, const double* keys,
    int list_length, double squared_scale, double rounding, double floor, double surplus,
    const bool* wants_direct, int capacity, int* sizes, int* candidates) {
    __shared__ Stage stages[2];
    __shared__ float limits[TILE_Q];

    const int64 first_query = (int64)blockIdx.x * TILE_Q;
    bool direct = false;
    for (int i = threadIdx.x; i < TILE_Q; i += THREADS) {
        direct |= first_query + i < n_queries && wants_direct[first_query + i];
    }
    direct = __syncthreads_or(direct) && kind != FARTHEST;
    for (int i = threadIdx.x; i < TILE_Q; i += THREADS) {
        const int64 query = first_query + i;
        float limit = __int_as_float(0x7fc00000);  // NaN: nothing passes for a padding row
        if (query < n_queries) {
            const double key = keys[(query + 1) * list_length - 1] * squared_scale;
            limit = limit_for(key, query_norms[query], direct, kind, rounding, floor, surplus);
        }
        limits[i] = limit;
    }

    const int first_tile = first / TILE_R + blockIdx.y * span;
    Job job;
    job.queries = (const float4*)(queries + first_query * depth);
    job.references = (const float4*)(references + (int64)first_tile * TILE_R * depth);
    job.terms = terms + (int64)first_tile * TILE_R;
    job.n_tiles = min(span, (stop + TILE_R - 1) / TILE_R - first_tile);
    job.n_steps = depth / DEPTH;
    job.first_position = first_tile * TILE_R;
    job.first = first;
    job.stop = stop;
    job.capacity = capacity;
    job.sizes = sizes + first_query;
    job.candidates = candidates + first_query * capacity;
    if (direct) {
        sweep<true>(job, stages, limits);
    } else {
        sweep<false>(job, stages, limits);
    }
}
