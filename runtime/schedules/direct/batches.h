// Moves a batch of neighbouring elements between memory and registers, in chunks where they lie so.
#pragma once

#include "device/neighbours.h"
#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

template <class M, class Mapping> struct Batches {
    using Real = typename M::Real;
    using ByteFloats = typename M::ByteFloats;
    static constexpr int kBatch = OPSMITH_FIXED_UP_TO(kLongestBatch, Mapping, batch.length);

    template <int kReals, int kIntegers> struct Inputs {
        Real reals[kBatch][kAtLeastOne<kReals>];
        Index integers[kBatch][kAtLeastOne<kIntegers>];
    };

    // A source, as InTensor is.
    struct Scattered {
        OperandPointer operand;
        Index offsets[kBatch];

        template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
            return at<Stored>(*operand, offsets[k]);
        }
    };

    struct InTwos : Scattered {
        template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
            const void* const first = &at<Stored>(*this->operand, this->offsets[k & -2]);
            if constexpr (sizeof(Stored) == 2) // nvcc does not merge the two halves of a word by itself
                return Stored(*static_cast<const unsigned*>(first) >> k % 2 * 16);
            else
                return static_cast<const Stored*>(__builtin_assume_aligned(first, 2 * sizeof(Stored)))[k & 1];
        }
    };

    struct Alternating {
        Neighbours<2 * kBatch> both;
        int side;

        template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
            return both.template element<Stored>(2 * k + side);
        }
    };

    ArgumentsPointer<ArgumentsOf<M, Mapping>> arguments;

    OPSMITH_DEVICE explicit Batches(const ArgumentsOf<M, Mapping>& given) : arguments(&given) {}

    OPSMITH_DEVICE const Mapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE decltype(auto) operand(int i) const { return operand_of(arguments, i); }
    OPSMITH_DEVICE Index stride(int i, int dim) const { return arguments->operands[i].strides[dim]; }
    static OPSMITH_DEVICE bool has(unsigned mask, int i) {
        return kBatch >= kShortestChunkedBatch && mask >> i & 1;
    }
    OPSMITH_DEVICE bool is_chunked(int i) const { return has(mapping().batch.chunked, i); }

    static OPSMITH_DEVICE M& entered(M& maths, int k) {
        if constexpr (M::kHasTables) maths.enter(k);
        return maths;
    }

    // The index of a batch's first element along a dimension of `count` batches. Its bound spares tests of
    // range. If nvcc knew its low bits, it would turn sums with it into unions, and no longer cancel them.
    OPSMITH_DEVICE unsigned index_of(unsigned number, int batch, Index count) const {
        unsigned index = number * batch;
#if defined(OPSMITH_NVIDIA) && defined(OPSMITH_FIXED_WORDS)
        if (M::kHasTables && batch > 1) asm("" : "+r"(index));
        if (M::kHasTables && (batch == 1 || mapping().batch.shifted) && count > 1)
            __builtin_assume(index <= unsigned(count - 1) * batch);
#endif
        return index;
    }

    // The operands from `first` on. batch_of(i) says where operand i's elements are.
    template <int kReals, int kIntegers, class Locate> OPSMITH_DEVICE auto read(int first, Locate batch_of) {
        Inputs<kReals, kIntegers> inputs = {};
        for_each<kReals>([&](int n) OPSMITH_INLINE {
            const int i = first + n, side = i > 0 && has(mapping().batch.paired, i - 1);
            const Scattered batch = batch_of(i - side);
            Real values[kBatch];
            if (side || has(mapping().batch.paired, i))
                load_reals<kBatch>(*batch.operand, Alternating{{*batch.operand, batch.offsets[0]}, side},
                                   values);
            else if (has(mapping().batch.twos, i))
                load_reals<kBatch, ByteFloats>(*batch.operand, InTwos{batch}, values);
            else if (is_chunked(i))
                load_reals<kBatch, ByteFloats>(*batch.operand,
                                               Neighbours<kBatch>{*batch.operand, batch.offsets[0]}, values);
            else
                load_reals<kBatch, ByteFloats>(*batch.operand, batch, values);
            for_each<kBatch>([&](int k) OPSMITH_INLINE { inputs.reals[k][n] = values[k]; });
        });
        for_each<kIntegers>([&](int n) OPSMITH_INLINE {
            const Scattered batch = batch_of(first + kReals + n);
            const bool is_index = batch.operand->dtype == DType::none;
            const bool is_short = has(mapping().batch.indices, first + kReals + n);
            Index values[kBatch];
            if (is_chunked(first + kReals + n))
                load_integers<kBatch>(*batch.operand, Neighbours<kBatch>{*batch.operand, batch.offsets[0]},
                                      values);
            else if (!is_index)
                load_integers<kBatch>(*batch.operand, batch, values);
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                inputs.integers[k][n] = !is_index  ? values[k]
                                        : is_short ? int(batch.offsets[k])
                                                   : batch.offsets[k];
            });
        });
        return inputs;
    }

    // The n-th of each element's results.
    template <int kOutputs>
    OPSMITH_DEVICE void write(int n, const Scattered& batch, const Real (*results)[kOutputs]) const {
        Real values[kBatch];
        OPSMITH_EACH(k, kBatch) values[k] = results[k][n];
        if constexpr (kBatch >= kShortestChunkedBatch) {
            if (is_chunked(Order<M>::kResults + n))
                return store_neighbours<kBatch, ByteFloats>(*batch.operand, batch.offsets[0], values);
        }
        store_reals<kBatch, M::kBlends, ByteFloats>(*batch.operand, batch.offsets, values);
    }
};

} // namespace opsmith

// There is no general kernel, but only an address for the tables.
#if defined(OPSMITH_FIXED_WORDS)
#define OPSMITH_SPECIALISED_KERNEL OPSMITH_KERNEL
#elif defined(OPSMITH_HOST_PASS)
#define OPSMITH_SPECIALISED_KERNEL(name, ...) static const NoGeneralKernel name = {#name};
#else
#define OPSMITH_SPECIALISED_KERNEL(name, ...)
#endif
