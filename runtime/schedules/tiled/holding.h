// Sizes tiles for a kernel and a device, and finds the cheapest way to keep whole rows on chip.
#pragma once

#include "tiling.h"

namespace opsmith {

constexpr Index kScalarSteps = 16;
constexpr int kPortableCluster = 8;

class SizedTiling : public Tiling {
    Index fewest_held_tiles() const;
    Index room_for_one_of(Index tiles) const;
    bool try_holding(TileGoal& wanted, Index room);
    bool holds_promised_rows() const;
    double cost_of_size(Index tiles) const;
    double cost_of_cuts() const;
    double cost_of_holding() const;

  protected:
    const Device& device;
    const KernelAddress address;

    SizedTiling(const Job& job, KernelAddress address, bool is_staged)
        : Tiling(job, is_staged), device(job.how.device), address(address) {}

    Index at_once() const { return resident_blocks(device, address, grid); }

    // The bytes of a unit's shared memory that fall to each of the threads that its registers have room for.
    Index bytes_of_thread() const;
    Index most_bytes_of_thread() const { return device.shared_bytes > 96 << 10 ? 256 : 128; }

    // A tile has `bytes_of_one` for each of its threads, or less where the call is too small to fill the
    // device.
    TileGoal goal(Index bytes_of_one, Index threads, Index run_bytes, bool whole_rows) const;

    // Cuts and shares the tiles so, or returns false if a second read is quicker.
    bool hold_rows();
};

} // namespace opsmith
