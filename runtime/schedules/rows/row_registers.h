// The row_registers schedule: the grid covers every row, and a thread holds its share of just one.
//
// With no queue and no weights to keep it needs few registers, and its blocks start in the order of their
// addresses, which memory serves fastest. Weights, and rows that have any, must lie in whole chunks.
#pragma once

#include "held_row.h"
#include "read_ahead.h"

namespace opsmith {

// The short form (few_rows.h) has no edges, no cluster and few elements.
template <class M, class Format, bool kFewRows>
OPSMITH_DEVICE void run_row_registers(const RowArguments<M>& arguments) {
    constexpr int kInputs = Order<M>::kIndices;
    constexpr int kElements = kFewRows ? kFewRowsElements : register_elements(kInputs, kElementBytes<Format>);
    using Held = HeldRow<M, Format, kElements, kInputs>;
    Held held(arguments, blockIdx.x, /* has_edges */ !kFewRows && M::kSides == 0,
              /* has_fixed_rows */ !kFewRows);
    // Threads past the last row hold nothing, but still meet the others.
    if (!held.exists(held.row)) held.chunk_count = 0;
    if (held.chunk_count > 0) {
        OPSMITH_EACH(i, kInputs) {
            const char* const start = held.first_chunk(i, held.row);
            // A chunk past the row's end reads the first again, which is cheaper than a branch.
            OPSMITH_EACH(k, Held::kChunks) {
                held.chunks[i * Held::kChunks + k] =
                    load_chunk(start + (k < held.chunk_count ? held.bytes_to(k) : 0));
            }
        }
    }
    held.fetch(held.extras, held.row);
    if (!kFewRows) read_ahead<M>(arguments);
    Exchange exchange(arguments.mapping.lanes, kFewRows ? 1 : int(arguments.mapping.tiles.size),
                      typename M::Stages{});
    held.reduce_row(exchange, typename M::Stages{});
    held.write_row(held.row);
    if (!arguments.mapping.first_summing_block) held.write_sums();
    exchange.close();
}

// Left to itself, the compiler gives a thread that holds this much too many registers for a second block.
template <class M, class Format, int kBytes = kElementBytes<Format>>
constexpr int kRegisterBlocksOf =
    Order<M>::kIndices * register_elements(Order<M>::kIndices, kBytes) * kBytes > 128 ? 2 : 0;

} // namespace opsmith

#define OPSMITH_ROW_REGISTERS_KERNEL(name, Math, Format)                                                     \
    OPSMITH_KERNEL(name, OPSMITH_BLOCKS_OF(kRowThreads, kRegisterBlocksOf<Math, Format>), Math, RowMapping,  \
                   run_row_registers<Math, Format, false>)
