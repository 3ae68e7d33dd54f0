// Kernels that exercise a target without the generator. Some are wrong on purpose.
#include <string>

#include "host/launch/problem.h"
#include "host/targets/target.h"
#include "probe.h"

#ifdef OPSMITH_EMULATOR
#include "emulator/emulator.h"
using opsmith::emulator::shared_memory;
using opsmith::emulator::shuffle_xor;
#define KERNEL(name) void name(const void* argument)
#define DATA (*static_cast<unsigned* const*>(argument))
#define WAVE_SIZE opsmith::emulator::wave_size()
#else
#include "host/targets/target_runtime.h"
#define KERNEL(name) __global__ void name(unsigned* data)
#define DATA data
#define WAVE_SIZE warpSize

static __device__ char* shared_memory() {
    extern __shared__ char memory[];
    return memory;
}

static __device__ unsigned shuffle_xor(unsigned bits, int mask) {
#ifdef __CUDACC__
    return __shfl_xor_sync(~0u, bits, mask);
#else
    return __shfl_xor(bits, mask);
#endif
}
#endif

#define OWN DATA[blockIdx.x * blockDim.x + threadIdx.x]
#define SHARED reinterpret_cast<unsigned*>(shared_memory())

namespace probe {

KERNEL(wave_sum) {
    unsigned sum = OWN;
    for (int mask = 1; mask < WAVE_SIZE; mask *= 2) sum += shuffle_xor(sum, mask);
    OWN = sum;
}

KERNEL(mirror) {
    SHARED[threadIdx.x] = OWN;
    __syncthreads();
    OWN = SHARED[blockDim.x - 1 - threadIdx.x];
}

#ifdef OPSMITH_EMULATOR

// Thread 0 overwrites the first value without waiting until the others have read it.
KERNEL(reuse_without_barrier) {
    if (threadIdx.x == 0) SHARED[0] = 1;
    __syncthreads();
    const unsigned first = shuffle_xor(SHARED[0], 1);
    if (threadIdx.x == 0) SHARED[0] = 2;
    OWN = first;
}

KERNEL(take_ticket) { OWN = ++DATA[gridDim.x * blockDim.x]; }

KERNEL(read_then_dirty_shared) {
    OWN = SHARED[threadIdx.x];
    SHARED[threadIdx.x] = 0;
}

KERNEL(overrun_shared) { SHARED[threadIdx.x + 1] = 0; }

KERNEL(barrier_for_one_wave) {
    if (threadIdx.x < 64) __syncthreads();
}

KERNEL(barrier_for_odd_lanes) {
    if (threadIdx.x % 2) __syncthreads();
}

KERNEL(two_barriers) {
    if (threadIdx.x < 64) {
        __syncthreads();
    } else {
        __syncthreads();
    }
}

KERNEL(shuffle_for_odd_lanes) {
    if (threadIdx.x % 2) shuffle_xor(0, 2);
}

KERNEL(shuffle_across_waves) { shuffle_xor(0, WAVE_SIZE); }

// Each thread but the last block's waits until the one in its place in the next block has counted.
KERNEL(wait_for_next_block) {
    SHARED[threadIdx.x] = blockIdx.x;
    const volatile unsigned* const next = &OWN + blockDim.x;
    for (bool is_again = false; blockIdx.x + 1 < gridDim.x && *next == 0; is_again = true)
        opsmith::emulator::pause_polling(is_again);
    OWN = SHARED[threadIdx.x] + (blockIdx.x + 1 < gridDim.x ? *next : 0);
}

#endif

opsmith::KernelAddress find(const std::string& wanted) {
#define OFFER(name) \
    if (wanted == #name) return reinterpret_cast<opsmith::KernelAddress>(&name);
    OFFER(wave_sum) OFFER(mirror)
#ifdef OPSMITH_EMULATOR
    OFFER(reuse_without_barrier) OFFER(take_ticket) OFFER(read_then_dirty_shared) OFFER(overrun_shared)
    OFFER(barrier_for_one_wave) OFFER(barrier_for_odd_lanes) OFFER(two_barriers)
    OFFER(shuffle_for_odd_lanes) OFFER(shuffle_across_waves) OFFER(wait_for_next_block)
#endif
    return nullptr;
}

} // namespace probe

const char* probeLaunch(const char* kernel, const unsigned* shape, unsigned* data, void* stream) {
    thread_local std::string message;
    try {
        const opsmith::Grid grid{shape[0], shape[1], shape[2], shape[3], shape[4]};
        opsmith::launch_kernel(opsmith::current_device(), probe::find(kernel), grid, &data, stream);
        return nullptr;
    } catch (const opsmith::Failure& failure) {
        return (message = failure.what()).c_str();
    }
}

int probeResidentBlocks(const char* kernel, const unsigned* shape) {
    const opsmith::Grid grid{shape[0], shape[1], shape[2], shape[3]};
    return opsmith::resident_blocks(opsmith::current_device(), probe::find(kernel), grid);
}

void probeDevice(int* properties) {
    const opsmith::Device device = opsmith::current_device();
    for (int value : {device.compute_units, device.wave_size, device.shared_bytes, device.max_cluster}) {
        *properties++ = value;
    }
}
