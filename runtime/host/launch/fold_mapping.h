// How the fold kernel shares its sums among threads.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kFoldThreads = 1024, kFoldBatch = 8, kFoldArrays = 4;
// So few addends are added one after another, as the few_rows schedule adds them.
constexpr int kFewAddends = 32;

// The operands are kFoldArrays sources and as many targets. A block has `lanes` sums of one array, with
// `members` threads for each. Where `shares` blocks share a sum, each leaves a partial one.
struct FoldMapping {
    Extent dims[kMaxDims]; // those that the targets keep, then those that are added up
    Extent arrays, shares;
    Index sums, addends, first_block;
    int kept_rank, rank;
    int lane_bits, member_bits;
    bool lanes_first; // whether neighbouring threads have neighbouring sums
};

using FoldArguments = Arguments<FoldMapping, 2 * kFoldArrays>;

} // namespace opsmith
