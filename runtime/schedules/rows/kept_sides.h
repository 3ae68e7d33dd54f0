// Reads the weights of a thread that keeps its columns for many rows, whatever their type and layout.
#pragma once

#include "held_row.h"

namespace opsmith {

template <class M, class Format, int kElements> struct KeptSides {
    using At = Order<M>;
    using Held = HeldRow<M, Format, kElements, M::kFull>;
    static constexpr int kWidth = Held::kWidth, kChunks = Held::kChunks, kEdge = Held::kEdge;
    static constexpr int kBytes = kElementBytes<Format>;

    Held& held;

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

    OPSMITH_DEVICE void load() {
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
};

} // namespace opsmith
