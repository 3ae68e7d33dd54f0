// The direct and window schedules: from memory to registers and back, with no shared memory (mapping.h).
//
// `direct` is always specialised, so its window is unrolled, and neighbours share their loads and their index
// arithmetic. `window` is its general kernel, with batches of one. A thread reads all that it needs before it
// writes, so a result may lie over an input.
#pragma once

#include "batches.h"

namespace opsmith {

template <class M> class Direct : Batches<M, DirectMapping> {
    using Base = Batches<M, DirectMapping>;
    using Real = typename M::Real;
    using At = Order<M>;
    using Base::arguments, Base::entered, Base::index_of, Base::kBatch, Base::mapping, Base::operand,
        Base::stride;
    using Scattered = typename Base::Scattered;
    static constexpr int kOutputs = At::kSums - At::kResults, kIntegerInputs = M::kIndices + M::kIntegers;
    static constexpr bool kIsPointwise = M::kRowResults == 0;
    static_assert(M::kSums + M::kScans == 0 &&
                  (kIsPointwise ? M::Stages::kCount == 0 : kOutputs == M::kRowResults));

#if defined(OPSMITH_FIXED_WORDS)
#define OPSMITH_FOR_EACH(field) for_each<sizeof(M) ? OPSMITH_FIXED_INT(DirectMapping, field) : 0>
#else
#define OPSMITH_FOR_EACH(field)                                                                              \
    Loop { mapping().field }
    struct Loop {
        int count;

        template <class Visit> OPSMITH_DEVICE void operator()(Visit visit) const {
            OPSMITH_ROLLED for (int i = 0; i < count; ++i) visit(i);
        }
    };
#endif

    Index offsets[At::kEnd][kBatch];
    M maths[kBatch];

    OPSMITH_DEVICE void find_offsets(int k, int first) {
        const int run = kBatch > 1 ? mapping().run : 1;
        if (k % run)
            return for_each<At::kEnd>(
                [&](int i) OPSMITH_INLINE { offsets[i][k] = offsets[i][k - 1] + stride(i, 0); });
        int rest = unsigned(first) / run + k / run;
        for_each<At::kEnd>([&](int i) OPSMITH_INLINE { offsets[i][k] = 0; });
        OPSMITH_FOR_EACH(spread)([&](int dim) OPSMITH_INLINE {
            const Division<int> place = divide(rest, mapping().dims[dim]);
            const unsigned index = index_of(dim + 1 < mapping().spread ? place.remainder : rest,
                                            dim ? 1 : run, mapping().dims[dim].size);
            for_each<At::kEnd>([&](int i) OPSMITH_INLINE { offsets[i][k] += index * stride(i, dim); });
            rest = place.quotient;
        });
        for_each<kSpecialised ? At::kEnd : 0>([&](int i) OPSMITH_INLINE {
            if (mapping().dense >> i & 1 && (operand(i).dtype != DType::none || run < kBatch))
                offsets[i][k] = Index(unsigned(first)) + k;
        });
    }

    // Operand i's batch, at the window's element `tap`.
    OPSMITH_DEVICE Scattered batch_of(int i, int tap) {
        reread_into(arguments);
        Index shift = 0;
        if (i < At::kRowReals) {
            OPSMITH_FOR_EACH(window_rank)([&](int n) OPSMITH_INLINE {
                const Division<int> place = divide(tap, mapping().dims[mapping().spread + n]);
                shift += place.remainder * stride(i, mapping().spread + n), tap = place.quotient;
            });
        }
        Scattered batch = {pointer_to(operand(i)), {}};
        for_each<kBatch>([&](int k) OPSMITH_INLINE { batch.offsets[k] = offsets[i][k] + shift; });
        return batch;
    }

    template <int kReals, int kIntegers> OPSMITH_DEVICE auto read(int first, int tap) {
        return Base::template read<kReals, kIntegers>(first,
                                                      [&](int i) OPSMITH_INLINE { return batch_of(i, tap); });
    }

    template <class Stage> OPSMITH_DEVICE void reduce() {
        Real totals[kBatch][Stage::kTerms];
        OPSMITH_EACH(k, kBatch)
            OPSMITH_EACH(t, Stage::kTerms) totals[k][t] = Stage::template identity<Real>(t);
        // By for_each, a window would take ten times as long to compile.
        OPSMITH_FOLDED for (int tap = 0; tap < mapping().window; ++tap) {
            const auto inputs = read<At::kIndices, kIntegerInputs>(0, tap);
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                Real terms[Stage::kTerms];
                maths[k].terms(Stage{}, inputs.reals[k], inputs.integers[k], terms);
                OPSMITH_EACH(t, Stage::kTerms) totals[k][t] = Stage::combine(t, totals[k][t], terms[t]);
            });
        }
        for_each<kBatch>([&](int k) OPSMITH_INLINE { maths[k].finish(Stage{}, totals[k]); });
    }

    template <class... Stage> OPSMITH_DEVICE void run_stages(StageList<Stage...>) { (reduce<Stage>(), ...); }

    OPSMITH_DEVICE Direct(const ArgumentsOf<M, DirectMapping>& given, int first) : Base(given) {
        for_each<kBatch>([&](int k) OPSMITH_INLINE { find_offsets(k, first); });
        const auto of_rows = read<M::kRowReals, M::kRowIntegers>(At::kRowReals, 0);
        for_each<kBatch>([&](int k) OPSMITH_INLINE {
            if (k > 0 && mapping().is_in_one_row)
                entered(maths[k] = maths[0], k);
            else
                entered(maths[k], k).start(live(arguments).scalars, of_rows.reals[k], of_rows.integers[k]);
        });
        Real results[kBatch][kOutputs];
        if constexpr (kIsPointwise) {
            const auto inputs = read<At::kIndices, kIntegerInputs>(0, 0);
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                maths[k].results(inputs.reals[k], inputs.integers[k], results[k]);
            });
        } else {
            run_stages(typename M::Stages{});
            for_each<kBatch>([&](int k) OPSMITH_INLINE { maths[k].row_results(results[k]); });
        }
        for_each<kOutputs>([&](int n)
                               OPSMITH_INLINE { this->write(n, batch_of(At::kResults + n, 0), results); });
    }
#undef OPSMITH_FOR_EACH

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M, DirectMapping>& arguments) {
        // The mask tells the compiler that the place has no sign.
        const int first = (blockIdx.x * kDirectThreads + threadIdx.x) * kBatch & 0x7fffffff;
        if (first < int(arguments.mapping.places)) Direct(arguments, first);
    }
};

} // namespace opsmith

// Like a scalar kernel, it learns its tensors' formats when it runs.
#define OPSMITH_WINDOW_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, kDirectThreads, Math, DirectMapping, Direct<Math>::run)

#define OPSMITH_DIRECT_KERNEL(name, Math, Format)                                                            \
    OPSMITH_SPECIALISED_KERNEL(name, kDirectThreads, Math, DirectMapping, Direct<Math>::run)
