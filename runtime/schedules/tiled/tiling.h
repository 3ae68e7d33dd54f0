// Cuts a layout into the tiles of mapping.h, and shares a tile among a block's threads.
#pragma once

#include "host/launch/schedule.h"
#include "mapping.h"

namespace opsmith {

constexpr Index kUsualThreads = 128, kLineBytes = 128;

// What a tile should be like.
struct TileGoal {
    Index bytes;
    Index steps;     // of one thread
    Index run;       // the fewest elements that lie together in memory
    bool whole_rows; // whether the reduced dimensions come first
    bool may_overlap = true;
};

class Tiling {
  protected:
    const Job& job;
    const Facts& facts;
    const Layout& layout;
    const bool is_staged;

  private:
    const int batch;

    Index needed_overlap; // if the first dimension were cut
    Index overlap;        // the same, or 0 where the goal forbids it
    int tile_end = 0;     // in shared memory
    Index sizes[kTileDims];
    int step = -1;                     // of the layout's dimensions; -1 if none is reduced
    Index extents[kMaxDims];           // of a tile, in the layout's order
    const Layout::Dim* dims[kMaxDims]; // in the mapping's order

    bool is_chunked(int i, int dim) const;
    bool moves_chunks(int dim) const;
    bool shuffles_sums(int dim) const;
    double batches_of(Index steps) const;
    double cost_of_steps(int dim) const;
    bool may_repeat(int dim) const;
    Index granule(int dim) const;
    void grow(int dim, Index most, Index bytes);
    void order_dims();
    Index fewest_lanes(Index likely) const;
    void place_threads(Index steps);
    Index rows_sharing_sides(const TileGoal& goal) const;
    void choose_extents(const TileGoal& goal);
    void count_tiles();
    Seating seat_threads(unsigned row_dims, Index seat_bytes, Index& end) const;

    // In sectors.cpp.
    int skewed_result() const;
    Index overlap_for_sectors() const;

  public:
    Arguments<StagedMapping> arguments;
    StagedMapping& mapping;
    Index pieces;
    Index tile_bytes; // of its full-size inputs
    double swelling;  // the bytes of all buffers for each of those
    Grid grid;        // without its blocks and cluster

    Tiling(const Job& job, bool is_staged);

    const Layout::Dim& dim(int place) const { return *dims[place]; }

    Index step_count() const { return step < 0 ? 1 : layout.dims[step].size; }
    bool wants_overlap() const { return needed_overlap > 0; }
    bool steps_along_runs() const { return step == 0; }

    void cut(const TileGoal& goal);

    // Of a tile's leading operand, without the overlap.
    Index run_bytes() const;
    // Whether tiles store parts of sectors unless they overlap.
    bool splits_sectors() const;

    // Each must be one thread's steps, or those of several in one block.
    bool splits_rows_of_family() const;

    // Gives each row's `partials` to many threads of one block, in place of its elements. The tiles' order
    // stays.
    void cut_for_combining(Index partials);

    // Gives the pieces to so many blocks, and lays out the shared memory.
    void share(Index shares, bool clustered);
};

} // namespace opsmith
