// How the schedules for dense rows share a call among their threads.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kRowThreads = 512; // the most in a block that holds rows in registers
constexpr int kLongRowThreads = 1024;
constexpr int kTileThreads = 256;  // in a block of shared_tile
constexpr int kBanks = 32;         // of shared memory, each four bytes wide
constexpr int kMailboxPlaces = 16; // the most waves in a block, and blocks in a cluster
constexpr int kFewRowsElements = 8;
constexpr int kMaxPrefetchRows = 4;
constexpr int kCouriers = 2;      // the waves of a cooperative block that hold nothing
constexpr int kRowsAhead = 2;     // that such a block has asked for
constexpr int kLargestTeam = 160; // of cooperative blocks
constexpr int kMailTurns = 16;    // after which their mailboxes are used again

// The order of an operand's strides. A thread walks along one dimension of the rows and stays at one index of
// the two others, so that weights and sums may vary along those: by head, say, or by batch item.
enum RowDim { kColumns, kWalkedRows, kInnerRows, kOuterRows };

// Each of the first `blocks` blocks asks for the `share` of bytes that lies `distance` shares after its own.
struct ReadAhead {
    unsigned blocks;
    int distance, share;
};

struct RowMapping {
    Extent columns, inner_rows;
    int rows, outer_rows; // `rows` counts the walked ones
    bool has_fixed_rows;  // whether there is more than one inner or outer row

    int lanes;         // the threads of one block that share a row
    int slots;         // the rows that a block has in hand at once
    int adjacent_bits; // log2 of `lanes`, rounded up
    Extent tiles;      // the blocks that share a row
    Extent groups;     // the walked rows that the grid has in hand at once

    // Rows are cut at the 16-byte boundaries of operand `lead`. Bit i: input i has others (persistent only).
    int lead;
    unsigned askew;

    int prefetch_rows, prefetch_start; // the queue's depth, and its first byte in shared memory
    int first_summing_block;           // few_rows: 0 if the sums are left to a fold
    int runs, spacing; // shared_tile writes `runs` rows at once, and reduces together rows `spacing` apart
    ReadAhead read_ahead;

    // cooperative: each sweep is `lag` turns behind the one before it. The grid takes the place of
    // `virtual_blocks`, in stints of so many `turns`.
    int lag, virtual_blocks, turns;
    char* mail; // in global memory
};

// The elements of a row that a persistent thread holds: as many as leave it under 128 registers, since the
// cost of a reduction is spread over them. Weights and sums are `widened`, and take a register for each.
OPSMITH_BOTH constexpr int persistent_elements(int full, int widened, int bytes) {
    const int column_bytes = full * bytes + 4 * widened;
    return column_bytes <= 10 && full * bytes <= 4 ? 32 : column_bytes <= 22 ? 16 : 8;
}

// The same for long_rows, which has no queue: as many whole chunks as fill 64 of those 128 registers, or
// 56 where many values are read or written once a row.
OPSMITH_BOTH constexpr int long_row_elements(int full, int widened, int row_values, int bytes) {
    const int registers = row_values > 4 ? 56 : 64;
    const int width = kChunkBytes / bytes, chunks = registers * 4 / (full * bytes + 4 * widened) / width;
    return (chunks > 0 ? chunks : 1) * width;
}

// The same for cooperative, whose rows wait in shared memory: as many whole chunks as fill 96 registers, and
// at most 96 bytes there for each row.
OPSMITH_BOTH constexpr int cooperative_elements(int full, int widened, int bytes) {
    int elements = 32;
    while (elements * bytes > kChunkBytes &&
           (elements * (full * bytes + 4 * widened) > 96 * 4 || elements * full * bytes > 96))
        elements -= kChunkBytes / bytes;
    return elements;
}

// The same for row_registers, whose weights stay packed: as many as fill 48 of a thread's 64 registers.
OPSMITH_BOTH constexpr int register_elements(int inputs, int bytes) {
    return inputs * bytes <= 6 ? 32 : inputs * bytes <= 12 ? 16 : 8;
}

// The chunks of each input that a thread copies into a shared tile, which so takes about 32 KB.
OPSMITH_BOTH constexpr int tile_chunks(int full) { return full < 8 ? 8 / full : 1; }

} // namespace opsmith
