// The teams and ranks schedules: neighbouring threads share a row, and sweep it straight from memory
// (mapping.h). Each of them also has one place of the row, such as a rank (plan/teams.py).
//
// `teams` is always specialised, and holds a short row in registers. `ranks` is its
// general kernel, with batches of one.
#pragma once

#include "batches.h"
#include "ranking.h"

namespace opsmith {

template <class M> class Teams : Batches<M, TeamMapping> {
    using Base = Batches<M, TeamMapping>;
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    using Base::arguments, Base::entered, Base::index_of, Base::kBatch, Base::mapping, Base::operand,
        Base::stride;
    using Scattered = typename Base::Scattered;
    static constexpr int kWritten = M::kResults + M::kSideResults, kOutputs = kWritten + M::kSums;
    static constexpr int kUnrolled = OPSMITH_FIXED_UP_TO(kUnrolledTurns, TeamMapping, turns);
    static constexpr int kIntegerInputs = M::kIndices + M::kIntegers;
    using Inputs = typename Base::template Inputs<At::kIndices, kIntegerInputs>;
    static_assert(M::kScans == 0);

    M maths;
    Index row_offsets[At::kEnd], offsets[At::kEnd];
    Inputs held[kUnrolled];
    int lane;
    bool has_row; // A team without one goes through the last row's motions, since others shuffle with it.
    Real sums[kAtLeastOne<M::kSums>][kBatch] = {};

    // Shared memory has the values that places share, then each wave's totals, then the keys of a ranking.
    OPSMITH_DEVICE Real* seats() const {
        return reinterpret_cast<Real*>(shared_memory()) + M::kSharedValues * kDirectThreads;
    }
    OPSMITH_DEVICE unsigned* keys() const {
        return reinterpret_cast<unsigned*>(seats() + M::Stages::kTerms * kTeamWaves);
    }

    OPSMITH_DEVICE bool is_held() const { return kSpecialised && mapping().turns == kUnrolled; }
    OPSMITH_DEVICE int place() const { return lane < mapping().places ? lane : mapping().places - 1; }
    OPSMITH_DEVICE Index place_stride(int i) const {
        return mapping().places > 1 ? stride(i, mapping().rank) : 0;
    }
    OPSMITH_DEVICE int first_column(int turn) const { return (turn * mapping().lanes + lane) * kBatch; }
    OPSMITH_DEVICE bool has_batch(int turn) const {
        return mapping().turns * mapping().lanes * kBatch == mapping().columns ||
               first_column(turn) < mapping().columns;
    }

    // Calls visit(dim, index) for the dimensions from `first` up to `end`, which `number` counts along.
    template <class Visit> OPSMITH_DEVICE void split(int number, int first, int end, Visit visit) {
        OPSMITH_FOLDED for (int dim = first; dim < end; ++dim) {
            reread_into(arguments);
            const Division<int> place = divide(number, mapping().dims[dim]);
            visit(dim, index_of(dim + 1 < end ? place.remainder : number, dim ? 1 : kBatch,
                                dim + 1 < end || first == 0 ? mapping().dims[dim].size : 0));
            number = place.quotient;
        }
    }

    OPSMITH_DEVICE void start_row(int row) {
        const int rows = int(live(arguments).mapping.rows);
        has_row = mapping().lanes == kDirectThreads || row < rows;
        for_each<At::kSums>([&](int i) OPSMITH_INLINE {
            row_offsets[i] = i < At::kRowReals ? 0 : place() * place_stride(i);
        });
        split(has_row ? row : rows - 1, mapping().column_rank, mapping().rank,
              [&](int dim, unsigned index) OPSMITH_INLINE {
                  for_each<At::kSums>([&](int i)
                                          OPSMITH_INLINE { row_offsets[i] += index * stride(i, dim); });
              });
        if (is_held()) for_each<kUnrolled>([&](int turn) OPSMITH_INLINE { held[turn] = read(turn); });
        Real reals[kAtLeastOne<M::kRowReals>] = {};
        Index integers[kAtLeastOne<M::kRowIntegers>] = {};
        for_each<M::kRowReals>([&](int n) OPSMITH_INLINE {
            reals[n] =
                load_real<Real, ByteFloats>(operand(At::kRowReals + n), row_offsets[At::kRowReals + n]);
        });
        for_each<M::kRowIntegers>([&](int n) OPSMITH_INLINE {
            integers[n] = load_integer(operand(At::kRowIntegers + n), row_offsets[At::kRowIntegers + n]);
        });
        if constexpr (M::kSharedValues > 0) maths.places = {int(threadIdx.x) - lane, mapping().places};
        entered(maths, 0).start(live(arguments).scalars, reals, integers);
    }

    OPSMITH_DEVICE void find_batch(int turn) {
        for_each<At::kRowResults>([&](int i) OPSMITH_INLINE { offsets[i] = row_offsets[i]; });
        split(has_batch(turn) ? turn * mapping().lanes + lane : 0, 0, mapping().column_rank,
              [&](int dim, unsigned index) OPSMITH_INLINE {
                  for_each<At::kRowResults>([&](int i)
                                                OPSMITH_INLINE { offsets[i] += index * stride(i, dim); });
              });
    }

    OPSMITH_DEVICE Scattered batch_of(int i) {
        reread_into(arguments);
        Scattered batch = {pointer_to(operand(i)), {}};
        for_each<kBatch>([&](int k) OPSMITH_INLINE { batch.offsets[k] = offsets[i] + k * stride(i, 0); });
        return batch;
    }

    OPSMITH_DEVICE Inputs read(int turn) {
        find_batch(turn);
        return Base::template read<At::kIndices, kIntegerInputs>(
            0, [&](int i) OPSMITH_INLINE { return batch_of(i); });
    }

    // Calls visit(turn, inputs) for each of this thread's batches.
    template <class Visit> OPSMITH_DEVICE void walk(Visit visit) {
        if (is_held()) {
            for_each<kUnrolled>([&](int turn) OPSMITH_INLINE { find_batch(turn), visit(turn, held[turn]); });
        } else {
            OPSMITH_ROLLED for (int turn = 0; turn < mapping().turns; ++turn) visit(turn, read(turn));
        }
    }

    OPSMITH_DEVICE void write_batch(int turn, const Inputs& inputs) {
        Real results[kBatch][kOutputs];
        for_each<kBatch>([&](int k) OPSMITH_INLINE {
            entered(maths, k).results(inputs.reals[k], inputs.integers[k], results[k]);
        });
        if (!has_row || !has_batch(turn)) return;
        for_each<kWritten>([&](int n)
                               OPSMITH_INLINE { this->write(n, batch_of(At::kResults + n), results); });
        OPSMITH_EACH(s, M::kSums)
            OPSMITH_EACH(k, kBatch) sums[s][k] += results[k][kWritten + s];
    }

    template <class Stage> OPSMITH_DEVICE void reduce_in_team(Real* totals) const {
        reduce_in_wave<Stage>(totals, mapping().lanes);
        if (M::kRanks || mapping().lanes <= wave_size()) return;
        const int own = threadIdx.x / wave_size(), first = (threadIdx.x - lane) / wave_size();
        if (threadIdx.x % wave_size() == 0)
            OPSMITH_EACH(t, Stage::kTerms) seats()[t * kTeamWaves + own] = totals[t];
        __syncthreads();
        OPSMITH_EACH(t, Stage::kTerms) {
            const Real* const seat = seats() + t * kTeamWaves + first;
            totals[t] = seat[0];
            for (int wave = 1; wave < mapping().lanes / wave_size(); ++wave)
                totals[t] = Stage::combine(t, totals[t], seat[wave]);
        }
        __syncthreads();
    }

    // The column that has this thread's place in the order of term t.
    template <class Stage> OPSMITH_DEVICE int rank(int t) {
        Ranking<kBatch, kUnrolled> ranking = {keys() + threadIdx.x, lane, mapping().lanes, mapping().turns};
        walk([&](int turn, const auto& inputs) OPSMITH_INLINE {
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                Real terms[Stage::kTerms];
                entered(maths, k).terms(Stage{}, inputs.reals[k], inputs.integers[k], terms);
                ranking.enter(turn, k, terms[t], has_batch(turn));
            });
        });
        return ranking.column_at(place(), mapping().places);
    }

    template <class Stage> OPSMITH_DEVICE void reduce() {
        Real totals[Stage::kTerms];
        LongSum<Real> running[Stage::kTerms];
        OPSMITH_EACH(t, Stage::kTerms) running[t].recent = Stage::template identity<Real>(t);
        const auto is_long = [&](int t)
                                 OPSMITH_INLINE { return Stage::rounds_off(t) && mapping().turns > 16; };
        // Before the sweep, which may write over the keys' inputs.
        int columns[Stage::kTerms] = {};
        for_each<M::kRanks ? Stage::kTerms : 0>([&](int t) OPSMITH_INLINE {
            if (Stage::is_ranked(t)) columns[t] = rank<Stage>(t);
        });
        walk([&](int turn, const auto& inputs) OPSMITH_INLINE {
            Real terms[kBatch][Stage::kTerms];
            for_each<kBatch>([&](int k) OPSMITH_INLINE {
                entered(maths, k).terms(Stage{}, inputs.reals[k], inputs.integers[k], terms[k]);
            });
            OPSMITH_EACH(t, Stage::kTerms) {
                OPSMITH_EACH(k, kBatch - 1) terms[0][t] = Stage::combine(t, terms[0][t], terms[k + 1][t]);
                if (has_batch(turn)) running[t].recent = Stage::combine(t, running[t].recent, terms[0][t]);
                if (is_long(t)) running[t].settle();
            }
            if constexpr (M::kEarlyResults && Stage::kNumber == M::Stages::kCount - 1)
                write_batch(turn, inputs);
        });
        OPSMITH_EACH(t, Stage::kTerms)
            totals[t] = Stage::is_ranked(t) ? 0 : is_long(t) ? running[t].value() : running[t].recent;
        reduce_in_team<Stage>(totals);
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::is_ranked(t) ? Real(columns[t]) : totals[t];
        maths.finish(Stage{}, totals);
    }

    template <class... Stage> OPSMITH_DEVICE void run_row(StageList<Stage...>) {
        (reduce<Stage>(), ...);
        if constexpr (kOutputs > 0 && !M::kEarlyResults)
            walk([&](int turn, const auto& inputs) OPSMITH_INLINE { write_batch(turn, inputs); });
        if constexpr (M::kRowResults > 0) {
            Real results[M::kRowResults];
            maths.row_results(results);
            for_each<M::kRowResults>([&](int n) OPSMITH_INLINE {
                const int i = At::kRowResults + n;
                if (has_row && lane < (place_stride(i) ? mapping().places : 1))
                    store_real<M::kBlends, ByteFloats>(operand(i), row_offsets[i], results[n]);
            });
        }
    }

    // While it works on one row, a team has its next on the way to the cache.
    OPSMITH_DEVICE void read_ahead(int row) {
        for_each<M::kFull>([&](int i) OPSMITH_INLINE {
            Index offset = first_column(0);
            split(row, mapping().column_rank, mapping().rank,
                  [&](int dim, unsigned index) OPSMITH_INLINE { offset += index * stride(i, dim); });
            if (this->is_chunked(i) && row < live(arguments).mapping.rows && has_batch(0))
                prefetch(operand(i).data + offset * mapping().element_bytes);
        });
    }

    OPSMITH_DEVICE explicit Teams(const ArgumentsOf<M, TeamMapping>& given)
        : Base(given), lane(threadIdx.x & (mapping().lanes - 1)) {
        const int slots = kDirectThreads / mapping().lanes, slot = threadIdx.x / unsigned(mapping().lanes);
        const int first = blockIdx.x * slots;
        if constexpr (M::kSums == 0) {
            start_row(first + slot), run_row(typename M::Stages{});
        } else {
            const int teams = gridDim.x * slots;
            OPSMITH_ROLLED for (int row = first; row < int(live(arguments).mapping.rows); row += teams)
                read_ahead(row + slot + teams),
                start_row(row + slot), run_row(typename M::Stages{});
            // Each team leaves one row of partial sums, for a fold to add up.
            const Index start = Index(first + slot) * mapping().columns + first_column(0);
            for_each<M::kSums>([&](int s) OPSMITH_INLINE {
                if (!is_given(operand(At::kSums + s)) || !has_batch(0)) return;
                OPSMITH_EACH(k, kBatch) at<float>(operand(At::kSums + s), start + k) = sums[s][k];
            });
        }
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M, TeamMapping>& arguments) { Teams{arguments}; }
};

} // namespace opsmith

#define OPSMITH_TEAMS_KERNEL(name, Math, Format)                                                             \
    OPSMITH_SPECIALISED_KERNEL(name, OPSMITH_BLOCKS_OF(kDirectThreads, kTeamBlocks), Math, TeamMapping,      \
                               Teams<Math>::run)
// Like a scalar kernel, it learns its tensors' formats when it runs.
#define OPSMITH_RANKS_KERNEL(name, Math, Format)                                                             \
    OPSMITH_KERNEL(name, kDirectThreads, Math, TeamMapping, Teams<Math>::run)
