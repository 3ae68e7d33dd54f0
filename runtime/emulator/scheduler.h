// Runs a grid on the calling thread: one block or team at a time, with a fiber for each of its threads.
#pragma once

#include "host/targets/target.h"

namespace opsmith::emulator {

// The order of the blocks of a grid, of the waves of a block and of the lanes of a wave.
// A correct kernel gives the same bits in each. `shuffled` is the same from run to run.
enum class Order { forward, reverse, shuffled };

using Kernel = void (*)(const void* argument);

// Throws Failure if the threads of a block disagree about a barrier, or those of a wave about a shuffle, or
// if all that are left poll in vain.
void run_grid(Kernel kernel, const void* argument, const Grid& grid, int wave_size, Order order);

} // namespace opsmith::emulator
