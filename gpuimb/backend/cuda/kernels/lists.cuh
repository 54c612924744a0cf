// A query's answer so far: a list of (key, id), sorted.

__device__ inline bool sorts_before(double key, int64 id, double other_key, int64 other_id) {
    return key < other_key || (key == other_key && id < other_id);
}

// Put an entry in the place of the last, if it sorts before that and is not there already.
__device__ inline bool insert(double* keys, int64* ids, int length, double key, int64 id) {
    int place = 0;
#pragma unroll 1
    for (int stop = length; place < stop;) {
        const int middle = (place + stop) / 2;
        if (sorts_before(key, id, keys[middle], ids[middle]))
            stop = middle;
        else
            place = middle + 1;
    }
    if (place == length || (place > 0 && ids[place - 1] == id && keys[place - 1] == key)) return false;
#pragma unroll 1
    for (int i = length - 1; i > place; --i) keys[i] = keys[i - 1], ids[i] = ids[i - 1];
    keys[place] = key, ids[place] = id;
    return true;
}

// For what another block may write.
template <typename T>
__device__ inline volatile T& live(T& value) {
    return value;
}

// What a search's launches tell the host. See `Turns` in launch.py.
struct Turn {
    uint64 started, n_steps_done, n_given_up;
};

// Whether the turn has used its time. The first thread to ask starts the clock.
__device__ inline bool is_late(Turn* turn, int64 nanoseconds) {
    uint64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    uint64 started = live(turn->started);
    if (!started) started = atomicCAS(&turn->started, 0ull, now);
    return started && (int64)(now - started) > nanoseconds;
}
