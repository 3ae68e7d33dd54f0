// The resident schedule: a fixed grid walks the rows, and a thread keeps the same columns throughout.
//
// So it reads its weights once, whatever their type and layout, keeps its share of the sums over rows, and
// asks for its next rows before it needs them. The launcher spaces its rows so that they are all cut alike.
#pragma once

#include "held_row.h"
#include "prefetch.h"

namespace opsmith {

template <class M, class Format> class Resident {
    static constexpr int kElements = kResidentElementsOf<M, kElementBytes<Format>>;
    using At = Order<M>;
    using Held = HeldRow<M, Format, kElements, M::kFull>;
    static constexpr int kWidth = Held::kWidth, kChunks = Held::kChunks, kEdge = Held::kEdge;

    Held held;

    OPSMITH_DEVICE explicit Resident(const ArgumentsOf<M>& arguments) : held(arguments, true) {}
    OPSMITH_DEVICE const Geometry& geometry() const { return held.geometry(); }
    OPSMITH_DEVICE const Operand& side(int i) const { return held.operand(At::kSides + i); }

    // Reads kCount neighbouring columns of every side into `sides`, from `place` on.
    template <int kCount> OPSMITH_DEVICE void load_sides(unsigned column, int place) {
        const Extent& inner = geometry().dims[kInnerColumn];
        unsigned bits[M::kSides][kCount];
        OPSMITH_EACH(j, kCount) {
            const unsigned outer = multiply_high(column + j, inner.reciprocal),
                           within = column + j - outer * unsigned(inner.size);
            OPSMITH_EACH(i, M::kSides) {
                const int offset =
                    int(within) * int(side(i).strides[0]) + int(outer) * int(side(i).strides[1]);
                bits[i][j] = fetch_element<Format>(side(i), offset);
            }
        }
        OPSMITH_EACH(i, M::kSides)
            OPSMITH_EACH(j, kCount) held.sides[i][place + j] = widen_element<Format>(side(i), bits[i][j]);
    }

    OPSMITH_DEVICE bool sides_are_dense() const {
        bool all = geometry().column_dims == 1;
        OPSMITH_EACH(i, M::kSides) all &= (side(i).data != nullptr) & (side(i).strides[0] == 1);
        return all;
    }

    template <class Stored, bool kInChunks> OPSMITH_DEVICE void load_dense_side(int i) {
        OPSMITH_EACH(k, kChunks) {
            const int column = held.first_column + (k < held.chunk_count ? k * held.chunk_stride : 0);
            const char* const start = address_of<Stored>(side(i), column);
            const Chunk chunk = kInChunks ? load_chunk(start) : Chunk{};
            OPSMITH_EACH(j, kWidth) {
                held.sides[i][k * kWidth + j] =
                    kInChunks ? element_of<Stored>(chunk, j)
                              : Stored::widen(reinterpret_cast<const typename Stored::Bits*>(start)[j]);
            }
        }
    }

    OPSMITH_DEVICE void load_all_sides() {
        const bool dense = sides_are_dense();
        if (dense && held.chunk_count > 0) {
            OPSMITH_EACH(i, M::kSides) {
                const Index start = reinterpret_cast<Index>(address_of<Format>(side(i), held.first_column));
                if (kElementBytes<Format> < 4 && side(i).dtype != Format::kDType)
                    load_dense_side<Float32, false>(i);
                else if (start % kChunkBytes != 0)
                    load_dense_side<Format, false>(i);
                else
                    load_dense_side<Format, true>(i);
            }
        }
        // Otherwise the last chunk first, and the others pushed in before it, which keeps the code short.
        OPSMITH_ROLLED for (int k = dense ? -1 : held.chunk_count - 1; k >= 0; --k) {
            OPSMITH_EACH(i, M::kSides)
                OPSMITH_EACH(e, kElements - kWidth) {
                    held.sides[i][kElements - 1 - e] = held.sides[i][kElements - 1 - e - kWidth];
                }
            load_sides<kWidth>(held.first_column + k * held.chunk_stride, 0);
        }
        if (held.edge_column >= 0) load_sides<1>(held.edge_column, kEdge);
    }

    OPSMITH_DEVICE void request(Prefetch<M::kFull * kChunks>& prefetch, int row) const {
        if (row < held.rows()) {
            OPSMITH_EACH(i, M::kFull) {
                const char* const start = held.first_chunk(i, row);
                OPSMITH_EACH(k, kChunks) {
                    if (k < held.chunk_count) prefetch.request(i * kChunks + k, start + held.bytes_to(k));
                }
            }
        }
        prefetch.end_row();
    }

    OPSMITH_DEVICE void walk() {
        Prefetch<M::kFull * kChunks> prefetch(shared_memory() + geometry().prefetch_start,
                                              geometry().prefetch_rows);
        const int stride = geometry().groups, lead = prefetch.depth() * stride;
        OPSMITH_ROLLED for (int ahead = 0; ahead < lead; ahead += stride)
            request(prefetch, held.group + ahead);
        typename Held::Extras next = {};
        held.fetch(next, held.group);
        if constexpr (M::kSides > 0) load_all_sides();
        Exchange exchange(geometry().lanes, M::Rounds::kCount > 0 ? geometry().tiles : 1,
                          typename M::Rounds{});

        // The whole block goes round while its first row exists, since all of its threads must shuffle.
        const int first_group = held.set() * geometry().slots;
        OPSMITH_ROLLED for (int passed = 0; first_group + passed < held.rows(); passed += stride) {
            const int row = held.group + passed;
            held.refresh();
            prefetch.take_row(held.chunks);
            held.extras = next;
            request(prefetch, row + lead);
            held.fetch(next, row + stride);
            held.reduce_row(exchange, typename M::Rounds{});
            held.write_row(row);
        }
        held.refresh();
        held.write_sums();
        exchange.close();
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M>& arguments) { Resident(arguments).walk(); }
};

} // namespace opsmith

#define OPSMITH_RESIDENT_KERNEL(name, Math, Format)                                                          \
    OPSMITH_KERNEL(name, kResidentThreads, Math, Resident<Math, Format>::run)
