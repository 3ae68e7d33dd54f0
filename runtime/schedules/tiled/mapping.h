// How the tiled and scalar schedules share a call among their threads, whatever its pattern and its layout.
//
// A block takes a tile: a box in three of the dimensions, of which the first is the innermost in memory. Its
// threads form a box in the same three. Each thread steps along one reduced dimension, so it stays in its
// row. Where rows are short, it then repeats that further along another dimension.
//
// The tiles of the same rows are their pieces. `shares` blocks share them, and take them in turns.
//
// A family of rows (device/arguments.h) is cut as one row is, but never through one of its own.
//
// Where rows lie side by side and a cut between them would split sectors of a result, tiles *overlap*. Both
// compute the rows near the cut, and each stores whole sectors of them.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kTileDims = 3;
constexpr int kTiledThreads = 384;
constexpr int kMostBuffers = 19; // plan/schedules.py has this limit too
constexpr int kSectorBytes = 32; // on an H100, to store part of one takes as long as to copy two
constexpr int kScalarBatch = 4;
constexpr int kSumLaneBits = 5;   // log2 of the neighbours that add up a sum which varies from step to step
constexpr int kNowhere = 1 << 29; // the place of a thread outside the box

// A launch either does all stages or, where the blocks of a row cannot meet, one.
constexpr int kAllPhases = -1;

// A block has so many `rows`, each with `members` threads. Each `group` of those reduces by shuffles, and
// leaves its total in one of the row's `seats` in shared memory, which `helpers` threads reduce.
struct Seating {
    int start; // in bytes, after the tile
    int rows, members, group, seats, helpers;
};

struct TileMapping {
    Extent tiles[kMaxDims]; // how many there are along each dimension
    Extent shares, row_blocks;
    int pieces;
    int first_block, direction; // a grid may start with the last tiles
    int phase;

    // Between launches, each row has its totals and then each share's partial results, as
    // [share][value][row].
    char* partials;
    int rows, partial_shares;

    int extents[kTileDims], last_extents[kTileDims];
    int overlap; // along the first dimension
    Divisor threads[kTileDims];
    int repeats, repeat_leaps[kTileDims];
    int stepping_threads;
    int gap; // between the steps of a thread's batch

    Seating seating, within_family;

    // Each block of a cluster owns 2^owned_bits rows (owners.h).
    int owned_bits, counters_start, mail_start;

    unsigned kept;    // bit d: dimension d is one of the rows'
    unsigned family;  // bit d: dimension d tells the rows of a family apart
    unsigned varying; // bit i: operand i varies from step to step
    unsigned chunked; // bit i: a batch of operand i is aligned and has no gaps
    int rank, step_dim;
    bool takes_neighbours; // whether a batch is of neighbours along `step_dim`; if not, threads alternate
    bool holds;            // whether a block has one tile through all stages
    bool combines;         // whether this launch adds up the partial results of its phase
    bool meets;            // whether a row has several threads in a block or cluster
    bool rows_first;       // whether neighbouring blocks have neighbouring rows, and not shares
    bool clustered;
    bool padding[2]; // a specialised kernel is found by all these bytes

    // From one tile to the next.
    OPSMITH_BOTH constexpr int pitch(int dim) const { return extents[dim] - (dim == 0 ? overlap : 0); }
};

// Where an operand's part of the tile lies in shared memory. It stands towards the 16-byte boundaries as it
// does in the tensor, so whole chunks can be copied whatever the shape. Dimension kTileDims stands for none.
struct Buffer {
    int start, strides[kTileDims + 1], step_stride, gap; // in bytes

    // `groups` of `lanes` threads take a run each along `copy_dim`, and do so for each index of `plane_dim`.
    Divisor lanes;
    short groups, turns; // a thread makes at most `turns` moves in its innermost loop
    unsigned char run_dims[kTileDims], copy_dim, plane_dim;
    unsigned char element_bytes, unit_bytes; // a unit is an element, or a pair of them
    unsigned char lead;                      // the bytes by which the second of a pair follows the first
    bool goes_across;                        // whether a thread's runs are many, and all cut alike
    bool has_edges;                          // whether any run starts or ends between 16-byte boundaries
    bool has_gaps;                           // whether its runs must be copied element by element
    bool is_one_pass;                        // whether there is a lane for each chunk of a run
};

// A load from memory waits behind the copies of other blocks, even if it hits the cache. So every input goes
// through shared memory, however small, and a block that has begun to compute does not wait again.
struct StagedMapping : TileMapping {
    Buffer buffers[kMostBuffers];
    unsigned copied;   // bit i: input i is copied, and not left out, an index, or the second of a pair
    unsigned in_place; // bit i: result i overwrites the buffer of an input, and is then written back
    unsigned seconds;  // bit i: operand i is the second of a pair, and goes with the first
    int skewed;        // a result that threads store themselves, and whose rows start within sectors; or -1
    bool reads_chunks; // whether a batch is a chunk of each full input
    bool more_padding[3];
};

static_assert(sizeof(Arguments<StagedMapping, kMostBuffers>) <= 4096);

// Shared memory starts with this, since it would fill a thread's registers.
struct TileTable {
    int extents[kTileDims + 1]; // of the part of the tile that exists, and then 1
    struct alignas(16) {
        Index offset;     // of the tile's first element, in the tensor
        unsigned address; // and in shared memory
    } origins[kMaxOperands];
    bool is_first, is_last; // along the first dimension
    bool is_needed;         // a vote on the first sweep
};

} // namespace opsmith
