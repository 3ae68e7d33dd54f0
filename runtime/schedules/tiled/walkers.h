// Walkers reach a thread's steps, a batch or one at a time, in a tensor or in the tile. A walker's `gap` lies
// between the steps of a batch, and a chunked one's batch is aligned and has none.
#pragma once

#include "device/access.h"

namespace opsmith {

// Distances within a tile fit 32 bits.
template <class Format, bool kBlends> struct TensorWalker {
    OperandPointer operand;
    Index first;
    int stride, gap;
    bool is_chunked;

    OPSMITH_DEVICE Index offset(int k) const { return multiply_add(k, gap, first); }
    OPSMITH_DEVICE void advance(int steps) { first = multiply_add(steps, stride, first); }
    template <class Stored> OPSMITH_DEVICE Stored& element(int k) const {
        return at<Stored>(*operand, offset(k));
    }

    // Writes a result of the call's type.
    template <int kCount> OPSMITH_DEVICE void write(float* values) const {
        char* const address = address_of<Format>(*operand, first);
        if constexpr (kCount > 1) {
            if (is_chunked) return store_values<Format, kBlends>(*operand, address, values);
        }
        if (kBlends && is_seldom(operand->alpha != 1 || operand->beta != 0))
            OPSMITH_EACH(k, kCount) values[k] = blended<kBlends>(*operand, offset(k), values[k]);
        OPSMITH_EACH(k, kCount)
            reinterpret_cast<typename Format::Bits*>(address)[k * gap] = narrow_one<Format>(values[k]);
    }

    template <int kCount, class ByteFloats, class Real>
    OPSMITH_DEVICE void write_any_type(Real* values) const {
        if constexpr (sizeof(Real) == 4 && kCount > 1) {
            if (is_chunked && operand->dtype == DType::float32) {
                OPSMITH_EACH(four, kCount / 4)
                    store_values<Float32, kBlends>(*operand, address_of<Float32>(*operand, first + 4 * four),
                                                   values + 4 * four);
                return;
            }
            if (is_chunked && operand->dtype != Format::kDType)
                return store_bytes<kCount, ByteFloats>(*operand, operand->data + first, values);
        }
        Index offsets[kCount];
        OPSMITH_EACH(k, kCount) offsets[k] = offset(k);
        store_reals<kCount, kBlends, ByteFloats>(*operand, offsets, values);
    }
};

template <class Format> struct TileWalker {
    unsigned first, stride, gap; // in bytes of shared memory

    OPSMITH_DEVICE void advance(int steps) { first += steps * stride; }
    template <class Stored> OPSMITH_DEVICE Stored& element(int k) const {
        return *reinterpret_cast<Stored*>(at_shared_address(first + k * gap));
    }

    template <class Stored, int kCount> OPSMITH_DEVICE void read_chunks(float* values) const {
        constexpr int kWidth = kChunkElements<Stored>;
        OPSMITH_EACH(c, kCount / kWidth) {
            const Chunk chunk = load_chunk(at_shared_address(first + c * kChunkBytes));
            OPSMITH_EACH(k, kWidth) values[c * kWidth + k] = element_of<Stored>(chunk, k);
        }
    }
    template <class Stored, int kCount> OPSMITH_DEVICE void read_elements(float* values) const {
        OPSMITH_EACH(k, kCount) values[k] = Stored::widen(element<typename Stored::Bits>(k));
    }

    // Reads an input that has the call's type, float32 or one of `ByteFloats`.
    template <int kCount, class ByteFloats>
    OPSMITH_DEVICE void read(const Operand& operand, bool is_chunked, float* values) const {
        const auto read_bytes = [&](auto format) OPSMITH_INLINE {
            if constexpr (kCount > 1) {
                if (is_chunked) return load_bytes<kCount>(format, at_shared_address(first), values);
            }
            read_elements<decltype(format), kCount>(values);
        };
        if (with_format(ByteFloats{}, operand.dtype, read_bytes)) return;
        if (kElementBytes<Format> == 4 || operand.dtype == Format::kDType)
            kCount > 1 && is_chunked ? read_chunks<Format, kCount>(values)
                                     : read_elements<Format, kCount>(values);
        else
            kCount > 1 && is_chunked ? read_chunks<Float32, kCount>(values)
                                     : read_elements<Float32, kCount>(values);
    }

    template <int kCount> OPSMITH_DEVICE void write(const float* values) const {
        OPSMITH_EACH(k, kCount) element<typename Format::Bits>(k) = narrow_one<Format>(values[k]);
        asm volatile(""); // lest this and a store to a tensor become one, through a generic address
    }
};

} // namespace opsmith
