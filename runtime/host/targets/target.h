// What the launcher needs from a GPU runtime or from the emulator. Errors are thrown as Failure.
#pragma once

#include <stddef.h>

namespace opsmith {

struct Device {
    int ordinal;
    int compute_units;
    int threads_per_unit;
    int wave_size;
    int shared_bytes; // the most that one block can have
    int max_cluster;  // blocks that can share memory: 1 wherever there are no clusters
    bool async_copy;  // whether kernels can copy to shared memory in the background
    bool cooperates;  // whether it can start a grid whose blocks wait for each other
};

// All launches are one-dimensional. `blocks` is a multiple of `cluster`.
struct Grid {
    unsigned blocks, threads, shared_bytes, cluster;
    // So many neighbouring blocks wait for each other through memory. If more than 1, all blocks start
    // together.
    unsigned team = 1;
};

// The address of a __global__ function of one argument; on the emulator, of a void(const void* argument).
using KernelAddress = const void*;

Device current_device();

// Queues a kernel and returns. `argument` points to at least as many bytes as the kernel takes.
void launch_kernel(const Device& device, KernelAddress kernel, const Grid& grid, const void* argument,
                   void* stream);

// Queues the writing of zeros.
void clear_memory(const Device& device, void* memory, size_t bytes, void* stream);

// How many such blocks the whole device runs at once (0 if none fits), ignoring grid.blocks. Cached.
int resident_blocks(const Device& device, KernelAddress kernel, const Grid& grid);

// Null if the device has no more.
void* allocate_memory(size_t bytes);
void free_memory(void* memory) noexcept;

// A mark in a stream, for timing. On the emulator it is a reading of the host's clock.
using Event = void*;

Event create_event();
void destroy_event(Event event) noexcept;
void record_event(Event event, void* stream);

// Waits for `stop`.
float elapsed_milliseconds(Event start, Event stop);

} // namespace opsmith
