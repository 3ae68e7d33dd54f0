// The direct schedule: the grid covers every row, and a thread holds its share of just one.
//
// With no queue and no weights to keep it needs few registers, and its blocks start in the order of their
// addresses, which memory serves fastest. The weights must lie in chunks as the rows do.
#pragma once

#include "held_row.h"

namespace opsmith {

template <class M, class Format, int kElements> OPSMITH_DEVICE void run_direct(const ArgumentsOf<M>& arguments) {
    constexpr int kInputs = Order<M>::kIndices;
    using Held = HeldRow<M, Format, kElements, kInputs>;
    Held held(arguments);
    // Threads past the last row hold nothing, but still meet the others.
    if (held.group >= held.rows()) held.chunk_count = 0;
    if (held.chunk_count > 0) {
        OPSMITH_EACH(i, Held::kEarly) {
            const char* const start = held.first_chunk(i, held.group);
            // A chunk past the row's end reads the first again, which is cheaper than a branch.
            OPSMITH_EACH(k, Held::kChunks) {
                held.chunks[i * Held::kChunks + k] = load_chunk(start + (k < held.chunk_count ? held.bytes_to(k) : 0));
            }
        }
    }
    held.fetch(held.extras, held.group);
    Exchange exchange = held.open_exchange();
    held.reduce_row(exchange, typename M::Rounds{});
    held.write_row(held.group);
    held.write_sums();
    exchange.close();
}

} // namespace opsmith

#define OPSMITH_DIRECT_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, X_BOUNDS, Math, run_direct<Math, Format, kResidentElementsOf<Math, kElementBytes<Format>>>)
// A call with few rows waits mostly for its instructions to arrive, so this form is as short as can be.
#define OPSMITH_THIN_KERNEL(name, Math, Format)                                                              \
    OPSMITH_KERNEL(name, kResidentThreads, Math, run_direct<Math, Format, kThinElements>)
