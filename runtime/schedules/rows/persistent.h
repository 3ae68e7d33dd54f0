// The persistent schedule: a fixed grid walks the rows, and a thread keeps the same columns throughout.
//
// So it reads its weights once, whatever their type and layout, keeps its share of the sums over rows, and
// asks for its next rows before it needs them. The launcher spaces its rows so that they are all cut alike.
#pragma once

#include "kept_sides.h"
#include "prefetch.h"

namespace opsmith {

template <class M, class Format, bool kLongRows = false> class Persistent {
    static constexpr int kWidened = M::kSides + M::kSums, kBytes = kElementBytes<Format>;
    static constexpr int kElements =
        kLongRows ? long_row_elements(M::kFull, kWidened, M::kRowReals + M::kRowResults, kBytes)
                  : persistent_elements(M::kFull, kWidened, kBytes);
    using Held = HeldRow<M, Format, kElements, M::kFull>;
    static constexpr int kChunks = Held::kChunks;

    Held held;

    OPSMITH_DEVICE explicit Persistent(const RowArguments<M>& arguments)
        : held(arguments, blockIdx.x, true, true) {}
    OPSMITH_DEVICE const RowMapping& mapping() const { return held.mapping(); }

    OPSMITH_DEVICE bool is_askew(int i) const { return kOnNvidia && is_seldom(mapping().askew >> i & 1); }

    OPSMITH_DEVICE void take(const Prefetch<M::kFull * kChunks>& prefetch, Row row) {
        prefetch.take_row(held.chunks);
        OPSMITH_EACH(i, M::kFull) {
            if (!is_askew(i)) continue;
            OPSMITH_EACH(k, kChunks)
                prefetch.realign(i * kChunks + k, held.first_chunk(i, row), held.chunks[i * kChunks + k]);
        }
    }

    OPSMITH_DEVICE void request(Prefetch<M::kFull * kChunks>& prefetch, Row row) const {
        if (held.exists(row)) {
            OPSMITH_EACH(i, M::kFull) {
                const char* const start = held.first_chunk(i, row);
                if (is_askew(i)) {
                    OPSMITH_EACH(k, kChunks) {
                        if (k < held.chunk_count)
                            prefetch.request_askew(i * kChunks + k, start + held.bytes_to(k));
                    }
                    continue;
                }
                OPSMITH_EACH(k, kChunks) {
                    if (k < held.chunk_count) prefetch.request(i * kChunks + k, start + held.bytes_to(k));
                }
            }
        }
        prefetch.end_row();
    }

    // AMD's cards count loads and stores together, so to wait for the next row after this one's stores would
    // be to wait for those too, with no load under way.
    template <class Queue> static OPSMITH_DEVICE void await(Queue& prefetch, typename Held::Extras& next) {
        if constexpr (!kOnNvidia) prefetch.await(), next.await();
    }

    OPSMITH_DEVICE void walk() {
        Prefetch<M::kFull * kChunks> prefetch(shared_memory() + mapping().prefetch_start,
                                              mapping().prefetch_rows);
        const int stride = int(mapping().groups.size), lead = prefetch.depth() * stride;
        OPSMITH_ROLLED for (int ahead = 0; ahead < lead; ahead += stride)
            request(prefetch, held.row.after(ahead));
        typename Held::Extras next = {};
        held.fetch(next, held.row);
        if (held.exists(held.row)) KeptSides<M, Format, kElements>{held}.load();
        Exchange exchange(mapping().lanes, int(mapping().tiles.size), typename M::Stages{});

        await(prefetch, next);

        // Threads without a row go round too, since the others shuffle with them.
        OPSMITH_ROLLED for (int passed = 0; passed < mapping().rows; passed += stride) {
            const Row row = held.row.after(passed);
            held.refresh();
            take(prefetch, row);
            held.extras = next;
            request(prefetch, row.after(lead));
            held.fetch(next, row.after(stride));
            held.reduce_row(exchange, typename M::Stages{});
            await(prefetch, next);
            held.write_row(row);
        }
        held.refresh();
        held.write_sums();
        exchange.close();
    }

    // The registers of a queue hold more of the row instead.
    OPSMITH_DEVICE void walk_without_queue() {
        if (held.exists(held.row)) KeptSides<M, Format, kElements>{held}.load();
        held.forget();
        Exchange exchange(mapping().lanes, 1, typename M::Stages{});
        OPSMITH_ROLLED for (int passed = 0; passed < mapping().rows; passed += int(mapping().groups.size)) {
            const Row row = held.row.after(passed);
            held.refresh();
            Prefetch<M::kFull * kChunks> this_row(nullptr, 1);
            request(this_row, row);
            this_row.take_row(held.chunks);
            held.fetch(held.extras, row);
            held.reduce_row(exchange, typename M::Stages{});
            held.extras.await(), held.forget();
            held.write_row(row);
        }
        held.refresh();
        held.write_sums();
    }

  public:
    static OPSMITH_DEVICE void run(const RowArguments<M>& arguments) {
        if constexpr (kLongRows)
            Persistent(arguments).walk_without_queue();
        else
            Persistent(arguments).walk();
    }
};

} // namespace opsmith

#define OPSMITH_PERSISTENT_KERNEL(name, Math, Format)                                                        \
    OPSMITH_KERNEL(name, kRowThreads, Math, RowMapping, Persistent<Math, Format>::run)
