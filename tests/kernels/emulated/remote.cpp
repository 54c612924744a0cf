// Runs kernels for another process, which may be of another architecture. See other_processors.py.
//
// A call is a name, its arguments, and one block that holds all its memory. Pointers come as
// offsets into the block, with a list of where they are. The block goes back after the call.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct Call {
    char name[64];
    int64_t size, n_pointers;
};

// At the block's start. Whole numbers and floats travel in separate registers, so one prototype
// serves every kernel.
struct Arguments {
    int64_t n[10];
    double x[2];
};
using Kernel = int (*)(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, double,
                       double);

int main(int /*count*/, char** given) {
    void* library = dlopen(given[1], RTLD_NOW);
    if (library == nullptr) return 1;
    printf("%s\n", reinterpret_cast<const char* (*)()>(dlsym(library, "paths"))());
    for (Call call{}; fflush(stdout) == 0 && fread(&call, sizeof call, 1, stdin) == 1;) {
        auto* block = static_cast<int64_t*>(aligned_alloc(64, call.size));
        bool is_read = fread(block, call.size, 1, stdin) == 1;
        for (int64_t i = 0, at = 0; is_read && i < call.n_pointers; ++i) {
            is_read = fread(&at, sizeof at, 1, stdin) == 1;
            block[at] += reinterpret_cast<int64_t>(block);
        }
        const auto& [n, x] = *reinterpret_cast<Arguments*>(block);
        const auto kernel = reinterpret_cast<Kernel>(dlsym(library, call.name));
        const bool is_done = is_read &&
                             kernel(n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], x[0], x[1]) == 0 &&
                             fwrite(block, call.size, 1, stdout) == 1;
        free(block);
        if (!is_done) return 1;
    }
    return 0;
}
