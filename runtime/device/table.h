// Tables: arrays that a kernel's maths reads at indices of its own (plan/tables.py).
#pragma once

#include "neighbours.h"
#include "reduce.h"

namespace opsmith {

// So few keys are all compared, since their loads do not wait for each other.
constexpr int kFewKeys = 16;

// What a table holds. A tensor is given, in any type; an array of the workspace is stored as `Real`s.
struct GivenReal {
    template <class Real> using Number = Real;
    static constexpr bool kIsPacked = false;
};
struct GivenInteger : GivenReal {
    template <class> using Number = Index;
};
struct StoredReal : GivenReal {};
struct StoredInteger : GivenReal {
    static constexpr bool kIsPacked = true;
};

OPSMITH_DEVICE bool is_within(Index index, Index size) {
    return static_cast<unsigned long long>(index) < static_cast<unsigned long long>(size);
}

// A general kernel seldom takes the loop below, and would have a copy of it for each element.
#if defined(OPSMITH_NVIDIA) && !defined(OPSMITH_FIXED_WORDS)
#define OPSMITH_CALLED_ON_NVIDIA __device__ inline __noinline__
#else
#define OPSMITH_CALLED_ON_NVIDIA OPSMITH_DEVICE
#endif

// Along an axis whose dimensions do not merge.
OPSMITH_CALLED_ON_NVIDIA Word distance_through_levels(const Scalar* level, Word index) {
    Word offset = 0;
    OPSMITH_FOLDED for (; level->next_level; level += level->next_level) {
        offset += index % level->span * level->integer;
        index /= level->span;
    }
    return offset + index * level->integer;
}

// An index that moves evenly with one of the kernel's loops. It is there if it is within `size`.
struct Shifted {
    Index size, place, stride, shift;
    bool is_wanted = true; // if not, any value will do
};

// From kFirst on, a kernel's scalars are the array's own, and then its stride for each index.
#if defined(OPSMITH_FIXED_WORDS)
// What is read in place of a batch that is not there. That takes no instruction for each element.
#if !defined(OPSMITH_EMULATOR)
__device__
#endif
    Word zero_batch[8] __attribute__((aligned(kChunkBytes)));

template <class Real, class ByteFloats, int kFirst> class TableElements {
    static constexpr Word kFacts = kFixedWords[kFirst * sizeof(Scalar) / sizeof(Word) + 1];
    static constexpr DType kDType = DType(int(kFacts));
    static constexpr bool kIsNear = kFacts >> 48 & 1;

    char* data;

    // Without a branch, loads go ahead of the arithmetic, and equal ones merge.
    template <class Stored> OPSMITH_DEVICE Stored stored(bool is_there, Word offset, int k) const {
        const Index first = kIsNear ? Index(unsigned(offset)) : Index(offset);
        if constexpr (kBatch == 1)
            return at<Stored>({data}, kIsNear    ? Index(is_there ? unsigned(offset) : 0u)
                                      : is_there ? first
                                                 : 0);
        // Worked out inside the choice, the address would make it a branch.
        char* const own = data + first * Index(sizeof(Stored));
        char* const zeros = reinterpret_cast<char*>(zero_batch);
        const Operand batch = {is_there ? own : zeros};
        return Neighbours<kBatch>{batch, 0}.template element<Stored>(k);
    }

    template <class Number, class... Place> OPSMITH_DEVICE Number given(Place... place) const {
#define OPSMITH_FLOAT(type, name, bytes, Format)                                                             \
    if constexpr (kDType == DType::type)                                                                     \
        return Number(Format::widen(stored<typename Format::Bits>(place...)));
#define OPSMITH_INTEGER(type, name, bytes, Stored)                                                           \
    if constexpr (kDType == DType::type) return Number(stored<Stored>(place...));
        OPSMITH_FLOAT_TYPES(OPSMITH_FLOAT)
        OPSMITH_BYTE_FLOAT_TYPES(OPSMITH_FLOAT)
        OPSMITH_INTEGER_TYPES(OPSMITH_INTEGER)
#undef OPSMITH_FLOAT
#undef OPSMITH_INTEGER
        return Number(0.5) == 0 ? Number(integer_fill(scalars()->real)) : Number(scalars()->real);
    }

  protected:
    static constexpr int kBatch = kAtLeastOne<int(kFacts >> 32 & 0xff)>, kAlong = kFacts >> 40 & 0xff;

    OPSMITH_DEVICE const Scalar* scalars() const { return fixed(nullptr) + kFirst; }

    // The k-th of a batch.
    template <class Kind, class Moved>
    OPSMITH_DEVICE auto element(Kind, bool is_there, Moved moved, Index offset, int k) const {
        const auto value = given<typename Kind::template Number<Real>>(is_there, moved() + offset, k);
        constexpr bool kReadsZeros = kBatch > 1 && kDType != DType::float8_e8m0fnu;
        const auto own = is_there || kReadsZeros ? value : 0;
        if constexpr (Kind::kIsPacked)
            return Integers::unpack(own);
        else
            return own;
    }

    int in_batch = 0;

  public:
    // Which of its batch the element is. nvcc does not see that neighbours have the same index but for that.
    OPSMITH_DEVICE void enter(int k) { in_batch = kBatch > 1 ? k : 0; }
    OPSMITH_DEVICE void start(const Scalar* all) { data = all[kFirst].data; }
};
#else
template <class Real, class ByteFloats, int kFirst> class TableElements {
    const Scalar* own;

    OPSMITH_DEVICE bool is_left_out() const { return own->dtype == DType::none; }
    // Only its address and its type are used.
    OPSMITH_DEVICE Operand array() const { return {own->data, own->dtype}; }

    OPSMITH_DEVICE Real read(GivenReal, Index offset) const {
        return is_left_out() ? Real(own->real) : load_real<Real, ByteFloats>(array(), offset);
    }
    OPSMITH_DEVICE Index read(GivenInteger, Index offset) const {
        return is_left_out() ? integer_fill(own->real) : load_integer(array(), offset);
    }
    OPSMITH_DEVICE Real read(StoredReal, Index offset) const { return at<Real>(array(), offset); }
    OPSMITH_DEVICE Index read(StoredInteger, Index offset) const {
        return Integers::unpack(read(StoredReal{}, offset));
    }

  protected:
    static constexpr int kBatch = 1, kAlong = 0, in_batch = 0;

    OPSMITH_DEVICE const Scalar* scalars() const { return own; }

    template <class Kind, class Moved>
    OPSMITH_DEVICE auto element(Kind kind, bool is_there, Moved moved, Index offset, int) const {
        return is_there ? read(kind, offset + Index(moved())) : 0;
    }

  public:
    OPSMITH_DEVICE void enter(int) {}
    OPSMITH_DEVICE void start(const Scalar* all) { own = all + kFirst; }
};
#endif

template <class Real, class ByteFloats, int kFirst> struct Table : TableElements<Real, ByteFloats, kFirst> {
    template <class Element, class... Indices>
    OPSMITH_DEVICE auto load(Element kind, Index offset, bool is_there, Indices... indices) const {
        [[maybe_unused]] int position = 0;
        int k = Table::kAlong ? 0 : this->in_batch;
        offset -= k;
        [[maybe_unused]] const Index firsts[] = {0, first_of_batch(++position, indices, is_there, k)...};
        const auto moved = [&]() OPSMITH_INLINE {
            Word sum = 0; // An index that is not there may be anything.
            for_each<sizeof...(Indices)>([&](int n)
                                             OPSMITH_INLINE { sum += distance(n + 1, firsts[n + 1]); });
            return sum;
        };
        return this->element(kind, is_there, moved, offset, k);
    }

    // Of `count` integers in descending order, how many exceed `key`.
    OPSMITH_DEVICE Index count_above(Index offset, Index count, Index key) const {
        Index above = 0;
        if (kSpecialised && count <= kFewKeys) {
            OPSMITH_EACH(rank, int(count)) above += load(StoredInteger{}, offset, true, rank) > key;
            return above;
        }
        OPSMITH_ROLLED while (count > 0) {
            const Index half = count / 2;
            const bool exceeds = load(StoredInteger{}, offset, true, above + half) > key;
            above += exceeds ? half + 1 : 0;
            count = exceeds ? count - half - 1 : half;
        }
        return above;
    }

    // The sum of the elements that `order` names from `first` up to `last`, in that order.
    template <class Element, class Order>
    OPSMITH_DEVICE auto segment_sum(Element kind, Index offset, const Order& order, Index order_offset,
                                    Index first, Index last) const {
        SumOf<decltype(load(kind, 0, true))> sum;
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

    // The start of the batch that an index lies in. If batches run along it, `k` becomes its place there.
    OPSMITH_DEVICE Index first_of_batch(int position, Index index, bool&, int& k) const {
        if (position != Table::kAlong) return index;
        return k = int(index) & (Table::kBatch - 1), index & -Table::kBatch;
    }

    // The place of a batch's first element is aligned, and all else is constant.
    OPSMITH_DEVICE Index first_of_batch(int position, Shifted index, bool& is_there, int& k) const {
        const bool is_run = position == Table::kAlong;
        const Index low = is_run ? Table::kBatch - 1 : 0, step = is_run ? this->in_batch : 0;
        const Word rest = Word(step) * index.stride + index.shift;
        const Word start =
            is_run ? unsigned(index.place - step) : index.place; // batches are counted in 32 bits
        const Index first = start * index.stride + (rest & ~low);
        k |= int(rest & low), is_there &= is_within(first, index.size) & (kSpecialised | index.is_wanted);
        return first;
    }

    OPSMITH_DEVICE Word distance(int position, Index index) const {
        const Scalar* level = this->scalars() + position;
        return is_seldom(level->next_level) ? distance_through_levels(level, index)
                                            : Word(index) * level->integer;
    }
};

} // namespace opsmith
