// The list schedule: a pointwise pass over many dense items in one launch (mapping.h).
//
// The thread that writes an element is the one that read it, so a result may lie over an input.
#pragma once

#include "device/access.h"
#include "mapping.h"

namespace opsmith {

template <class M> class ListItem {
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    static constexpr int kOutputs = M::kResults + M::kSideResults;
    static_assert(M::Stages::kCount == 0 && M::kIndices + M::kRowResults + M::kSums + M::kScans == 0);

    // A block's threads take neighbouring elements, so those of one thread lie a block apart.
    struct Elements {
        const Operand& operand;
        Index first;

        template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
            return at<Stored>(operand, first + k * kListThreads);
        }
    };

    const ArgumentsOf<M, ListMapping>& arguments;
    int item = 0; // its first word
    M maths;

    OPSMITH_DEVICE ListWord word(int position) const { return arguments.mapping.words[item + position]; }

    OPSMITH_DEVICE Operand operand(int i) const {
        const Operand& shared = arguments.operands[i];
        return {word(arguments.mapping.word_of[i]).address,
                shared.dtype,
                shared.fill,
                {},
                shared.alpha,
                shared.beta};
    }

    OPSMITH_DEVICE explicit ListItem(const ArgumentsOf<M, ListMapping>& given) : arguments(given) {
        const ListMapping& mapping = given.mapping;
        int found = 0;
        OPSMITH_ROLLED for (int step = 64; step > 0; step /= 2) {
            const int next = found + step;
            if (next < mapping.items &&
                mapping.words[next * mapping.item_words + ListMapping::kFirstBlock].number <= blockIdx.x)
                found = next;
        }
        item = found * mapping.item_words;

        Real reals[kAtLeastOne<M::kRowReals>] = {};
        Index integers[kAtLeastOne<M::kRowIntegers>] = {};
        OPSMITH_EACH(i, M::kRowReals) reals[i] = load_real<Real, ByteFloats>(operand(At::kRowReals + i), 0);
        OPSMITH_EACH(i, M::kRowIntegers) integers[i] = load_integer(operand(At::kRowIntegers + i), 0);
        maths.start(given.scalars, reals, integers);
    }

    template <int kCount> OPSMITH_DEVICE void compute(Index first) const {
        Real inputs[kAtLeastOne<At::kIndices>][kCount], outputs[kOutputs][kCount];
        Index integers[kAtLeastOne<M::kIntegers>][kCount], offsets[kCount];
        OPSMITH_EACH(i, At::kIndices) {
            const Operand own = operand(i);
            load_reals<kCount, ByteFloats>(own, Elements{own, first}, inputs[i]);
        }
        OPSMITH_EACH(i, M::kIntegers) {
            const Operand own = operand(At::kIntegers + i);
            load_integers<kCount>(own, Elements{own, first}, integers[i]);
        }
        OPSMITH_EACH(k, kCount) {
            Real in[kAtLeastOne<At::kIndices>] = {}, out[kOutputs];
            Index whole[kAtLeastOne<M::kIntegers>] = {};
            OPSMITH_EACH(i, At::kIndices) in[i] = inputs[i][k];
            OPSMITH_EACH(i, M::kIntegers) whole[i] = integers[i][k];
            maths.results(in, whole, out);
            OPSMITH_EACH(i, kOutputs) outputs[i][k] = out[i];
            offsets[k] = first + k * kListThreads;
        }
        OPSMITH_EACH(i, kOutputs)
            store_reals<kCount, M::kBlends, ByteFloats>(operand(At::kResults + i), offsets, outputs[i]);
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M, ListMapping>& arguments) {
        const ListItem own(arguments);
        const Index start = (blockIdx.x - own.word(ListMapping::kFirstBlock).number) * kListTile;
        const Index end = Integers::min(start + kListTile, own.word(ListMapping::kLength).number);
        Index first = start + threadIdx.x;
        OPSMITH_ROLLED for (; first + (kListBatch - 1) * kListThreads < end;
                            first += kListBatch * kListThreads) own.template compute<kListBatch>(first);
        OPSMITH_ROLLED for (; first < end; first += kListThreads) own.template compute<1>(first);
    }
};

} // namespace opsmith

// Like a scalar kernel, it learns its tensors' formats when it runs.
#define OPSMITH_LIST_KERNEL(name, Math, Format)                                                              \
    OPSMITH_KERNEL(name, kListThreads, Math, ListMapping, ListItem<Math>::run)
