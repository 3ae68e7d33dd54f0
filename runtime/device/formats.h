// The storage formats of floats, and the 16-byte chunks in which they travel on the fast paths.
// Narrowing rounds to nearest even and keeps NaN.
#pragma once

#include "specialised.h"

namespace opsmith {

struct Float32 {
    using Bits = unsigned;
    static constexpr DType kDType = DType::float32;
    static OPSMITH_DEVICE float widen(unsigned bits) { return bit_cast<float>(bits); }
    static OPSMITH_DEVICE unsigned narrow(float value) { return bit_cast<unsigned>(value); }
};

struct Float64 {
    using Bits = double;
    static OPSMITH_DEVICE double widen(double bits) { return bits; }
    static OPSMITH_DEVICE double narrow(double value) { return value; }
};

// widen() reads the low half of a word, and widen_high() the high half.
struct BFloat16 {
    using Bits = unsigned short;
    static constexpr DType kDType = DType::bfloat16;
    static OPSMITH_DEVICE float widen(unsigned bits) { return bit_cast<float>(bits << 16); }
    static OPSMITH_DEVICE float widen_high(unsigned bits) { return bit_cast<float>(bits & 0xffff0000u); }
    // In the high half. It might carry a NaN over into another number.
    static OPSMITH_DEVICE unsigned round(float value) {
        const unsigned bits = bit_cast<unsigned>(value);
        return bits + 0x7fff + (bits >> 16 & 1);
    }
    static OPSMITH_DEVICE unsigned narrow(float value) {
        const unsigned rounded = round(value) >> 16;
        return value != value ? 0x7fff : rounded;
    }
    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
#if __CUDA_ARCH__ >= 800
        unsigned bits;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
        return bits;
#elif defined(__gfx950__)
        typedef __bf16 Pair __attribute__((ext_vector_type(2)));
        return bit_cast<unsigned>(Pair{__bf16(low), __bf16(high)});
#else
        return narrow(low) | narrow(high) << 16;
#endif
    }
};

struct Float16 {
    using Bits = unsigned short;
    static constexpr DType kDType = DType::float16;
#if defined(OPSMITH_NVIDIA)
    static OPSMITH_DEVICE float widen(unsigned bits) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(Bits(bits)));
        return value;
    }
    static OPSMITH_DEVICE unsigned narrow(float value) {
        Bits bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
#elif defined(OPSMITH_AMD)
    static OPSMITH_DEVICE float widen(unsigned bits) { return bit_cast<_Float16>(Bits(bits)); }
    static OPSMITH_DEVICE unsigned narrow(float value) { return bit_cast<Bits>(_Float16(value)); }
#else
    // Not every host compiler has _Float16.
    static float widen(unsigned bits) {
        const unsigned sign = (bits & 0x8000) << 16, magnitude = (bits & 0x7fff) << 13;
        if (magnitude >= 0x7c00 << 13) return bit_cast<float>(sign | 0x7f800000 | magnitude);
        return bit_cast<float>(sign | magnitude) * 0x1p112f;
    }
    static unsigned narrow(float value) {
        const unsigned sign = bit_cast<unsigned>(value) >> 16 & 0x8000;
        const float magnitude = __builtin_fabsf(value);
        if (value != value) return 0x7fff;
        if (magnitude >= 65520.0f) return sign | 0x7c00;
        // Beside 0.5 a float's last place is a subnormal half's, so the addition does the rounding.
        if (magnitude < 0x1p-14f) return sign | (bit_cast<unsigned>(magnitude + 0.5f) & 0x7ff);
        const unsigned bits = bit_cast<unsigned>(magnitude) - (112u << 23);
        return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
    }
#endif
    static OPSMITH_DEVICE float widen_high(unsigned bits) { return widen(bits >> 16); }
    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
#if __CUDA_ARCH__ >= 800
        unsigned bits;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
        return bits;
#else
        return narrow(low) | narrow(high) << 16;
#endif
    }
};

template <class Format> constexpr int kElementBytes = sizeof(typename Format::Bits);
template <class Format> constexpr int kChunkElements = kChunkBytes / kElementBytes<Format>;

// This is a vector type because a compiler may split the copy of a struct into narrow accesses.
#if defined(OPSMITH_NVIDIA)
using WholeWords = uint4;
#else
typedef unsigned WholeWords __attribute__((vector_size(16), may_alias));
#endif

struct Chunk {
    unsigned word[4];
};

OPSMITH_DEVICE Chunk load_chunk(const char* address) {
    return bit_cast<Chunk>(*reinterpret_cast<const WholeWords*>(address));
}

OPSMITH_DEVICE void store_chunk(char* address, const Chunk& chunk) {
    *reinterpret_cast<WholeWords*>(address) =
        WholeWords{chunk.word[0], chunk.word[1], chunk.word[2], chunk.word[3]};
}

// Unpacking a chunk again in the next sweep costs less than the registers that it would fill unpacked.
OPSMITH_DEVICE void keep_packed(Chunk& chunk) {
    OPSMITH_EACH(w, 4) chunk.word[w] = opaque(chunk.word[w]);
}

template <class Format> OPSMITH_DEVICE float element_of(const Chunk& chunk, int position) {
    if constexpr (kElementBytes<Format> == 4) {
        return Format::widen(chunk.word[position]);
    } else {
        const unsigned word = chunk.word[position / 2];
        return position % 2 ? Format::widen_high(word) : Format::widen(word);
    }
}

// A card may narrow a pair in one instruction, and a single number only in several.
template <class Format> OPSMITH_DEVICE typename Format::Bits narrow_one(float value) {
    if constexpr (kElementBytes<Format> == 4)
        return Format::narrow(value);
    else
        return typename Format::Bits(Format::narrow_two(value, 0));
}

template <class Format> OPSMITH_DEVICE Chunk chunk_of(const float* values) {
    Chunk chunk = {};
    OPSMITH_EACH(i, 4) {
        if constexpr (kElementBytes<Format> == 4)
            chunk.word[i] = Format::narrow(values[i]);
        else
            chunk.word[i] = Format::narrow_two(values[2 * i], values[2 * i + 1]);
    }
    return chunk;
}

#if !defined(OPSMITH_NVIDIA) && !defined(__gfx950__)
// These cards have no instruction for it. One test for NaN serves the chunk, and on AMD the whole wave.
template <> OPSMITH_DEVICE Chunk chunk_of<BFloat16>(const float* given) {
    float values[8];
    OPSMITH_EACH(i, 8) values[i] = given[i];
    unsigned long long nans = 0;
    OPSMITH_EACH(i, 4) nans |= lanes_with_nan(values[2 * i], values[2 * i + 1]);
    if (is_seldom(nans)) {
        OPSMITH_SELDOM();
        OPSMITH_EACH(i, 8) values[i] = values[i] != values[i] ? BFloat16::widen(0x7fff) : values[i];
    }
    Chunk chunk;
    OPSMITH_EACH(i, 4)
        chunk.word[i] = high_halves(BFloat16::round(values[2 * i]), BFloat16::round(values[2 * i + 1]));
    return chunk;
}
#endif

} // namespace opsmith
