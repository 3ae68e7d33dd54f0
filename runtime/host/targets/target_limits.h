// The grids that every target accepts, so that one which runs on the emulator also starts on any card.
#pragma once

#include <string>

#include "host/launch/problem.h"
#include "target.h"

namespace opsmith {

inline bool block_fits(const Device& device, const Grid& grid) {
    constexpr unsigned kMaxThreads = 1024;
    return grid.threads > 0 && grid.threads <= kMaxThreads && grid.threads % device.wave_size == 0 &&
           grid.shared_bytes <= unsigned(device.shared_bytes) && grid.cluster <= unsigned(device.max_cluster);
}

inline void check_grid(const Device& device, const Grid& grid) {
    // AMD counts the threads of a grid in 32 bits.
    const bool countable = grid.blocks > 0 && grid.blocks * 1ull * grid.threads < 1ull << 32;
    if (block_fits(device, grid) && countable && (grid.cluster <= 1 || grid.blocks % grid.cluster == 0)) return;
    throw Failure(Failure::unknown, "the device cannot run " + std::to_string(grid.blocks) + " blocks of " +
                                        std::to_string(grid.threads) + " threads with " +
                                        std::to_string(grid.shared_bytes) + " shared bytes in clusters of " +
                                        std::to_string(grid.cluster));
}

} // namespace opsmith
