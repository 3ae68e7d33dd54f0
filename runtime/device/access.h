// Finding, reading and writing elements. Offsets count elements and have 64 bits.
#pragma once

#include "arguments.h"
#include "integers.h"
#include "narrow_floats.h"

namespace opsmith {

template <class Real> OPSMITH_DEVICE Real real_of(const Scalar& scalar) {
    return sizeof(Real) == 4 ? Real(scalar.single) : Real(scalar.real);
}

template <class Number> struct Division {
    Number quotient, remainder;
};

// The numbers have no sign. By a constant, the compiler divides best, and knows the results' ranges.
template <class Number, class Unsigned>
OPSMITH_DEVICE Division<Number> by_constant(Unsigned number, Unsigned size) {
    return size ? Division<Number>{Number(number / size), Number(number % size)}
                : Division<Number>{0, Number(number)};
}

OPSMITH_DEVICE Division<Index> divide(Index number, const Extent& extent) {
    if (kSpecialised) return by_constant<Index, Word>(number, extent.size);
    if (extent.size == 1) return {number, 0};
    // The reciprocal is rounded up, so the first guess is right or one too large.
    const Index guess = multiply_high(number, extent.reciprocal);
    const Index remainder = number - guess * extent.size;
    if (remainder < 0) return {guess - 1, remainder + extent.size};
    return {guess, remainder};
}

// Within 32 bits the first guess is always right.
OPSMITH_DEVICE Division<int> divide(int number, const Extent& extent) {
    if (kSpecialised) return by_constant<int, unsigned>(number, unsigned(extent.size));
    const int quotient = extent.size == 1 ? number : multiply_high(unsigned(number), extent.reciprocal);
    return {quotient, number - quotient * int(extent.size)};
}

OPSMITH_DEVICE Division<int> divide(int number, const Divisor& divisor) {
    if (kSpecialised) return by_constant<int, unsigned>(number, divisor.size);
    const int quotient = int(2u * number * (unsigned long long)divisor.reciprocal >> 32);
    return {quotient, number - quotient * divisor.size};
}

template <class Stored> OPSMITH_DEVICE Stored& at(const Operand& operand, Index offset) {
    return reinterpret_cast<Stored*>(operand.data)[offset];
}

template <class Format> OPSMITH_DEVICE char* address_of(const Operand& operand, Index offset) {
    return OPSMITH_MOVED(operand.data, offset * kElementBytes<Format>);
}

// Where one element lies in a tensor. Any such source gives its k-th element as `element<Stored>(k)`.
struct InTensor {
    const Operand& operand;
    Index offset;

    template <class Stored> OPSMITH_DEVICE Stored element(int) const { return at<Stored>(operand, offset); }
};

// Calls `use` with that format of the list which the type is, and says whether there is one.
template <class... Format, class Use>
OPSMITH_DEVICE bool with_format(Formats<Format...>, [[maybe_unused]] DType dtype, [[maybe_unused]] Use use) {
    return (... || (dtype == Format::kDType && (use(Format{}), true)));
}

// Reads several elements of a call's type or of `ByteFloats`. The type is tested once, so the loads overlap.
template <int kCount, class ByteFloats = Formats<>, class Source, class Real>
OPSMITH_DEVICE void load_reals(const Operand& operand, const Source& source, Real* values) {
    if (!is_given(operand)) {
        OPSMITH_EACH(i, kCount) values[i] = sizeof(Real) == 4 ? Real(operand.fill) : Real(operand.alpha);
        return;
    }
    const auto load = [&](auto format) OPSMITH_INLINE {
        OPSMITH_EACH(i, kCount) values[i] = Real(format.widen(source.template element<unsigned char>(i)));
    };
    if (with_format(ByteFloats{}, operand.dtype, load)) return;
    switch (operand.dtype) {
#define OPSMITH_CASE(type, name, bytes, Format)                                                              \
    case DType::type:                                                                                        \
        OPSMITH_EACH(i, kCount) values[i] = Real(Format::widen(source.template element<Format::Bits>(i)));   \
        return;
        OPSMITH_FLOAT_TYPES(OPSMITH_CASE)
#undef OPSMITH_CASE
    default: OPSMITH_TRAP();
    }
}

template <class Real, class ByteFloats = Formats<>>
OPSMITH_DEVICE Real load_real(const Operand& operand, Index offset) {
    Real value = 0;
    load_reals<1, ByteFloats>(operand, InTensor{operand, offset}, &value);
    return value;
}

// As a double, the largest int64 is one too large.
OPSMITH_DEVICE Index integer_fill(double fill) { return fill < 0x1p63 ? Index(fill) : Index(~0ull >> 1); }

template <int kCount, class Source>
OPSMITH_DEVICE void load_integers(const Operand& operand, const Source& source, Index* values) {
    if (!is_given(operand)) {
        OPSMITH_EACH(i, kCount) values[i] = integer_fill(operand.alpha);
        return;
    }
    switch (operand.dtype) {
#define OPSMITH_CASE(type, name, bytes, Stored)                                                              \
    case DType::type:                                                                                        \
        OPSMITH_EACH(i, kCount) values[i] = source.template element<Stored>(i);                              \
        return;
        OPSMITH_INTEGER_TYPES(OPSMITH_CASE)
#undef OPSMITH_CASE
    default: OPSMITH_TRAP();
    }
}

OPSMITH_DEVICE Index load_integer(const Operand& operand, Index offset) {
    Index value = offset;
    if (operand.dtype != DType::none) load_integers<1>(operand, InTensor{operand, offset}, &value);
    return value;
}

// With a beta of 0 the destination is not read: it may hold NaN. A result that is not blended keeps its bits.
template <bool kBlends, class ByteFloats = Formats<>, class Real>
OPSMITH_DEVICE Real blended(const Operand& operand, Index offset, Real value) {
    if (!kBlends || (operand.alpha == 1 && operand.beta == 0)) return value;
    OPSMITH_SELDOM();
    value *= Real(operand.alpha);
    return operand.beta == 0 ? value
                             : value + Real(operand.beta) * load_real<Real, ByteFloats>(operand, offset);
}

// For a tensor of integers, the values are packed ones within the type's range.
template <int kCount, bool kBlends, class ByteFloats = Formats<>, class Real>
OPSMITH_DEVICE void store_reals(const Operand& operand, const Index* offsets, const Real* given) {
    if (!is_given(operand)) return;
    Real values[kCount];
    OPSMITH_EACH(i, kCount) values[i] = blended<kBlends, ByteFloats>(operand, offsets[i], given[i]);
    const auto store = [&](auto format) OPSMITH_INLINE {
        OPSMITH_EACH(i, kCount)
            at<unsigned char>(operand, offsets[i]) = format.narrow(on_the_way_down(values[i]));
    };
    if (with_format(ByteFloats{}, operand.dtype, store)) return;
    switch (operand.dtype) {
#define OPSMITH_STORE(type, Stored, value)                                                                   \
    case DType::type:                                                                                        \
        OPSMITH_EACH(i, kCount) at<Stored>(operand, offsets[i]) = static_cast<Stored>(value);                \
        return;
#define OPSMITH_FLOAT(type, name, bytes, Format) OPSMITH_STORE(type, Format::Bits, Format::narrow(values[i]))
#define OPSMITH_INTEGER(type, name, bytes, Stored) OPSMITH_STORE(type, Stored, Integers::unpack(values[i]))
        OPSMITH_FLOAT_TYPES(OPSMITH_FLOAT)
        OPSMITH_INTEGER_TYPES(OPSMITH_INTEGER)
#undef OPSMITH_STORE
#undef OPSMITH_FLOAT
#undef OPSMITH_INTEGER
    default: OPSMITH_TRAP();
    }
}

template <bool kBlends, class ByteFloats = Formats<>, class Real>
OPSMITH_DEVICE void store_real(const Operand& operand, Index offset, Real value) {
    store_reals<1, kBlends, ByteFloats>(operand, &offset, &value);
}

// The word that holds 4 or 8 elements of one byte.
template <int kCount> struct ByteRun;
template <> struct ByteRun<4> {
    using Word = unsigned;
};
template <> struct ByteRun<8> {
    using Word = unsigned long long;
};

// Writes neighbours of any one-byte type to an aligned place, in one store. It does not blend.
template <int kCount, class ByteFloats>
OPSMITH_DEVICE void store_bytes(const Operand& operand, char* address, const float* values) {
    using Run = typename ByteRun<kCount>::Word;
    if (!is_given(operand)) return;
    Run word = 0;
    const auto pack = [&](auto format) OPSMITH_INLINE {
        OPSMITH_EACH(i, kCount / 2)
            word |= Run(format.narrow_two(values[2 * i], values[2 * i + 1])) << 16 * i;
    };
    if (!with_format(ByteFloats{}, operand.dtype, pack))
        OPSMITH_EACH(i, kCount) word |= Run(Integers::unpack(values[i]) & 0xff) << 8 * i;
    *reinterpret_cast<Run*>(address) = word;
}

// Reads neighbours that are 8-bit floats from an aligned place, in one load.
template <int kCount, class Format>
OPSMITH_DEVICE void load_bytes(Format, const char* address, float* values) {
    const auto word = *reinterpret_cast<const typename ByteRun<kCount>::Word*>(address);
    OPSMITH_EACH(i, kCount) values[i] = Format::widen(unsigned(word >> 8 * i) & 0xff);
}

// Writes one element of a tensor that has the call's format, float32 or one of `ByteFloats`.
template <class Format, bool kBlends, class ByteFloats = Formats<>>
OPSMITH_DEVICE void store_element(const Operand& operand, Index offset, float value) {
    if (!is_given(operand)) return;
    value = blended<kBlends, ByteFloats>(operand, offset, value);
    const auto store = [&](auto format)
                           OPSMITH_INLINE { at<unsigned char>(operand, offset) = format.narrow(value); };
    if (with_format(ByteFloats{}, operand.dtype, store)) return;
    if (operand.dtype == DType::float32)
        at<float>(operand, offset) = value;
    else
        at<typename Format::Bits>(operand, offset) = narrow_one<Format>(value);
}

// Writes a chunk's worth of values to an aligned place.
template <class Format, bool kBlends>
OPSMITH_DEVICE void store_values(const Operand& operand, char* address, float* values) {
    if (!is_given(operand)) return;
    if (kBlends) {
        OPSMITH_EACH(i, kChunkElements<Format>) values[i] *= float(operand.alpha);
        if (operand.beta != 0) {
            OPSMITH_SELDOM();
            const Chunk old = load_chunk(address);
            OPSMITH_EACH(i, kChunkElements<Format>)
                values[i] += float(operand.beta) * element_of<Format>(old, i);
        }
    }
    store_chunk(address, chunk_of<Format>(values));
}

// The bits of one element of the call's format or of float32. Converting them would wait for the load.
template <class Format> OPSMITH_DEVICE unsigned fetch_element(const Operand& operand, Index offset) {
    if (!is_given(operand)) return bit_cast<unsigned>(operand.fill);
    if (kElementBytes<Format> == 4 || operand.dtype == DType::float32) return at<unsigned>(operand, offset);
    return at<typename Format::Bits>(operand, offset);
}

template <class Format> OPSMITH_DEVICE float widen_element(const Operand& operand, unsigned bits) {
    return operand.dtype == DType::float32 ? Float32::widen(bits) : Format::widen(bits);
}

} // namespace opsmith
