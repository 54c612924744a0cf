// Runs a grid, one block at a time and the last first. A thread that can wait is a coroutine.
// Each warp goes as far as it can before the next starts, in an order that turns round at every
// barrier, and an asynchronous copy is made only at its wait.

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <vector>

extern "C" {
#include "device.h"
alignas(1024) u8 sim_shared[228 * 1024];
u32 sim_shared_bytes;
Extent sim_extents[64];
Counts sim_counts;
u64 sim_pace;  // nanoseconds for each step of a warp. At 0 the device's clock stands still
}

namespace {
enum State { READY, AT_BARRIER, IN_EXCHANGE, DONE };
struct Copy {
    u32 to, size;
    const u8* from;
};
struct Fiber {
    Thread thread;
    State state;
    bool started;
    u32 mask, votes;
    Exchange what;
    Lane* lane;
    void* context[5];
    void* stack;
    std::vector<Copy> copies;
};
const size_t STACK_BYTES = 1 << 17;
Fiber fibers[1024], *current;
void *scheduler[5], *escape[5];
const Kernel* kernel;
u8** arguments;
const char* fault;
u64 n_steps, elapsed;

__attribute__((noinline)) void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) void pause(State state) {
    current->state = state;
    if (!__builtin_setjmp(current->context)) jump(scheduler);
}

void live() {
    for (;;) kernel->run(&current->thread, arguments), pause(DONE);
}

__attribute__((noinline)) void start(Fiber& fiber) {
    if (!fiber.stack) {
        fiber.stack = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack;
    context.uc_stack.ss_size = STACK_BYTES - (&fiber - fibers) % 64 * 448;  // spread over the cache
    makecontext(&context, live, 0);
    fiber.started = true;
    setcontext(&context);
}

__attribute__((noinline)) void resume(Fiber& fiber) {
    current = &fiber, races::thread = &fiber - fibers;
    if (!__builtin_setjmp(scheduler)) fiber.started ? jump(fiber.context) : start(fiber);
}

// The crudest accumulator reported of any tensor core: four exact products at a time join the sum,
// all are cut toward zero at the last place of the largest, and the result is cut again.
void multiply(Fiber* warp) {
    typedef f32 Floats __attribute__((vector_size(64)));
    typedef s32 Ints __attribute__((vector_size(64)));
    Floats a[16], b[16], c[16];
    for (int lane = 0; lane < 32; ++lane) {
        const Lane& own = *warp[lane].lane;
        for (int slot = 0; slot < 8; ++slot) {
            const int cell = sim_cell(lane, slot);
            memcpy((f32*)a + cell, own.a + slot, 4);
            memcpy((f32*)b + cell, own.b + slot, 4);
            memcpy((f32*)c + cell, own.c + slot, 4);
        }
    }
    for (int row = 0; row < 16; ++row) {
        for (int first = 0; first < 16; first += 4) {
            Floats terms[5] = {c[row]};
            for (int k = 0; k < 4; ++k) terms[k + 1] = a[row][first + k] * b[first + k];
            Ints top = Ints{} + (24 << 23), total = {};
            for (Floats& term : terms) {
                const Ints exponent = (Ints)term & 0x7f800000;
                top = exponent > top ? exponent : top;
            }
            const Floats unit = (Floats)(top - (23 << 23)),
                         plain = terms[0] + terms[1] + terms[2] + terms[3] + terms[4];
            const Floats per_unit = (Floats)((254 << 23) - (Ints)unit);
            for (Floats& term : terms) total += __builtin_convertvector(term * per_unit, Ints);
            Ints size = total < 0 ? -total : total;
            size &= size >= 1 << 26 ? ~7 : size >= 1 << 25 ? ~3 : size >= 1 << 24 ? ~1 : ~0;
            c[row] = top == 0x7f800000 ? plain : __builtin_convertvector(total < 0 ? -size : size, Floats) * unit;
        }
    }
    for (int lane = 0; lane < 32; ++lane) {
        for (int slot = 0; slot < 8; ++slot) memcpy(warp[lane].lane->c + slot, (f32*)c + sim_cell(lane, slot), 4);
    }
}

// Completes the exchange that `leader` is in, if all of its lanes have arrived.
bool exchange(Fiber* warp, int n_lanes, const Fiber& leader) {
    u32 present = 0, ballot = 0, values[32] = {};
    for (int i = 0; i < n_lanes; ++i) {
        if (!(leader.mask >> i & 1) || warp[i].state == DONE) continue;
        if (warp[i].state != IN_EXCHANGE || warp[i].mask != leader.mask || warp[i].what != leader.what) return false;
        values[i] = warp[i].lane->value;
        present |= 1u << i, ballot |= (u32)(values[i] != 0) << i;
    }
    if (leader.what == MULTIPLY && ~present) sim_fault("a matrix operation that only some lanes reach");
    if (leader.what == MULTIPLY) multiply(warp), ++sim_counts.tensor_products;
    if (leader.what == MEET) races::warp_meets((warp - fibers) / 32);
    for (int i = 0; i < n_lanes; ++i) {
        if (!(present >> i & 1)) continue;
        warp[i].lane->value = leader.what == SHUFFLE ? values[warp[i].lane->from & 31] : ballot;
        warp[i].state = READY;
    }
    return true;
}

void run_warp(Fiber* warp, int n_lanes) {
    for (bool moved = true; moved; ++n_steps, elapsed += sim_pace) {
        for (int i = 0; i < n_lanes; ++i) {
            if (warp[i].state == READY) resume(warp[i]);
        }
        moved = false;
        for (int i = 0; i < n_lanes; ++i) moved |= warp[i].state == IN_EXCHANGE && exchange(warp, n_lanes, warp[i]);
    }
}

void run_block(Thread thread) {
    const int n = thread.ntid[0] * thread.ntid[1] * thread.ntid[2];
    memset(sim_shared, 0xfe, sim_shared_bytes);
    races::start_block();
    for (int i = 0; i < n; ++i) {
        thread.tid[0] = i % thread.ntid[0], thread.tid[1] = i / thread.ntid[0] % thread.ntid[1];
        thread.tid[2] = i / thread.ntid[0] / thread.ntid[1], thread.laneid = i % 32;
        if (kernel->has_barriers)
            fibers[i].thread = thread, fibers[i].state = READY, fibers[i].copies.clear();
        else
            races::thread = i, kernel->run(&thread, arguments);
    }
    bool backward = thread.ctaid[0] % 2;
    for (bool waiting = kernel->has_barriers; waiting; backward = !backward, races::block_meets()) {
        for (int i = 0; i < n; i += 32) {
            const int first = backward ? (n - 1) / 32 * 32 - i : i;
            run_warp(fibers + first, std::min(32, n - first));
        }
        u32 votes = 0;
        waiting = false;
        for (Fiber* fiber = fibers; fiber < fibers + n; ++fiber) {
            if (fiber->state == IN_EXCHANGE) sim_fault("a warp's barrier that only some lanes reach");
            if (fiber->state == DONE && fiber->copies.size()) sim_fault("a race with a copy that outlives its thread");
            if (fiber->state == AT_BARRIER) votes += fiber->votes, waiting = true;
        }
        for (Fiber* fiber = fibers; fiber < fibers + n; ++fiber) {
            if (fiber->state == AT_BARRIER) fiber->votes = votes, fiber->state = READY;
        }
    }
}
}  // namespace

// Returns what went wrong, or null.
const char* run_grid(const Kernel* launched, Thread thread, u8** given) {
    kernel = launched, arguments = given, fault = nullptr;
    if (__builtin_setjmp(escape)) {
        for (Fiber& fiber : fibers) fiber.started = false;
        return fault;
    }
    const u32* grid = thread.nctaid;
    for (u64 block = (u64)grid[0] * grid[1] * grid[2]; block--;) {
        thread.ctaid[0] = block % grid[0], thread.ctaid[1] = block / grid[0] % grid[1];
        thread.ctaid[2] = block / grid[0] / grid[1];
        run_block(thread);
    }
    return nullptr;
}

void sim_fault(const char* what) { fault = what, jump(escape); }

int sim_extent_of(u64 address, u32 size) {
    if (address % size) sim_fault("a misaligned address");
    for (int i = 0; i < 64; ++i) {
        if (address >= sim_extents[i].first && address + size <= sim_extents[i].stop) return i;
    }
    Dl_info table;  // a module's own tables are global too
    if (dladdr((void*)address, &table)) return 0;
    sim_fault("an address outside its arguments, or on another device");
    return 0;
}

u32 sim_barrier(u32 vote) {
    current->votes = vote;
    pause(AT_BARRIER);
    return current->votes;
}

void sim_exchange(Exchange what, u32 mask, Lane* lane) {
    current->what = what, current->mask = mask, current->lane = lane;
    pause(IN_EXCHANGE);
}

void sim_start_copy(u32 to, const u8* from, u32 size) {
    memset(sim_shared + to, 0xfe, size);
    races::set_arriving(to, size, true);
    current->copies.push_back({to, size, from});
    sim_counts.loaded += size;
}

void sim_finish_copies() {
    for (const Copy& copy : current->copies) {
        races::set_arriving(copy.to, copy.size, false);
        if (sim_is_checked) sim_touch(copy.to, copy.size, true);
        memcpy(sim_shared + copy.to, copy.from, copy.size);
    }
    current->copies.clear();
}

void sim_count_load(u64 address, u32 size) {
    static struct {
        u64 address, step;
    } seen[1 << 16];
    auto& last = seen[address / size % (1 << 16)];
    if (kernel->has_barriers && (last.address != address || last.step != n_steps)) sim_counts.loaded += size;
    last = {address, n_steps};
}

u64 sim_nanoseconds() { return 1000 + elapsed; }
