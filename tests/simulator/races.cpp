// Finds races in shared memory, in whatever order the threads happen to run. Two threads race if
// one writes a word that the other touches, and no barrier that holds them both lies between.

#include <cstring>

extern "C" {
#include "device.h"
int sim_checks_races = 1, sim_is_checked;
}

namespace races {
// When a thread touched a word. The clock counts barriers.
struct Touch {
    u64 time;
    int thread;
};
struct Word {
    Touch write, read, read_in_warp, read_in_block;  // the last two by others than the last reader
    bool is_arriving;
};
Word words[228 * 256];
u64 clock, block_met, warp_met[32];
int thread;

void block_meets() { block_met = ++clock; }
void warp_meets(int warp) { warp_met[warp] = ++clock; }

void start_block() {
    block_meets();
    for (u32 i = 0; i < sim_shared_bytes / 4; ++i) words[i].is_arriving = false;
}

bool is_unordered(Touch earlier) {
    if (earlier.time < block_met || earlier.thread == thread) return false;
    return earlier.thread / 32 != thread / 32 || earlier.time >= warp_met[thread / 32];
}

// An asynchronous copy may write at any moment from its start to its wait.
void set_arriving(u32 address, u32 size, bool is_arriving) {
    for (u32 i = address / 4; i < (address + size) / 4; ++i) words[i].is_arriving = is_arriving;
}
}  // namespace races

void sim_touch(u32 address, u32 size, int writes) {
    using namespace races;
    for (Word* word = words + address / 4; word <= words + (address + size - 1) / 4; ++word) {
        if (word->is_arriving) sim_fault("a race with a copy that nobody waited for");
        bool is_race = is_unordered(word->write);
        if (writes) {
            is_race |=
                is_unordered(word->read) || is_unordered(word->read_in_warp) || is_unordered(word->read_in_block);
            word->write = {clock, thread};
        } else {
            if (word->read.thread / 32 != thread / 32)
                word->read_in_block = word->read;
            else if (word->read.thread != thread)
                word->read_in_warp = word->read;
            word->read = {clock, thread};
        }
        if (is_race) sim_fault("a race in shared memory");
    }
}
