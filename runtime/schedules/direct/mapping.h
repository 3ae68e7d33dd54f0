// How the schedules that go straight from memory to registers share a call among their threads.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kDirectThreads = 128, kLongestBatch = 8;
constexpr int kLongestWindow = 128; // its terms are added without compensation

// For direct and window, whose threads never meet. The *spread* dimensions are those of the results, and
// their places are counted in the order of memory. A thread takes a batch of neighbouring places. For each,
// it loops over the other dimensions: its window.
struct DirectMapping {
    Index places; // live, so that one kernel serves any length of the outermost dimension
    // The spread ones, and then the window's. The first counts batches unless they wrap; the outermost is
    // left out.
    Extent dims[kMaxDims];
    int batch, spread, window_rank, window;
    unsigned chunked; // bit i: a batch of operand i is aligned and has no gaps
    unsigned dense;   // bit i: operand i's offset is the place
    bool wraps;       // whether a batch may run past the end of the first dimension
    bool is_in_one_row;
    bool shifted; // whether a table is read in chunks along a shifted index
    bool padding[5];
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
    int batch, lanes, turns;
    int element_bytes;
    unsigned chunked; // bit i: a batch of operand i is aligned and has no gaps
    bool shifted;     // whether a table is read in chunks along a shifted index
    bool padding[3];
};

} // namespace opsmith
