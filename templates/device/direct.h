// The direct schedule: the grid covers every row, and a thread holds its share of just one.
//
// With no queue and no weights to keep, it needs few registers, and blocks start in the order of their
// addresses, which is what memory likes best. Its weights must lie in chunks as its rows do.
#pragma once

#include "held_row.h"

namespace opsmith {

template <class M, class Format> class Direct {
    using At = Order<M>;
    using Held = HeldRow<M, Format, kDirectElementsOf<M, kElementBytes<Format>>, At::kIndices>;

    // A chunk past the row's end reads the first again, which is cheaper than a branch round the load.
    template <int kFirst> static OPSMITH_DEVICE void load(Held& held) {
        OPSMITH_EACH(j, At::kIndices - kFirst) {
            const char* const start = held.first_chunk(kFirst + j, held.group);
            OPSMITH_EACH(k, Held::kChunks) {
                held.chunks[(kFirst + j) * Held::kChunks + k] =
                    load_chunk(start + (k < held.chunk_count ? held.bytes_to(k) : 0));
            }
        }
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M>& arguments) {
        Held held(arguments);
        // Threads past the last row hold nothing, but still meet the others.
        if (held.group >= held.rows()) held.chunk_count = 0;
        if (held.chunk_count > 0) load<0>(held);
        held.fetch(held.extras, held.group);
        Exchange exchange = held.open_exchange();
        held.reduce_row(exchange, typename M::Rounds{});
#ifdef X_LATE
        OPSMITH_EACH(c, M::kSides * Held::kChunks) held.chunks[M::kFull * Held::kChunks + c] = {};
        if (held.chunk_count > 0) load<At::kSides>(held);
#endif
        held.write_row(held.group);
        exchange.close();
    }
};

} // namespace opsmith

#define OPSMITH_DIRECT_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, kResidentThreads, Math, Direct<Math, Format>::run)
