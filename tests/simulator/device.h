// What a translated kernel and the driver that runs it both need to know.

#pragma once
typedef unsigned char u8;

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

typedef struct {
    u32 tid[3], ntid[3], ctaid[3], nctaid[3], laneid;
} Thread;
typedef struct {
    u64 first, stop;
} Extent;

typedef struct {
    void (*run)(const Thread*, u8** arguments);
    int has_barriers;
    u32 shared_bytes, n_arguments, sizes[64];
} Kernel;

// One lane's part in an operation of its whole warp.
enum Exchange { MEET, BALLOT, SHUFFLE, MULTIPLY };
typedef struct {
    u32 value, from, a[8], b[8], c[8];
} Lane;

// A wait is a call that held the host while work was queued. `loaded` is what the search's filters
// read from global memory. It and the copies are in bytes.
typedef struct {
    u64 launches, waits, uploaded, downloaded, loaded, tensor_products;
} Counts;

extern Counts sim_counts;
extern int sim_is_checked;  // whether this launch is checked for races
extern u8 sim_shared[];
extern u32 sim_shared_bytes;
extern Extent sim_extents[];
int sim_extent_of(u64 address, u32 size);
void sim_fault(const char* what);
u32 sim_barrier(u32 vote);  // how many threads of the block voted
void sim_exchange(enum Exchange what, u32 mask, Lane* lane);
void sim_touch(u32 address, u32 size, int writes);  // in shared memory
void sim_start_copy(u32 to, const u8* from, u32 size);
void sim_finish_copies(void);
void sim_count_load(u64 address, u32 size);  // once, however many lanes of the warp make it
u64 sim_nanoseconds(void);

// Which cell of a 16 x 16 matrix a fragment's slot holds. Hardware keeps that secret, so this
// order is like none of theirs.
static inline int sim_cell(int lane, int slot) { return ((lane * 13 + 5) & 31) * 8 + (slot ^ 5); }

#ifndef __cplusplus
#define INLINE static inline __attribute__((always_inline))
#define AS(to, from, x) \
    (((union {          \
         from given;    \
         to wanted;     \
     }){.given = (x)})  \
         .wanted)
// Each instruction remembers the array that it last touched.
#define GLOBAL(address, size)         \
    ({                                \
        static int last;              \
        global(address, size, &last); \
    })
#define ROUNDED(mode, type, expression)      \
    ({                                       \
        fesetround(mode);                    \
        volatile type result = (expression); \
        fesetround(0);                       \
        result;                              \
    })
#define LATE(type, x) (*(volatile type*)&(type){x})
int fesetround(int);
#ifdef __x86_64__
enum { rm = 0x400, rp = 0x800, rz = 0xc00 };
#else
enum { rp = 0x400000, rm = 0x800000, rz = 0xc00000 };
#endif

INLINE u8* global(u64 address, u32 size, int* last) {
    const Extent* extent = sim_extents + *last;
    if (__builtin_expect(address < extent->first || address + size > extent->stop || address % size, 0)) {
        *last = sim_extent_of(address, size);
    }
    return (u8*)address;
}
INLINE u8* shared(u32 address, u32 size, int writes) {
    if (__builtin_expect((u64)address + size > sim_shared_bytes || address % size, 0)) {
        sim_fault("a misaligned or outlying address in shared memory");
    }
    if (sim_is_checked) sim_touch(address, size, writes);
    return sim_shared + address;
}
INLINE f32 ftz(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }
INLINE u32 permute(u32 a, u32 b, u32 selector) {
    u32 out = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
        const u8 byte = ((u64)b << 32 | a) >> 8 * (selector & 7);
        out |= (u32)(selector & 8 ? (u8)((s8)byte >> 7) : byte) << 8 * i;
    }
    return out;
}
#endif
