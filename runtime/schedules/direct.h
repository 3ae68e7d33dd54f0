// The direct schedule: the grid covers every row, and a thread holds its share of just one.
//
// With no queue and no weights to keep it needs few registers, and its blocks start in the order of their
// addresses, which memory serves fastest. Weights, and rows that have any, must lie in whole chunks.
#pragma once

#include "held_row.h"
#include "read_ahead.h"

namespace opsmith {

// The thin form (thin.h) has no edges, no cluster and few elements.
template <class M, class Format, bool kThin> OPSMITH_DEVICE void run_direct(const ArgumentsOf<M>& arguments) {
    constexpr int kInputs = Order<M>::kIndices;
    constexpr int kElements = kThin ? kThinElements : kDirectElementsOf<M, kElementBytes<Format>>;
    using Held = HeldRow<M, Format, kElements, kInputs>;
    Held held(arguments, /* has_edges */ !kThin && M::kSides == 0);
    // Threads past the last row hold nothing, but still meet the others.
    if (held.group >= held.rows()) held.chunk_count = 0;
    if (held.chunk_count > 0) {
        OPSMITH_EACH(i, kInputs) {
            const char* const start = held.first_chunk(i, held.group);
            // A chunk past the row's end reads the first again, which is cheaper than a branch.
            OPSMITH_EACH(k, Held::kChunks) {
                held.chunks[i * Held::kChunks + k] =
                    load_chunk(start + (k < held.chunk_count ? held.bytes_to(k) : 0));
            }
        }
    }
    held.fetch(held.extras, held.group);
    if (!kThin) read_ahead<M>(arguments);
    Exchange exchange(arguments.geometry.lanes, kThin ? 1 : arguments.geometry.tiles, typename M::Rounds{});
    held.reduce_row(exchange, typename M::Rounds{});
    held.write_row(held.group);
    if (!arguments.geometry.first_summing_block) held.write_sums();
    exchange.close();
}

// Left to itself, the compiler gives a thread that holds this much too many registers for a second block.
template <class M, class Format, int kBytes = kElementBytes<Format>>
constexpr int kDirectBlocksOf = Order<M>::kIndices * kDirectElementsOf<M, kBytes> * kBytes > 128 ? 2 : 0;

} // namespace opsmith

#define OPSMITH_DIRECT_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, OPSMITH_BLOCKS_OF(kResidentThreads, kDirectBlocksOf<Math, Format>), Math,           \
                   run_direct<Math, Format, false>)
