// What the launchers of the schedules for dense rows share.
#pragma once

#include "host/launch/fold.h"
#include "mapping.h"

namespace opsmith {

// Shorter rows can only go through a shared tile.
constexpr Index kShortestHeldRow = 16;
// Rows of any pitch stand alike towards the 16-byte boundaries again after this many.
constexpr Index kLongestPeriod = 8;
constexpr int kLargeCluster = 8;

// What keeps a row on chip: the registers of a cluster, which may be of one block; those of a block of
// long_rows; or a team of cooperative blocks.
enum class Holder { cluster, large_block, team };

struct RowCall {
    const Job& job;
    const Facts& facts;
    const Layout& layout;
    const Device& device;
    const LaunchChoice& choice;
    const int bytes, width; // of an element, and the elements of a chunk
    const Index columns;
    Arguments<RowMapping> arguments;
    RowMapping& mapping;
    Scratch scratch;

    const Layout::Dim* dims[kOuterRows + 1]; // by RowDim
    bool walks_alike = false;                // whether weights and sums are constant along the walked rows
    bool has_edges = false;                  // whether any row starts or ends between 16-byte boundaries
    Index period = 1;                        // the number of walked rows after which they are cut alike
    Index most_groups;                       // for which there is room for partial sums

    bool realigns = false; // whether the schedule takes inputs that are cut otherwise than the results

    explicit RowCall(const Job& job);

    // Lays the arguments out, if the rows are dense, cut alike, and short enough for their holder.
    Refusal open(Holder holder = Holder::cluster);

    bool fits(Holder holder) const;

    bool has_few_rows() const { return layout.rows <= device.compute_units; }
    // The edges of a row take a thread for each element.
    bool has_short_rows() const { return columns < (has_edges ? 128 : kShortestHeldRow); }
    bool rows_adjoin() const;
    bool sides_lie_in_chunks() const;

    // A grid of many waves, whose blocks end early, keeps the addresses in order, and memory serves that
    // faster. But each block has its weights to read and its sums to leave.
    Index grid_waves(Index usual) const { return choice.grid_waves > 0 ? choice.grid_waves : usual; }

    // Shares each row among threads that hold up to `elements`. The grid lacks its number of blocks.
    Grid share_rows(int elements, int fewest_lanes, bool fewest_blocks = false);
    Grid share_among(Index tiles, Index lanes, Index slots);

    // A grid in which each thread takes one row, of at most `most_tiles` blocks.
    Refusal cover_rows(KernelAddress address, int elements, int most_tiles, Grid& grid);

    // Launches, with a row of partial sums for each of `groups` along the walked rows, and folds those.
    void run(KernelAddress address, const Grid& grid, Index groups);
};

// Of a row, in one thread of persistent.
inline int held_elements(const Facts& facts, DType dtype) {
    return persistent_elements(facts.full_count(), facts.side_count() + facts.sum_count(),
                               element_bytes(dtype));
}

// Such clusters fill a device well whatever the rows' length. Where there are none, a block stands for one.
bool fits_small_clusters(const Facts& facts, DType dtype, Index columns, const Device& device);

// Whether the cooperative schedule would take the job.
bool suits_cooperative(const Job& job);

size_t row_scratch_bytes(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device);

} // namespace opsmith
