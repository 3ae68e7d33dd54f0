// How the direct and window schedules share a call among their threads, which never meet.
//
// The *spread* dimensions are those of the results, and their places are counted in the order of memory. A
// thread takes a batch of neighbouring places. For each, it loops over the other dimensions: its window.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kDirectThreads = 128, kLongestBatch = 8;
constexpr int kLongestWindow = 128; // its terms are added without compensation

struct DirectMapping {
    Index places;          // live, so that one kernel serves any length of the outermost dimension
    Extent dims[kMaxDims]; // the spread ones, but for the outermost, which is left out; then the window's
    int batch, spread, window_rank, window;
    unsigned chunked; // bit i: a batch of operand i is aligned and has no gaps
    unsigned dense;   // bit i: operand i's offset is the place
    bool wraps;       // whether a batch may run past the end of the first dimension
    bool is_in_one_row;
    bool padding[6];
};

} // namespace opsmith
