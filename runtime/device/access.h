// Finding, reading and writing elements. Offsets count elements and have 64 bits.
#pragma once

#include "arguments.h"
#include "formats.h"
#include "integers.h"

namespace opsmith {

template <class Real> OPSMITH_DEVICE Real real_of(const Scalar& scalar) {
    return sizeof(Real) == 4 ? Real(scalar.single) : Real(scalar.real);
}

template <class Number> struct Division {
    Number quotient, remainder;
};

OPSMITH_DEVICE Division<Index> divide(Index number, const Extent& extent) {
    if (extent.size == 1) return {number, 0};
    // The reciprocal is rounded up, so the first guess is right or one too large.
    const Index guess = multiply_high(number, extent.reciprocal);
    const Index remainder = number - guess * extent.size;
    if (remainder < 0) return {guess - 1, remainder + extent.size};
    return {guess, remainder};
}

// Within 32 bits the first guess is always right.
OPSMITH_DEVICE Division<int> divide(int number, const Extent& extent) {
    const int quotient = extent.size == 1 ? number : multiply_high(unsigned(number), extent.reciprocal);
    return {quotient, number - quotient * int(extent.size)};
}

OPSMITH_DEVICE Division<int> divide(int number, const Divisor& divisor) {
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

// Reads several elements of any floating-point type. The type is tested once, so the loads overlap.
template <int kCount, class Source, class Real>
OPSMITH_DEVICE void load_reals(const Operand& operand, const Source& source, Real* values) {
    if (!operand.data) {
        OPSMITH_EACH(i, kCount) values[i] = sizeof(Real) == 4 ? Real(operand.fill) : Real(operand.alpha);
        return;
    }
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

template <class Real> OPSMITH_DEVICE Real load_real(const Operand& operand, Index offset) {
    Real value = 0;
    load_reals<1>(operand, InTensor{operand, offset}, &value);
    return value;
}

template <int kCount, class Source>
OPSMITH_DEVICE void load_integers(const Operand& operand, const Source& source, Index* values) {
    if (!operand.data) {
        // As a double, the largest int64 is one too large.
        OPSMITH_EACH(i, kCount) values[i] = operand.alpha < 0x1p63 ? Index(operand.alpha) : Index(~0ull >> 1);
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
template <bool kBlends, class Real>
OPSMITH_DEVICE Real blended(const Operand& operand, Index offset, Real value) {
    if (!kBlends || (operand.alpha == 1 && operand.beta == 0)) return value;
    OPSMITH_SELDOM();
    value *= Real(operand.alpha);
    return operand.beta == 0 ? value : value + Real(operand.beta) * load_real<Real>(operand, offset);
}

// For a tensor of integers, the values are packed ones within the type's range.
template <int kCount, bool kBlends, class Real>
OPSMITH_DEVICE void store_reals(const Operand& operand, const Index* offsets, const Real* given) {
    if (!operand.data) return;
    Real values[kCount];
    OPSMITH_EACH(i, kCount) values[i] = blended<kBlends>(operand, offsets[i], given[i]);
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

template <bool kBlends, class Real>
OPSMITH_DEVICE void store_real(const Operand& operand, Index offset, Real value) {
    store_reals<1, kBlends>(operand, &offset, &value);
}

// Writes one element of a tensor that has the call's format or is float32.
template <class Format, bool kBlends>
OPSMITH_DEVICE void store_element(const Operand& operand, Index offset, float value) {
    if (!operand.data) return;
    value = blended<kBlends>(operand, offset, value);
    if (operand.dtype == DType::float32)
        at<float>(operand, offset) = value;
    else
        at<typename Format::Bits>(operand, offset) = narrow_one<Format>(value);
}

// Writes a chunk's worth of values to an aligned place.
template <class Format, bool kBlends>
OPSMITH_DEVICE void store_values(const Operand& operand, char* address, float* values) {
    if (!operand.data) return;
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
    if (!operand.data) return bit_cast<unsigned>(operand.fill);
    if (kElementBytes<Format> == 4 || operand.dtype == DType::float32) return at<unsigned>(operand, offset);
    return at<typename Format::Bits>(operand, offset);
}

template <class Format> OPSMITH_DEVICE float widen_element(const Operand& operand, unsigned bits) {
    return operand.dtype == DType::float32 ? Float32::widen(bits) : Format::widen(bits);
}

} // namespace opsmith
