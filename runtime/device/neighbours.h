// Moves 4 or 8 aligned neighbours of any type in as few accesses as can be.
#pragma once

#include "access.h"

namespace opsmith {

// nvcc would narrow each load to the word that is used, before it sees that neighbours load the same chunk.
OPSMITH_DEVICE Chunk load_whole_chunk(const char* address) {
#if defined(OPSMITH_NVIDIA)
    const auto bits = *reinterpret_cast<const unsigned __int128*>(address);
    return {{unsigned(bits), unsigned(bits >> 32), unsigned(bits >> 64), unsigned(bits >> 96)}};
#else
    return load_chunk(address);
#endif
}

// A source, as InTensor is. The compiler merges the loads of the same word.
template <int kCount> struct Neighbours {
    const Operand& operand;
    Index first;

    template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
        constexpr int kSize = sizeof(Stored), kBytes = kCount * kSize;
        if constexpr (kSize == 8 || kCount < 4) {
            return at<Stored>(operand, first + k);
        } else {
            // Told no more than the type's alignment, nvcc would load word by word.
            const char* const start = static_cast<const char*>(__builtin_assume_aligned(
                &at<Stored>(operand, first), kBytes < kChunkBytes ? kBytes : kChunkBytes));
            const int byte = k * kSize;
            if constexpr (kBytes >= kChunkBytes) {
                const auto [first, second, third, fourth] =
                    load_whole_chunk(start + (byte & -kChunkBytes)).word;
                const unsigned word = byte & 8 ? (byte & 4 ? fourth : third) : (byte & 4 ? second : first);
                return Stored(word >> byte % 4 * 8);
            } else {
                return Stored(*reinterpret_cast<const typename ByteRun<kBytes>::Word*>(start) >> byte * 8);
            }
        }
    }
};

// For types of up to 4 bytes. It does not blend.
template <int kCount, class ByteFloats>
OPSMITH_DEVICE void store_neighbours(const Operand& operand, Index first, const float* values) {
    const auto store_halves = [&](auto format) OPSMITH_INLINE {
        char* const address = address_of<decltype(format)>(operand, first);
        if constexpr (kCount == 8)
            store_chunk(address, chunk_of<decltype(format)>(values));
        else
            *reinterpret_cast<Word*>(address) =
                format.narrow_two(values[0], values[1]) | Word(format.narrow_two(values[2], values[3])) << 32;
    };
    if (with_format(Formats<Float16, BFloat16>{}, operand.dtype, store_halves)) return;
    if (operand.dtype != DType::float32 && operand.dtype != DType::int32)
        return store_bytes<kCount, ByteFloats>(operand, operand.data + first, values);
    // An int32 travels in the bits of a float.
    OPSMITH_EACH(four, kCount / 4)
        store_chunk(address_of<Float32>(operand, first + 4 * four), chunk_of<Float32>(values + 4 * four));
}

} // namespace opsmith
