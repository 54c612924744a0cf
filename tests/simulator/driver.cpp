// The calls that CuPy makes of the CUDA driver and runtime, for two devices in host memory.
// Work is queued and not done until something waits for it, so a missing wait reads stale data.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

extern "C" {
#include "device.h"
}
const char* run_grid(const Kernel*, Thread, u8**);

struct CUstream_st {
    int device;
    bool follows_default;
    u64 n_done = 0;
    std::deque<std::function<void()>> queue;
};
struct CUevent_st {
    cudaStream_t stream;
    u64 position;
};

extern "C" {
u64 sim_longest_launch;                         // by the device's clock
const char* (*sim_translate)(const char* ptx);  // gives a library's path
u64 sim_memory_limit = 16ull << 30;
u64 sim_own_nanoseconds;  // that the host has spent in this driver
}

namespace {
const int N_DEVICES = 2;
const u64 ARENA = 1ull << 38;  // a device's addresses; pinned memory has one too
const u64 base = (u64)mmap(0, (N_DEVICES + 1) * ARENA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
u64 tops[N_DEVICES + 1], used[N_DEVICES + 1];
auto& sizes = *new std::map<void*, u64>;
auto& streams = *new std::vector<cudaStream_t>{new CUstream_st{0}, new CUstream_st{1}};
auto& message = *new std::string;
bool failed;
std::mutex mutex;
thread_local int device;
thread_local std::vector<Extent> next_extents;

struct Locked {
    std::lock_guard<std::mutex> lock{mutex};
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
    ~Locked() { sim_own_nanoseconds += (std::chrono::steady_clock::now() - since) / std::chrono::nanoseconds(1); }
};
#define LOCKED Locked lock

struct Module {
    void* library;
    int device;
};
struct Function {
    const Kernel* kernel;
    int device;
    std::string name;
    u32 dynamic_limit;
};

cudaError_t refuse(const std::string& why) { return message = why, cudaErrorInvalidValue; }
int arena_of(const void* pointer) {
    return (u64)pointer - base < (N_DEVICES + 1) * ARENA ? ((u64)pointer - base) / ARENA : -1;
}
bool on_a_device(const void* pointer) { return arena_of(pointer) >= 0 && arena_of(pointer) < N_DEVICES; }
cudaStream_t named(cudaStream_t stream) { return (u64)stream <= 2 ? streams[device] : stream; }
CUevent_st end_of(cudaStream_t stream) { return {stream, stream->n_done + stream->queue.size()}; }
bool is_pending(CUevent_st event) { return event.stream && event.stream->n_done < event.position; }

void reach(CUevent_st event) {
    while (is_pending(event)) {
        event.stream->queue.front()();
        event.stream->queue.pop_front(), ++event.stream->n_done;
    }
}

void follow(cudaStream_t stream, CUevent_st event) {
    if (is_pending(event) && event.stream != stream) stream->queue.push_back([=] { reach(event); });
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
    if (stream->follows_default) follow(stream, end_of(streams[stream->device]));
    for (cudaStream_t other : streams) {
        if (stream == streams[other->device] && other->follows_default) follow(stream, end_of(other));
    }
    stream->queue.push_back(std::move(work));
}

cudaError_t wait(CUevent_st event) {
    sim_counts.waits += is_pending(event);
    reach(event);
    return failed ? (failed = false, cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t wait_for(int which) {
    cudaError_t status = cudaSuccess;
    for (cudaStream_t stream : streams) {
        if (stream->device == which || which == N_DEVICES) status = std::max(status, wait(end_of(stream)));
    }
    return status;
}

cudaError_t allocate(void** pointer, u64 size, int arena) {
    LOCKED;
    size = (size + 4095) / 4096 * 4096;
    if (used[arena] + size > sim_memory_limit) return cudaErrorMemoryAllocation;
    *pointer = (void*)(base + arena * ARENA + tops[arena]);
    mprotect(*pointer, size, PROT_READ | PROT_WRITE);
    memset(*pointer, 0xfe, size);
    tops[arena] += size, used[arena] += sizes[*pointer] = size;
    return cudaSuccess;
}

cudaError_t release(void* pointer) {
    LOCKED;
    if (!pointer) return cudaSuccess;
    const cudaError_t status = wait_for(arena_of(pointer));
    madvise(pointer, sizes[pointer], MADV_DONTNEED);
    used[arena_of(pointer)] -= sizes[pointer];
    return status;
}

// Pageable memory is staged on the way up and waited for on the way down. Pinned memory is neither.
cudaError_t copy(void* to, const void* from, size_t size, cudaStream_t stream, bool blocking) {
    LOCKED;
    stream = named(stream);
    if (on_a_device(to) != on_a_device(from)) (on_a_device(to) ? sim_counts.uploaded : sim_counts.downloaded) += size;
    if (arena_of(from) < 0) {
        enqueue(stream, [=, staged = std::string((const char*)from, size)] { memcpy(to, staged.data(), size); });
    } else {
        enqueue(stream, [=] { memmove(to, from, size); });
    }
    const bool between_devices = on_a_device(to) && on_a_device(from);
    return arena_of(to) < 0 || (blocking && !between_devices) ? wait(end_of(stream)) : cudaSuccess;
}
}  // namespace

extern "C" {
// Make the function at `from` go to `to`.
void sim_redirect(char* from, void* to) {
    const u64 offset = (u64)from % getpagesize();
    mprotect(from - offset, offset + 16, PROT_READ | PROT_WRITE | PROT_EXEC);
#ifdef __x86_64__
    memcpy(from, "\x48\xb8", 2), memcpy(from + 2, &to, 8), memcpy(from + 10, "\xff\xe0", 2);
#else
    memcpy(from, "\x50\x00\x00\x58\x00\x02\x1f\xd6", 8), memcpy(from + 8, &to, 8);
#endif
    __builtin___clear_cache(from, from + 16);
}

// The next launch may touch only these ranges.
void sim_confine(const Extent* extents, int n) { next_extents.assign(extents, extents + n); }

int cuLaunchKernel(Function* function, u32 gx, u32 gy, u32 gz, u32 bx, u32 by, u32 bz, u32 dynamic, cudaStream_t stream,
                   void** given, void**) {
    LOCKED;
    const Kernel* kernel = function->kernel;
    std::vector<Extent> extents = std::move(next_extents);
    next_extents.clear();
    if (extents.empty()) extents.push_back({base + device * ARENA, base + (device + 1) * ARENA});
    for (const Extent& extent : extents) {
        if (arena_of((void*)extent.first) != device)
            return refuse(function->name + " has an argument on another device");
    }
    if (function->device != device || named(stream)->device != device)
        return refuse(function->name + " belongs to another device");
    if (!gx || !gy || !gz || gx >> 31 || gy >> 16 || gz >> 16 || bx * by * bz - 1 >= 1024 ||
        dynamic > function->dynamic_limit) {
        return refuse(function->name + " has an impossible launch shape");
    }
    std::vector<std::vector<u64>> values;
    for (u32 i = 0; i < kernel->n_arguments; ++i) {
        memcpy(values.emplace_back(kernel->sizes[i] / 8 + 1).data(), given[i], kernel->sizes[i]);
    }
    ++sim_counts.launches;
    enqueue(named(stream), [=] {
        std::vector<u8*> arguments;
        for (auto& value : values) arguments.push_back((u8*)value.data());
        memset(sim_extents, 0, 64 * sizeof(Extent));
        std::copy(extents.begin(), extents.end(), sim_extents);
        sim_shared_bytes = kernel->shared_bytes + dynamic;
        sim_is_checked = sim_checks_races && function->name.find("cupy") == std::string::npos;
        const u64 started = sim_nanoseconds();
        const char* fault = run_grid(kernel, {{}, {bx, by, bz}, {}, {gx, gy, gz}}, arguments.data());
        sim_longest_launch = std::max(sim_longest_launch, sim_nanoseconds() - started);
        if (fault && !failed) failed = true, message = function->name + " met " + fault;
    });
    return 0;
}

int cuModuleLoadData(Module** module, const char* ptx) {
    const char* path = sim_translate(ptx);
    void* library = path ? dlopen(path, RTLD_NOW) : nullptr;
    *module = new Module{library, device};
    return library ? 0 : refuse(path ? dlerror() : "the PTX could not be translated");
}
int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    auto* kernel = (const Kernel*)dlsym(module->library, (std::string("kernel_") + name).c_str());
    if (!kernel) return refuse(std::string("no kernel is called ") + name);
    *function = new Function{kernel, module->device, name, 48 * 1024 - kernel->shared_bytes};
    return 0;
}
int cuModuleUnload(Module*) { return 0; }
int cuFuncGetAttribute(int* value, int which, Function* function) {
    return *value = which == 0 ? 1024 : which == 8 ? function->dynamic_limit : 0, 0;
}
int cuCtxGetCurrent(u64* context) { return *context = device + 1, 0; }
int cuCtxGetDevice(int* which) { return *which = device, 0; }
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_SIMULATED", 0; }
int cuGetErrorString(int, const char** text) { return *text = message.c_str(), 0; }

const char* cudaGetErrorName(cudaError_t) { return "cudaErrorSimulated"; }
const char* cudaGetErrorString(cudaError_t) { return message.c_str(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* n) { return *n = N_DEVICES, cudaSuccess; }
cudaError_t cudaGetDevice(int* which) { return *which = device, cudaSuccess; }
cudaError_t cudaSetDevice(int which) {
    return (u32)which < N_DEVICES ? (device = which, cudaSuccess) : refuse("no such device");
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return *can = 0, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
    static const std::map<cudaDeviceAttr, int> h100 = {{cudaDevAttrComputeCapabilityMajor, 9},
                                                       {cudaDevAttrMultiProcessorCount, 132},
                                                       {cudaDevAttrMaxThreadsPerBlock, 1024},
                                                       {cudaDevAttrWarpSize, 32},
                                                       {cudaDevAttrMaxSharedMemoryPerBlock, 48 * 1024}};
    return *value = h100.count(which) ? h100.at(which) : 0, cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
    memset(properties->name, 0, sizeof properties->name);
    properties->warpSize = 32;
    strcpy(properties->name, "simulation (not a GPU)");
    return cudaSuccess;
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    return *total = sim_memory_limit, *free = *total - std::min<u64>(*total, used[device]), cudaSuccess;
}
cudaError_t cudaMalloc(void** pointer, size_t size) { return allocate(pointer, size, device); }
cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned) { return allocate(pointer, size, N_DEVICES); }
cudaError_t cudaFree(void* pointer) { return release(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* out, const void* pointer) {
    const int arena = arena_of(pointer);
    out->type = arena < 0 ? cudaMemoryTypeUnregistered : arena < N_DEVICES ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    out->device = on_a_device(pointer) ? arena : device, out->devicePointer = out->hostPointer = (void*)pointer;
    return cudaSuccess;
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t n, cudaMemcpyKind) { return copy(to, from, n, 0, true); }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t n, cudaMemcpyKind, cudaStream_t stream) {
    return copy(to, from, n, stream, false);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t n, cudaStream_t stream) {
    return copy(to, from, n, stream, false);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t n, cudaStream_t stream) {
    LOCKED;
    return enqueue(named(stream), [=] { memset(to, value, n); }), cudaSuccess;
}
cudaError_t cudaMemset(void* to, int value, size_t n) { return cudaMemsetAsync(to, value, n, 0); }
cudaError_t cudaDeviceSynchronize() {
    LOCKED;
    return wait_for(device);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    LOCKED;
    return *stream = streams.emplace_back(new CUstream_st{device, !(flags & cudaStreamNonBlocking)}), cudaSuccess;
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
    return *flags = (u64)stream > 2 && !stream->follows_default, cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
    return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    return wait(end_of(named(stream)));
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
    LOCKED;
    return named(stream)->queue.empty() ? cudaSuccess : cudaErrorNotReady;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    LOCKED;
    return follow(named(stream), *event), cudaSuccess;
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return *event = new CUevent_st{}, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    LOCKED;
    return *event = end_of(named(stream)), cudaSuccess;
}
cudaError_t cudaEventQuery(cudaEvent_t event) {
    LOCKED;
    return is_pending(*event) ? cudaErrorNotReady : cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    return wait(*event);
}
}
