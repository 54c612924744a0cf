// Runs CUDA source on the CPU: one block at a time, each thread a fiber, in shuffled order.
// It catches missing and divergent barriers and overruns. It cannot see races between blocks.
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)

using std::min;
struct alignas(16) float4 { float x, y, z, w; };
static struct { unsigned x, y; } threadIdx, blockIdx, blockDim;

namespace emulation {

enum State { READY, AT_BLOCK_BARRIER, AT_WARP_BARRIER, DONE };
struct Fiber { jmp_buf place; State state; unsigned long long posted[2]; int turn; };

static Fiber fibers[1024];
static int n_started = 0;
static jmp_buf scheduler;
static std::function<void()> kernel;
static std::mt19937 shuffler(0);

inline void pause_as(State state) {
    fibers[threadIdx.x].state = state;
    if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void fiber_main() {
    for (;;) pause_as(DONE), kernel();
}

static void start_fibers(int n) {
    for (; n_started < n; ++n_started) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {new char[1 << 16], 0, 1 << 16};
        makecontext(&context, fiber_main, 0);
        threadIdx.x = n_started;
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

__attribute__((noinline)) static void resume(int thread) {
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].place, 1);
}

// A barrier opens only when every thread of its group waits there.
static bool release(int first, int n, State barrier) {
    Fiber* group = fibers + first;
    if (!std::all_of(group, group + n, [&](Fiber& f) { return f.state == barrier; })) return false;
    for (int i = 0; i < n; ++i) group[i].state = READY;
    return true;
}

// False if some threads wait at a barrier that the others never reach.
static bool run_block(int n) {
    std::vector<int> warps(n / 32), lanes(32);
    std::iota(warps.begin(), warps.end(), 0), std::iota(lanes.begin(), lanes.end(), 0);
    for (int i = 0; i < n; ++i) fibers[i].state = READY, fibers[i].turn = 0;
    do {
        std::shuffle(warps.begin(), warps.end(), shuffler);
        for (int warp : warps) {
            std::shuffle(lanes.begin(), lanes.end(), shuffler);
            do {
                for (int lane : lanes) resume(warp * 32 + lane);
                std::reverse(lanes.begin(), lanes.end());
            } while (release(warp * 32, 32, AT_WARP_BARRIER));
        }
    } while (release(0, n, AT_BLOCK_BARRIER));
    return std::all_of(fibers, fibers + n, [](Fiber& f) { return f.state == DONE; });
}

// Post a value, wait for the group, and return which of the two mailboxes now holds everyone's.
template <class T> int exchange(T value, State barrier) {
    Fiber& own = fibers[threadIdx.x];
    const int box = own.turn ^= 1;
    own.posted[box] = 0, memcpy(&own.posted[box], &value, sizeof value);
    pause_as(barrier);
    return box;
}

// A copy of an array that ends at a protected page, so that an overrun is a crash.
struct Fenced {
    char *memory, *data, *original;
    size_t size, mapped;
    bool written;
    Fenced(void* array, size_t size, bool written) : original((char*)array), size(size), written(written) {
        const size_t page = getpagesize();
        mapped = (size / page + 2) * page;
        memory = (char*)mmap(0, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(memory + mapped - page, page, PROT_NONE);
        data = (char*)memcpy(memory + mapped - page - size, array, size);
    }
    ~Fenced() {
        if (written) memcpy(original, data, size);
        munmap(memory, mapped);
    }
};

static bool launch(int grid_x, int grid_y, int threads, std::function<void()> body) {
    kernel = body, blockDim = {(unsigned)threads, 1};
    start_fibers(threads);
    for (int block = grid_x * grid_y; block--;) {
        blockIdx = {unsigned(block % grid_x), unsigned(block / grid_x)};
        if (!run_block(threads)) return false;
    }
    return true;
}

}  // namespace emulation

inline void __syncthreads() { emulation::pause_as(emulation::AT_BLOCK_BARRIER); }
inline void __syncwarp() { emulation::pause_as(emulation::AT_WARP_BARRIER); }
inline int __syncthreads_or(int vote) {
    const int box = emulation::exchange(vote != 0, emulation::AT_BLOCK_BARRIER);
    for (unsigned i = 0; i < blockDim.x; ++i) if (emulation::fibers[i].posted[box]) return 1;
    return 0;
}
inline unsigned __ballot_sync(unsigned, int vote) {
    const int box = emulation::exchange(vote != 0, emulation::AT_WARP_BARRIER);
    unsigned votes = 0;
    for (int i = 0; i < 32; ++i) votes |= emulation::fibers[threadIdx.x / 32 * 32 + i].posted[box] << i;
    return votes;
}
template <class T> T __shfl_sync(unsigned, T value, int lane) {
    const int box = emulation::exchange(value, emulation::AT_WARP_BARRIER);
    memcpy(&value, &emulation::fibers[threadIdx.x / 32 * 32 + lane].posted[box], sizeof value);
    return value;
}
template <class T> T __ldg(const T* address) { return *address; }
template <class To, class From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}
inline int atomicAdd(int* address, int step) { return (*address += step) - step; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __int_as_float(int bits) { return same_bits<float>(bits); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }
