// What a kernel sees of the emulator. Every kernel file includes this, so it includes nothing.
#pragma once

namespace opsmith::emulator {

struct Coordinate {
    unsigned x;
};

// The launch is that of the calling host thread, so several host threads can run kernels at once.
extern __thread Coordinate threadIdx, blockIdx, blockDim, gridDim;

int wave_size();

// Every thread of the block must reach the same call.
void __syncthreads(int line = __builtin_LINE());

// The bits that lane (own lane ^ mask) passes. Every lane of the wave must take part.
unsigned shuffle_xor(unsigned bits, int mask);

// Lets others run while this thread waits for a word in memory. `is_again` if it has not got on since it last
// did.
void pause_polling(bool is_again);

// The block's dynamic shared memory: 16-byte aligned, and all NaN when the block starts.
char* shared_memory();

} // namespace opsmith::emulator

using opsmith::emulator::__syncthreads;
using opsmith::emulator::blockDim;
using opsmith::emulator::blockIdx;
using opsmith::emulator::gridDim;
using opsmith::emulator::threadIdx;
