// The persistent schedule: a fixed grid walks the rows, and a thread keeps the same columns throughout.
//
// So it reads its weights once, whatever their type and layout, keeps its share of the sums over rows, and
// asks for its next rows before it needs them. The launcher spaces its rows so that they are all cut alike.
#pragma once

#include "held_row.h"
#include "prefetch.h"

namespace opsmith {

template <class M, class Format, bool kLongRows = false> class Persistent {
    static constexpr int kWidened = M::kSides + M::kSums, kBytes = kElementBytes<Format>;
    static constexpr int kElements =
        kLongRows ? long_row_elements(M::kFull, kWidened, M::kRowReals + M::kRowResults, kBytes)
                  : persistent_elements(M::kFull, kWidened, kBytes);
    using At = Order<M>;
    using Held = HeldRow<M, Format, kElements, M::kFull>;
    static constexpr int kWidth = Held::kWidth, kChunks = Held::kChunks, kEdge = Held::kEdge;

    Held held;

    OPSMITH_DEVICE explicit Persistent(const RowArguments<M>& arguments) : held(arguments, true, true) {}
    OPSMITH_DEVICE const RowMapping& mapping() const { return held.mapping(); }
    OPSMITH_DEVICE const Operand& side(int i) const { return held.operand(At::kSides + i); }

    template <class Stored, bool kInChunks> OPSMITH_DEVICE void load_side(int i, Index start) {
        const int stride = int(side(i).strides[kColumns]);
        OPSMITH_EACH(k, kChunks) {
            const int column = held.first_column + (k < held.chunk_count ? k * held.chunk_stride : 0);
            const Index first = multiply_add(column, stride, start);
            constexpr int kOwnWidth = kChunkElements<Stored>;
            Chunk chunks[kWidth / kOwnWidth] = {};
            OPSMITH_EACH(c, kInChunks ? kWidth / kOwnWidth : 0)
                chunks[c] = load_chunk(address_of<Stored>(side(i), first + c * kOwnWidth));
            OPSMITH_EACH(j, kWidth) {
                held.sides[i][k * kWidth + j] =
                    kInChunks ? element_of<Stored>(chunks[j / kOwnWidth], j % kOwnWidth)
                              : Stored::widen(at<typename Stored::Bits>(side(i), first + j * stride));
            }
        }
    }

    OPSMITH_DEVICE void load_sides() {
        OPSMITH_EACH(i, M::kSides) {
            const Index start = offset_of_row(side(i), held.row);
            const bool is_wider = kElementBytes<Format> < 4 && side(i).dtype != Format::kDType;
            const Index address =
                reinterpret_cast<Index>(side(i).data) + (start + held.first_column) * (is_wider ? 4 : kBytes);
            const bool is_chunked = address % kChunkBytes == 0 && side(i).strides[kColumns] == 1;
            if (!side(i).data || held.chunk_count == 0)
                OPSMITH_EACH(e, kElements) held.sides[i][e] = side(i).fill;
            else if (is_wider)
                is_chunked ? load_side<Float32, true>(i, start) : load_side<Float32, false>(i, start);
            else
                is_chunked ? load_side<Format, true>(i, start) : load_side<Format, false>(i, start);
            if (held.edge_column >= 0)
                held.sides[i][kEdge] =
                    widen_element<Format>(side(i), fetch_column<Format>(side(i), start, held.edge_column));
        }
    }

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
        if (held.exists(held.row)) load_sides();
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
        if (held.exists(held.row)) load_sides();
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
