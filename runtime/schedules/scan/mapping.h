// How the scan schedule shares a call among its threads.
//
// A block has `lanes` rows and `members` threads for each. It walks along them tile by tile, and in a tile
// each member takes a batch of neighbouring positions. Where rows are few and long, `shares` blocks take a
// stretch of them each: one launch leaves what each stretch does to the state, and a second one scans.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kScanThreads = 256;
// A kernel's batch divides this. Where lanes have rows, a specialised kernel's may be twice as long.
constexpr int kLongestScanBatch = 8;

// What some neighbouring positions do to the state: h becomes factor * 2^exponent * h + addend.
template <class Real> struct Stretch {
    Real factor, addend;
    int exponent;
};

struct ScanMapping {
    Extent dims[kMaxDims]; // those of the columns, the one that counts fastest first, then those of the rows
    Extent shares;
    Index rows, columns, share_columns, first_block;
    char* summaries; // a Stretch for each scan, share and row, in that order
    int column_rank, rank;
    int lane_bits, member_bits;
    int longest_batch;
    bool lanes_first; // whether neighbouring threads have neighbouring rows
    bool summarises;  // whether this launch leaves the summaries, and no results
    bool padding[2];
};

} // namespace opsmith
