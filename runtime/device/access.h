// Finding, reading and writing elements. Offsets count elements and have 64 bits.
#pragma once

#include "arguments.h"
#include "formats.h"
#include "integers.h"

namespace opsmith {

template <class Real> OPSMITH_DEVICE Real real_of(const Scalar& scalar) {
    return sizeof(Real) == 4 ? Real(scalar.single) : Real(scalar.real);
}

struct Division {
    Index quotient, remainder;
};

// The reciprocal is rounded up, so the first guess is right or one too large.
OPSMITH_DEVICE Division divide(Index number, const Extent& extent) {
    const Index guess = multiply_high(number, extent.reciprocal);
    const Index remainder = number - guess * extent.size;
    return remainder < 0 ? Division{guess - 1, remainder + extent.size} : Division{guess, remainder};
}

// Adds the place of a row (from kInnerRow) or a column (from kInnerColumn) to `count` operands' offsets.
// kNarrow says that, where there are several dimensions, positions and strides have only 32 bits.
template <int kInner, int kCount, bool kNarrow>
OPSMITH_DEVICE void locate(const Geometry& geometry, Index position, const Operand* operands,
                           Index* offsets) {
    constexpr int kOutward = kInner == kInnerRow ? -1 : 1;
    const int dims = kInner == kInnerRow ? geometry.row_dims : geometry.column_dims;
    if (dims <= 1) {
        OPSMITH_EACH(i, kCount) offsets[i] += position * operands[i].strides[kInner];
        return;
    }
    // The outermost dimension's reciprocal is 0, so all that is left becomes its remainder.
    OPSMITH_ROLLED for (int dim = kInner; dim != kInner + kOutward * dims; dim += kOutward) {
        const Extent& extent = geometry.dims[dim];
        if constexpr (kNarrow) {
            // Within 32 bits the first guess is always right.
            const unsigned quotient = multiply_high(unsigned(position), extent.reciprocal);
            const int remainder = unsigned(position) - quotient * unsigned(extent.size);
            OPSMITH_EACH(i, kCount)
                offsets[i] = multiply_add(remainder, int(operands[i].strides[dim]), offsets[i]);
            position = quotient;
        } else {
            const Division division = divide(position, extent);
            OPSMITH_EACH(i, kCount) offsets[i] += division.remainder * operands[i].strides[dim];
            position = division.quotient;
        }
    }
}

// The same for a column, where there are at most kFlatDims dimensions and offsets too have only 32 bits.
template <int kCount>
OPSMITH_DEVICE void locate_near(const Geometry& geometry, unsigned position, const Operand* operands,
                                Index* offsets) {
    int sums[kAtLeastOne<kCount>] = {};
    OPSMITH_EACH(dim, kFlatDims) {
        const Extent& extent = geometry.dims[dim];
        const unsigned quotient = dim + 1 < kFlatDims ? multiply_high(position, extent.reciprocal) : 0;
        const int remainder = position - quotient * unsigned(extent.size);
        OPSMITH_EACH(i, kCount) sums[i] += remainder * int(operands[i].strides[dim]);
        position = quotient;
    }
    OPSMITH_EACH(i, kCount) offsets[i] += sums[i];
}

template <class Stored> OPSMITH_DEVICE Stored& at(const Operand& operand, Index offset) {
    return reinterpret_cast<Stored*>(operand.data)[offset];
}

template <class Format> OPSMITH_DEVICE char* address_of(const Operand& operand, Index offset) {
    return OPSMITH_MOVED(operand.data, offset * kElementBytes<Format>);
}

// The elements from `address` up to the next 16-byte boundary, in a row of `length`.
template <class Format> OPSMITH_DEVICE int head_length(const char* address, Index length) {
    const int head = int(-reinterpret_cast<Index>(address) & (kChunkBytes - 1)) / kElementBytes<Format>;
    return head < length ? head : int(length);
}

// Reads several elements of any floating-point type. The type is tested once, so the loads overlap.
template <int kCount, class Real>
OPSMITH_DEVICE void load_reals(const Operand& operand, const Index* offsets, Real* values) {
    if (!operand.data) {
        OPSMITH_EACH(i, kCount) values[i] = sizeof(Real) == 4 ? Real(operand.fill) : Real(operand.alpha);
        return;
    }
    switch (operand.dtype) {
#define OPSMITH_CASE(type, name, bytes, Format)                                                              \
    case DType::type:                                                                                        \
        OPSMITH_EACH(i, kCount) values[i] = Real(Format::widen(at<Format::Bits>(operand, offsets[i])));      \
        return;
        OPSMITH_FLOAT_TYPES(OPSMITH_CASE)
#undef OPSMITH_CASE
    default: OPSMITH_TRAP();
    }
}

template <class Real> OPSMITH_DEVICE Real load_real(const Operand& operand, Index offset) {
    Real value;
    load_reals<1>(operand, &offset, &value);
    return value;
}

OPSMITH_DEVICE Index load_integer(const Operand& operand, Index offset) {
    if (operand.dtype == DType::none) return offset;
    // As a double, the largest int64 is one too large.
    if (!operand.data) return operand.alpha < 0x1p63 ? Index(operand.alpha) : Index(~0ull >> 1);
    switch (operand.dtype) {
#define OPSMITH_CASE(type, name, bytes, Stored) case DType::type: return at<Stored>(operand, offset);
        OPSMITH_INTEGER_TYPES(OPSMITH_CASE)
#undef OPSMITH_CASE
    default: OPSMITH_TRAP();
    }
}

// With a beta of 0 the destination is not read: it may hold NaN. A result that is not blended keeps its bits.
template <bool kBlends, class Real>
OPSMITH_DEVICE Real blended(const Operand& operand, Index offset, Real value) {
    if (!kBlends || (operand.alpha == 1 && operand.beta == 0)) return value;
    value *= Real(operand.alpha);
    return operand.beta == 0 ? value : value + Real(operand.beta) * load_real<Real>(operand, offset);
}

// For a tensor of integers, `value` is a packed one within the type's range.
template <bool kBlends, class Real>
OPSMITH_DEVICE void store_real(const Operand& operand, Index offset, Real value) {
    if (!operand.data) return;
    value = blended<kBlends>(operand, offset, value);
    switch (operand.dtype) {
#define OPSMITH_FLOAT(type, name, bytes, Format)                                                             \
    case DType::type: at<Format::Bits>(operand, offset) = Format::narrow(value); break;
#define OPSMITH_INTEGER(type, name, bytes, Stored)                                                           \
    case DType::type: at<Stored>(operand, offset) = static_cast<Stored>(Integers::unpack(value)); break;
        OPSMITH_FLOAT_TYPES(OPSMITH_FLOAT)
        OPSMITH_INTEGER_TYPES(OPSMITH_INTEGER)
#undef OPSMITH_FLOAT
#undef OPSMITH_INTEGER
    default: OPSMITH_TRAP();
    }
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

// Writes a chunk's worth of values, or half as many, to an aligned place.
template <class Format, bool kBlends>
OPSMITH_DEVICE void store_values(const Operand& operand, char* address, float* values, int count) {
    if (!operand.data) return;
    const int bytes = count * kElementBytes<Format>;
    if (kBlends) {
        OPSMITH_EACH(i, kChunkElements<Format>) values[i] *= float(operand.alpha);
        if (operand.beta != 0) {
            const Chunk old = load_chunk(address, bytes);
            OPSMITH_EACH(i, kChunkElements<Format>)
                values[i] += float(operand.beta) * element_of<Format>(old, i);
        }
    }
    store_chunk(address, chunk_of<Format>(values), bytes);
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

// Starts to read `count` neighbours, a chunk's worth or half as many, of a weight or a table. It has the
// call's format or is float32, and along dimension `dim` it is constant, or else dense and aligned.
template <class Format>
OPSMITH_DEVICE Chunk fetch_side(const Operand& operand, Index offset, int dim, int count) {
    if (operand.strides[dim] == 0) return {{fetch_element<Format>(operand, offset)}};
    if (kElementBytes<Format> == 4 || operand.dtype == Format::kDType)
        return load_chunk(address_of<Format>(operand, offset), count * kElementBytes<Format>);
    // Too wide for one chunk: it is read when it is needed.
    return {{unsigned(offset), unsigned(offset >> 32)}};
}

template <class Format>
OPSMITH_DEVICE void widen_side(const Operand& operand, const Chunk& fetched, int dim, int count,
                               float* values) {
    constexpr int kMost = kChunkElements<Format>;
    // Written first and then replaced: clang merges the stores of an if and its else, and then needs memory.
    OPSMITH_EACH(i, kMost) values[i] = element_of<Format>(fetched, i);
    if (operand.strides[dim] == 0) {
        OPSMITH_EACH(i, kMost) values[i] = widen_element<Format>(operand, fetched.word[0]);
    }
    if (kElementBytes<Format> < 4 && operand.dtype != Format::kDType && operand.strides[dim] != 0) {
        const auto offset = Index((unsigned long long)fetched.word[1] << 32 | fetched.word[0]);
        const Chunk low = load_chunk(address_of<Float32>(operand, offset));
        const Chunk high = count > 4 ? load_chunk(address_of<Float32>(operand, offset + 4)) : low;
        OPSMITH_EACH(i, kMost) values[i] = element_of<Float32>(i < 4 ? low : high, i % 4);
    }
}

} // namespace opsmith
