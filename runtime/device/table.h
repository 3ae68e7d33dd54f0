// Tables: arrays that a kernel's maths reads at indices of its own (plan/tables.py).
#pragma once

#include "access.h"
#include "reduce.h"

namespace opsmith {

// What a table holds. A tensor is given, in any type; an array of the workspace is stored as `Real`s.
struct GivenReal {};
struct GivenInteger {};
struct StoredReal {};
struct StoredInteger {};

OPSMITH_DEVICE bool is_within(Index index, Index size) {
    return static_cast<unsigned long long>(index) < static_cast<unsigned long long>(size);
}

// With a copy of the loop below for each element, nvcc 13.0 never finishes.
#if defined(OPSMITH_NVIDIA)
#define OPSMITH_CALLED_ON_NVIDIA __device__ inline __noinline__
#else
#define OPSMITH_CALLED_ON_NVIDIA OPSMITH_DEVICE
#endif

// Along an axis whose dimensions do not merge.
OPSMITH_CALLED_ON_NVIDIA Index distance_through_levels(const Scalar* level, Index index) {
    Index offset = 0;
    OPSMITH_ROLLED for (; level->next_level; level += level->next_level) {
        offset += index % level->span * level->integer;
        index /= level->span;
    }
    return offset + index * level->integer;
}

// `scalars` are the array's own, and then its stride for each index.
template <class Real, class ByteFloats> struct Table {
    const Scalar* scalars;

    template <class Element, class... Indices>
    OPSMITH_DEVICE auto load(Element kind, Index offset, bool is_there, Indices... indices) const {
        int position = 0;
        if (is_there) ((offset += distance(++position, indices)), ...);
        return is_there ? element(kind, offset) : 0;
    }

    // Of `count` integers in descending order, how many exceed `key`.
    OPSMITH_DEVICE Index count_above(Index offset, Index count, Index key) const {
        Index above = 0;
        OPSMITH_ROLLED while (count > 0) {
            const Index half = count / 2;
            const bool exceeds = load(StoredInteger{}, offset, true, above + half) > key;
            above += exceeds ? half + 1 : 0;
            count = exceeds ? count - half - 1 : half;
        }
        return above;
    }

    // The sum of the elements that `order` names from `first` up to `last`, in that order.
    template <class Element>
    OPSMITH_DEVICE auto segment_sum(Element kind, Index offset, const Table& order, Index order_offset,
                                    Index first, Index last) const {
        SumOf<decltype(element(kind, 0))> sum;
        OPSMITH_IN_TWOS for (Index rank = first; rank < last; ++rank)
            sum.add(load(kind, offset, true, order.load(StoredInteger{}, order_offset, true, rank)));
        return sum.value();
    }

  private:
    template <class Number> struct SumOf : LongSum<Number> {
        OPSMITH_DEVICE void add(Number term) {
            this->recent = Sum::combine(this->recent, term);
            if constexpr (Number(0.5) != 0) this->settle();
        }
    };

    OPSMITH_DEVICE Index distance(int position, Index index) const {
        const Scalar* level = scalars + position;
        return is_seldom(level->next_level) ? distance_through_levels(level, index) : index * level->integer;
    }

    OPSMITH_DEVICE bool is_left_out() const { return scalars->dtype == DType::none; }
    // Only its address and its type are used.
    OPSMITH_DEVICE Operand array() const { return {scalars->data, scalars->dtype}; }

    OPSMITH_DEVICE Real element(GivenReal, Index offset) const {
        if (is_left_out()) return Real(scalars->real);
        return load_real<Real, ByteFloats>(array(), offset);
    }
    OPSMITH_DEVICE Index element(GivenInteger, Index offset) const {
        return is_left_out() ? integer_fill(scalars->real) : load_integer(array(), offset);
    }
    OPSMITH_DEVICE Real element(StoredReal, Index offset) const { return at<Real>(array(), offset); }
    OPSMITH_DEVICE Index element(StoredInteger, Index offset) const {
        return Integers::unpack(element(StoredReal{}, offset));
    }
};

} // namespace opsmith
