// How the schedules that go straight from memory to registers share a call among their threads.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kDirectThreads = 128, kLongestBatch = 8, kShortestChunkedBatch = 4;
constexpr int kLongestWindow = 128; // its terms are added without compensation

// How the batches of the operands lie. Each mask has a bit for each operand.
struct BatchMapping {
    int length;
    unsigned chunked; // it is aligned and has no gaps
    unsigned paired;  // so is the batch of twice its length in which this operand and the next alternate
    unsigned twos;    // it is aligned two by two
    unsigned indices; // it counts along a loop, and so has 31 bits
    int shifted;      // whether a table is read in chunks along a shifted index
};

// For direct and window, whose threads never meet. The *spread* dimensions are those of the results, and
// their places are counted in the order of memory. A thread takes a batch of neighbouring places. For each,
// it loops over the other dimensions: its window.
struct DirectMapping {
    Index places; // live, so that one kernel serves any length of the outermost dimension
    // The spread ones, and then the window's. The first counts runs; the outermost is
    // left out.
    Extent dims[kMaxDims];
    BatchMapping batch;
    int spread, window_rank, window;
    unsigned dense; // bit i: operand i's offset is the place
    int run;        // the neighbours of a batch that never wrap round the end of the first dimension
    bool is_in_one_row;
    bool padding[3];
};

constexpr int kMostPlaces = 32, kLongestRanking = 1024; // plan/teams.py has these too
constexpr int kUnrolledTurns = 4;
constexpr int kTeamWaves = kDirectThreads / 32; // the most in a block
constexpr int kTeamBlocks = 4;                  // that share a unit

// For teams and ranks. A team of `lanes` threads has a row. They take neighbouring batches of its columns, in
// `turns`. Where there are sums over rows, a team goes on to further rows.
struct TeamMapping {
    Index rows;            // live
    Extent dims[kMaxDims]; // the columns', the first in batches; then the rows'; and after `rank` the places'
    int column_rank, rank;
    int columns, places;
    BatchMapping batch;
    int lanes, turns;
    int element_bytes;
    int padding;
};

} // namespace opsmith
