// The target interface on AMD and NVIDIA. Launches and occupancy queries neither allocate nor wait,
// so they are legal while a stream is being captured.
#ifndef OPSMITH_EMULATOR

#include <stdint.h>

#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "target_limits.h"
#include "target_runtime.h"

namespace opsmith {
namespace {

// Null for success. Clears the runtime's last error, which the caller's own checks would otherwise find.
const char* error_text(hipError_t error) {
    if (error == hipSuccess) return nullptr;
    (void)hipGetLastError();
    return hipGetErrorString(error);
}

void check(hipError_t error, const char* action) {
    if (const char* text = error_text(error)) {
        throw Failure(Failure::unknown, std::string("cannot ") + action + ": " + text);
    }
}

int current_ordinal() {
    int ordinal = 0;
    check(hipGetDevice(&ordinal), "find a GPU");
    return ordinal;
}

int attribute(int ordinal, hipDeviceAttribute_t which) {
    int value = 0;
    check(hipDeviceGetAttribute(&value, which, ordinal), "read the device's properties");
    return value;
}

// A handle stays with the device that it was made on, whichever is current in the calling thread.
class DeviceScope {
  public:
    explicit DeviceScope(const Device& device)
        : before_(current_ordinal()), switched_(before_ != device.ordinal) {
        if (switched_) check(hipSetDevice(device.ordinal), "select the handle's device");
    }
    ~DeviceScope() {
        if (switched_) (void)hipSetDevice(before_);
    }
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;

  private:
    int before_;
    bool switched_;
};

// Remembers what the runtime has said about a kernel.
class KernelMemo {
  public:
    // Calls `ask` once for each device, kernel and block shape; again only if it threw.
    template <class Ask> int get(int ordinal, KernelAddress kernel, const Grid& grid, Ask ask) {
        const Key key{uintptr_t(kernel), ordinal, grid.threads, grid.shared_bytes, grid.cluster};
        const std::lock_guard<std::mutex> lock(mutex_);
        const auto found = answers_.find(key);
        return found != answers_.end() ? found->second : answers_.emplace(key, ask()).first->second;
    }

  private:
    using Key = std::tuple<uintptr_t, int, unsigned, unsigned, unsigned>;
    std::mutex mutex_;
    std::map<Key, int> answers_;
};

#ifdef __CUDACC__

// What counts is the code that the device will run: built for sm_80, it has no clusters even on an H100.
void add_vendor_features(Device& device) {
    const int capability = 100 * attribute(device.ordinal, cudaDevAttrComputeCapabilityMajor) +
                           10 * attribute(device.ordinal, cudaDevAttrComputeCapabilityMinor);
    int running = 0;
    for (const int built : {__CUDA_ARCH_LIST__}) {
        if (built <= capability && built > running) running = built;
    }
    device.cooperates = device.async_copy = running >= 800;
    if (running >= 900) device.max_cluster = 16;
}

// Large shared memory and large clusters have to be asked for, once for each kernel and device.
void opt_in(const Device& device, KernelAddress kernel, const Grid& grid) {
    constexpr unsigned kDefaultSharedBytes = 48 << 10, kPortableCluster = 8;
    if (grid.shared_bytes <= kDefaultSharedBytes && grid.cluster <= kPortableCluster) return;
    static KernelMemo opted_in;
    opted_in.get(device.ordinal, kernel, Grid{}, [&] {
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, device.shared_bytes),
              "allow a kernel more shared memory");
        if (device.max_cluster > int(kPortableCluster)) {
            check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                  "allow a kernel larger clusters");
        }
        return 0;
    });
}

cudaLaunchConfig_t cluster_config(const Grid& grid, cudaLaunchAttribute& storage) {
    storage.id = cudaLaunchAttributeClusterDimension;
    storage.val.clusterDim = {grid.cluster, 1, 1};
    cudaLaunchConfig_t config{};
    config.gridDim = grid.blocks;
    config.blockDim = grid.threads;
    config.dynamicSmemBytes = grid.shared_bytes;
    config.attrs = &storage;
    config.numAttrs = 1;
    return config;
}

void launch_clusters(KernelAddress kernel, const Grid& grid, void** arguments, cudaStream_t stream) {
    cudaLaunchAttribute storage{};
    cudaLaunchConfig_t config = cluster_config(grid, storage);
    config.stream = stream;
    check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

int resident_clusters(KernelAddress kernel, Grid grid) {
    grid.blocks = grid.cluster;
    cudaLaunchAttribute storage{};
    const cudaLaunchConfig_t config = cluster_config(grid, storage);
    int clusters = 0;
    // A card with fewer units than such a cluster needs answers with an error.
    return error_text(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config)) ? 0 : clusters;
}

#endif

int ask_resident_blocks(const Device& device, KernelAddress kernel, const Grid& grid) {
    if (!block_fits(device, grid)) return 0;
    const DeviceScope scope(device);
#ifdef __CUDACC__
    opt_in(device, kernel, grid);
    if (grid.cluster > 1) return grid.cluster * resident_clusters(kernel, grid);
#endif
    int per_unit = 0;
    check(hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, kernel, grid.threads, grid.shared_bytes),
          "query a kernel's occupancy");
    return per_unit * device.compute_units;
}

} // namespace

Device current_device() {
    Device device{};
    device.ordinal = current_ordinal();
    device.compute_units = attribute(device.ordinal, hipDeviceAttributeMultiprocessorCount);
    device.threads_per_unit = attribute(device.ordinal, hipDeviceAttributeMaxThreadsPerMultiProcessor);
    device.wave_size = attribute(device.ordinal, hipDeviceAttributeWarpSize);
    device.shared_bytes = attribute(device.ordinal, hipDeviceAttributeMaxSharedMemoryPerBlock);
    device.max_cluster = 1;
#ifdef __CUDACC__
    add_vendor_features(device);
#endif
    return device;
}

void launch_kernel(const Device& device, KernelAddress kernel, const Grid& grid, const void* argument,
                   void* stream) {
    check_grid(device, grid);
    const DeviceScope scope(device);
    void* arguments[] = {const_cast<void*>(argument)};
    const auto queue = static_cast<hipStream_t>(stream);
#ifdef __CUDACC__
    opt_in(device, kernel, grid);
    if (grid.cluster > 1) return launch_clusters(kernel, grid, arguments, queue);
    if (grid.team > 1) {
        return check(cudaLaunchCooperativeKernel(kernel, grid.blocks, grid.threads, arguments,
                                                 grid.shared_bytes, queue),
                     "launch a kernel");
    }
#endif
    check(hipLaunchKernel(kernel, dim3(grid.blocks), dim3(grid.threads), arguments, grid.shared_bytes, queue),
          "launch a kernel");
}

void clear_memory(const Device& device, void* memory, size_t bytes, void* stream) {
    const DeviceScope scope(device);
    check(hipMemsetAsync(memory, 0, bytes, static_cast<hipStream_t>(stream)), "clear memory");
}

int resident_blocks(const Device& device, KernelAddress kernel, const Grid& grid) {
    static KernelMemo answers;
    return answers.get(device.ordinal, kernel, grid,
                       [&] { return ask_resident_blocks(device, kernel, grid); });
}

void* allocate_memory(size_t bytes) {
    void* memory = nullptr;
    if (hipMalloc(&memory, bytes) == hipSuccess) return memory;
    static_cast<void>(hipGetLastError()); // so that the next launch does not report it
    return nullptr;
}

void free_memory(void* memory) noexcept { static_cast<void>(hipFree(memory)); }

Event create_event() {
    hipEvent_t event = nullptr;
    check(hipEventCreate(&event), "create an event");
    return event;
}

void destroy_event(Event event) noexcept { error_text(hipEventDestroy(static_cast<hipEvent_t>(event))); }

void record_event(Event event, void* stream) {
    check(hipEventRecord(static_cast<hipEvent_t>(event), static_cast<hipStream_t>(stream)),
          "record an event");
}

float elapsed_milliseconds(Event start, Event stop) {
    float elapsed = 0;
    check(hipEventSynchronize(static_cast<hipEvent_t>(stop)), "wait for an event");
    check(hipEventElapsedTime(&elapsed, static_cast<hipEvent_t>(start), static_cast<hipEvent_t>(stop)),
          "read a timer");
    return elapsed;
}

// Python stages NumPy arrays with these. Each returns null, or the runtime's message.
#pragma GCC visibility push(default)
extern "C" {

const char* opsmithDeviceGet(int* ordinal) { return error_text(hipGetDevice(ordinal)); }
const char* opsmithDeviceSet(int ordinal) { return error_text(hipSetDevice(ordinal)); }
const char* opsmithDeviceAllocate(void** pointer, size_t bytes) {
    return error_text(hipMalloc(pointer, bytes));
}
const char* opsmithDeviceFree(void* pointer) { return error_text(hipFree(pointer)); }

// Runs on the null stream, so a copy to the host waits for the kernels that were queued there.
const char* opsmithDeviceCopy(void* to, const void* from, size_t bytes) {
    return error_text(hipMemcpy(to, from, bytes, hipMemcpyDefault));
}

} // extern "C"
#pragma GCC visibility pop

} // namespace opsmith

#endif
