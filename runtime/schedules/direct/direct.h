// The direct and window schedules: from memory to registers and back, with no shared memory (mapping.h).
//
// `direct` is always specialised, so its window is unrolled, and neighbours share their loads and their index
// arithmetic. `window` is its general kernel, with batches of one. A thread reads all that it needs before it
// writes, so a result may lie over an input.
#pragma once

#include "device/neighbours.h"
#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

template <class M> class Direct {
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    static constexpr int kOutputs = At::kSums - At::kResults, kIntegerInputs = M::kIndices + M::kIntegers;
    static constexpr bool kIsPointwise = M::kRowResults == 0;
    static_assert(M::kSums + M::kScans == 0 &&
                  (kIsPointwise ? M::Stages::kCount == 0 : kOutputs == M::kRowResults));

    ArgumentsPointer<ArgumentsOf<M, DirectMapping>> arguments;

    OPSMITH_DEVICE const DirectMapping& mapping() const { return arguments->mapping; }

#if defined(OPSMITH_FIXED_WORDS)
    // The class is also instantiated beside another schedule's kernel, whose words mean something else.
    static constexpr unsigned kFixedBatch = OPSMITH_FIXED_INT(DirectMapping, batch);
    static constexpr int kBatch = kFixedBatch - 1 < kLongestBatch ? kFixedBatch : 1;
#define OPSMITH_FOR_EACH(field) for_each<sizeof(M) ? OPSMITH_FIXED_INT(DirectMapping, field) : 0>
#else
    static constexpr int kBatch = 1;
#define OPSMITH_FOR_EACH(field)                                                                              \
    Loop { mapping().field }
    struct Loop {
        int count;

        template <class Visit> OPSMITH_DEVICE void operator()(Visit visit) const {
            OPSMITH_ROLLED for (int i = 0; i < count; ++i) visit(i);
        }
    };
#endif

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

    Index offsets[At::kEnd][kBatch];
    M maths[kBatch];

    OPSMITH_DEVICE decltype(auto) operand(int i) const { return operand_of(arguments, i); }
    OPSMITH_DEVICE Index stride(int i, int dim) const { return arguments->operands[i].strides[dim]; }
    OPSMITH_DEVICE bool is_chunked(int i) const { return kBatch >= 4 && mapping().chunked >> i & 1; }

    OPSMITH_DEVICE void find_offsets(int k, int first) {
        int rest = mapping().wraps ? first + k : first;
        for_each<At::kEnd>([&](int i) OPSMITH_INLINE { offsets[i][k] = 0; });
        OPSMITH_FOR_EACH(spread)([&](int dim) OPSMITH_INLINE {
            const Division<int> place = divide(rest, mapping().dims[dim]);
            const unsigned index = dim + 1 < mapping().spread ? place.remainder : rest;
            for_each<At::kEnd>([&](int i) OPSMITH_INLINE { offsets[i][k] += index * stride(i, dim); });
            rest = place.quotient;
        });
        for_each<kSpecialised ? At::kEnd : 0>([&](int i) OPSMITH_INLINE {
            if (!mapping().wraps) offsets[i][k] += k * stride(i, 0);
            if (mapping().dense >> i & 1) offsets[i][k] = Index(unsigned(first)) + k;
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

    // The operands from `first` on.
    template <int kReals, int kIntegers> OPSMITH_DEVICE auto read(int first, int tap) {
        Inputs<kReals, kIntegers> inputs = {};
        for_each<kReals>([&](int n) OPSMITH_INLINE {
            const Scattered batch = batch_of(first + n, tap);
            Real values[kBatch];
            if (is_chunked(first + n))
                load_reals<kBatch, ByteFloats>(*batch.operand,
                                               Neighbours<kBatch>{*batch.operand, batch.offsets[0]}, values);
            else
                load_reals<kBatch, ByteFloats>(*batch.operand, batch, values);
            for_each<kBatch>([&](int k) OPSMITH_INLINE { inputs.reals[k][n] = values[k]; });
        });
        for_each<kIntegers>([&](int n) OPSMITH_INLINE {
            const Scattered batch = batch_of(first + kReals + n, tap);
            const bool is_index = batch.operand->dtype == DType::none;
            Index values[kBatch];
            if (is_chunked(first + kReals + n))
                load_integers<kBatch>(*batch.operand, Neighbours<kBatch>{*batch.operand, batch.offsets[0]},
                                      values);
            else if (!is_index)
                load_integers<kBatch>(*batch.operand, batch, values);
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                inputs.integers[k][n] = is_index ? batch.offsets[k] : values[k];
            });
        });
        return inputs;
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

    OPSMITH_DEVICE void write(int n, const Real (*results)[kOutputs]) {
        const Scattered batch = batch_of(At::kResults + n, 0);
        Real values[kBatch];
        OPSMITH_EACH(k, kBatch) values[k] = results[k][n];
        if constexpr (kBatch >= 4) {
            if (is_chunked(At::kResults + n))
                return store_neighbours<kBatch, ByteFloats>(*batch.operand, batch.offsets[0], values);
        }
        store_reals<kBatch, M::kBlends, ByteFloats>(*batch.operand, batch.offsets, values);
    }

    OPSMITH_DEVICE Direct(const ArgumentsOf<M, DirectMapping>& given, int first) : arguments(&given) {
        for_each<kBatch>([&](int k) OPSMITH_INLINE { find_offsets(k, first); });
        const auto of_rows = read<M::kRowReals, M::kRowIntegers>(At::kRowReals, 0);
        for_each<kBatch>([&](int k) OPSMITH_INLINE {
            if (k > 0 && mapping().is_in_one_row)
                maths[k] = maths[0];
            else
                maths[k].start(live(arguments).scalars, of_rows.reals[k], of_rows.integers[k]);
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
        for_each<kOutputs>([&](int n) OPSMITH_INLINE { write(n, results); });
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

// There is no general kernel, but only an address for the tables.
#if defined(OPSMITH_FIXED_WORDS)
#define OPSMITH_DIRECT_KERNEL OPSMITH_WINDOW_KERNEL
#elif defined(OPSMITH_HOST_PASS)
#define OPSMITH_DIRECT_KERNEL(name, Math, Format) static const NoGeneralKernel name = {#name};
#else
#define OPSMITH_DIRECT_KERNEL(name, Math, Format)
#endif
