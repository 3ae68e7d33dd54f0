// How the sort kernels share their rows among threads.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kSortThreads = 256, kSortBatch = 8, kSortTile = kSortThreads * kSortBatch;

// The first launch sorts pieces of 2^width_bits columns: a block has several short rows, or one piece of a
// long one. Each later launch merges sorted runs in pairs, and a block writes one piece of the outcome.
struct SortMapping {
    Extent pieces; // of a row
    Index rows, columns, first_block;
    Index run; // the columns of those that this launch merges
    int width_bits;
    bool integer_keys;
};

enum SortOperand { kKeysRead, kOrderRead, kKeysWritten, kOrderWritten, kSortOperands };

using SortArguments = Arguments<SortMapping, kSortOperands>;

// Shared memory leaves a gap after each batch, so that neighbouring threads use different banks.
OPSMITH_BOTH constexpr int sort_seat(int place) { return place + int(unsigned(place) / kSortBatch); }

} // namespace opsmith
