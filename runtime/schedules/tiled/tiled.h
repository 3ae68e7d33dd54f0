// The tiled and scalar schedules serve any pattern in any layout (mapping.h). Each stage sweeps a thread's
// elements.
//
// Where a block or a cluster has room for whole rows, they stay in shared memory between the sweeps. Where
// few long rows need more blocks than that, one launch leaves partial results for a stage, and the next
// combines them.
#pragma once

#include "sweep.h"

// A thread that combines partial results waits for its loads, so it should have many under way.
#if defined(OPSMITH_FIXED_WORDS) && !defined(OPSMITH_EMULATOR)
#define OPSMITH_PARTIALS _Pragma("unroll 8")
#else
#define OPSMITH_PARTIALS OPSMITH_IN_TWOS
#endif

namespace opsmith {

template <class M, class Format, class Mapping> class Tiled : Sweeper<M, Format, Mapping> {
    using Base = Sweeper<M, Format, Mapping>;
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    using Base::arguments, Base::cursor, Base::mapping, Base::maths, Base::offset, Base::operand,
        Base::refresh, Base::row_dims, Base::summary, Base::team;
    template <class Stage> using Totals = typename Base::template Totals<Stage>;
    static constexpr int kStages = M::Stages::kCount, kTerms = M::Stages::kTerms;
    static constexpr int kValues = kTerms + kSummaryValues<M>;

    OPSMITH_DEVICE explicit Tiled(const ArgumentsOf<M, Mapping>& given) : Base(given) {}

    OPSMITH_DEVICE bool has_row() const { return cursor.exists(row_dims()); }

    // Whether it is the first of the threads that differ only in other dimensions than these.
    OPSMITH_DEVICE bool is_first_of(unsigned dims) const {
        bool is_first = cursor.exists(dims);
        OPSMITH_EACH(dim, kTileDims) is_first &= (dims >> dim & 1) | (cursor.places[dim] == 0);
        return is_first;
    }
    OPSMITH_DEVICE bool leads(unsigned dims) const {
        return is_first_of(dims) && !cursor.is_in_overlap(mapping());
    }

    OPSMITH_DEVICE auto source_of(const Operand& own, int i) const {
        if constexpr (Base::kStaged)
            return TileWalker<Format>{cursor.address(mapping().buffers[i], i), 0, 0};
        else
            return InTensor{own, offset(i)};
    }

    OPSMITH_DEVICE void start_row() {
        Real reals[kAtLeastOne<M::kRowReals>] = {};
        Index integers[kAtLeastOne<M::kRowIntegers>] = {};
        if (M::kRowReals + M::kRowIntegers > 0 && has_row()) {
            OPSMITH_EACH(k, M::kRowReals) {
                const int i = At::kRowReals + k;
                load_reals<1, ByteFloats>(operand(i), source_of(operand(i), i), reals + k);
            }
            OPSMITH_EACH(k, M::kRowIntegers) {
                const int i = At::kRowIntegers + k;
                if (operand(i).dtype == DType::none)
                    integers[k] = offset(i);
                else
                    load_integers<1>(operand(i), source_of(operand(i), i), integers + k);
            }
        }
        summary = {};
        maths.start(live(arguments).scalars, reals, integers);
    }

    // The values are the terms of all stages, and then those of a summary. Share -1 has the row's totals.
    OPSMITH_DEVICE Real* partials(int share) const {
        return reinterpret_cast<Real*>(live(arguments).mapping.partials) +
               ((share + 1) * kValues * mapping().rows + cursor.row(mapping()));
    }

    template <int kCount> OPSMITH_DEVICE void leave(int share, int first_value, const Real* values) const {
        if (!leads(row_dims())) return;
        Real* const first = partials(share);
        OPSMITH_EACH(i, kCount) first[(first_value + i) * mapping().rows] = values[i];
    }

    // Leaves what the whole block has seen of a row, given its `total` of the summarised term.
    OPSMITH_DEVICE void leave_summary(Real total) {
        Real count = summary.count;
        team().template reduce_in_block<Sums<1>>(kTerms, &count);
        summary.follow(total, count);
        Real values[kSummaryValues<M>] = {count, summary.centre};
        OPSMITH_EACH(k, kSummarySums<M>) values[2 + k] = summary.sums[k].value();
        team().template reduce_in_block<Sums<kSummarySums<M>>>(kTerms + 1, values + 2);
        leave<kSummaryValues<M>>(cursor.share, kTerms, values);
    }

    template <class Stage> OPSMITH_DEVICE void add_summary(Summary<M>& part, Totals<Stage>& totals) const {
        part.move_to(maths.shortcut_centre());
        OPSMITH_EACH(t, Stage::kTerms) totals.add(t, part.total(t));
    }

    template <class Stage> OPSMITH_DEVICE void add_partials(int first_term, Totals<Stage>& totals) const {
        if (!has_row()) return;
        const Real* const first = partials(0);
        OPSMITH_PARTIALS for (int share = team().member; share < mapping().partial_shares;
                              share += mapping().seating.members) {
            const auto value = [&](int i)
                                   OPSMITH_INLINE { return first[(share * kValues + i) * mapping().rows]; };
            if constexpr (Stage::kNumber == M::kShortcutStage + 1) {
                Summary<M> left;
                left.count = value(kTerms), left.centre = value(kTerms + 1);
                OPSMITH_EACH(k, kSummarySums<M>) left.sums[k].settled = value(kTerms + 2 + k);
                add_summary(left, totals);
            } else {
                OPSMITH_EACH(t, Stage::kTerms) totals.add(t, value(first_term + t));
            }
        }
    }

    template <class Stage> OPSMITH_DEVICE void add_own_terms(Totals<Stage>& totals) {
        if constexpr (Stage::kNumber == M::kShortcutStage + 1) {
            if (this->summarises()) return add_summary(summary, totals);
        }
        if constexpr (Stage::kNumber == 0 && M::kMaySkipFirstSweep) {
            if (!sweeps_first()) return;
        }
        this->template sweep<Stage, M::kEarlyResults && Stage::kNumber == kStages - 1>(totals);
    }

    // Threads that go from tile to tile together must all sweep, or none.
    OPSMITH_DEVICE bool sweeps_first() {
        if (mapping().holds) return maths.needs_first_sweep;
        if (has_row() && maths.needs_first_sweep) shared_tile_table().is_needed = true;
        __syncthreads();
        return shared_tile_table().is_needed;
    }

    // Returns whether this launch goes on to the next stage. `first_term` counts the earlier stages' terms.
    template <class Stage> OPSMITH_DEVICE bool reduce(int& first_term) {
        constexpr int kPhase = Stage::kNumber - (Stage::kNumber == M::kShortcutStage + 1);
        const int phase = mapping().phase;
        const bool is_one_launch = phase == kAllPhases;
        Real totals[Stage::kTerms] = {};
        Totals<Stage> running;
        if (!is_seldom(!is_one_launch) || (phase == kPhase && !mapping().combines)) {
            add_own_terms(running);
        } else if (phase == kPhase) {
            add_partials(first_term, running);
        } else if (phase < kPhase) {
            return false;
        }
        refresh();
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = running.value(t);
        if (mapping().meets && phase <= kPhase)
            team().template reduce<Stage, Stage::kNumber == 0>(first_term, totals);
        if (is_seldom(!is_one_launch)) {
            if (phase == kPhase)
                leave<Stage::kTerms>(mapping().combines ? -1 : cursor.share, first_term, totals);
            if (phase == kPhase && !mapping().combines) {
                if constexpr (Stage::kNumber == M::kShortcutStage) leave_summary(totals[M::kShortcutTerm]);
                return false;
            }
            if (phase > kPhase && has_row())
                OPSMITH_EACH(t, Stage::kTerms) totals[t] = partials(-1)[(first_term + t) * mapping().rows];
        }
        maths.finish(Stage{}, totals);
        first_term += Stage::kTerms;
        return true;
    }

    // A family is held through all its stages.
    template <class Stage> OPSMITH_DEVICE void reduce_in_family(int& first_term) {
        Real totals[Stage::kTerms];
        Totals<Stage> running;
        constexpr bool kIsAcross = M::kAcrossRows >> Stage::kNumber & 1;
        if constexpr (!kIsAcross) this->template sweep<Stage, false>(running);
        refresh();
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = running.value(t);
        if constexpr (kIsAcross) {
            constexpr bool kIsFirst = (M::kAcrossRows & ((Word(1) << Stage::kNumber) - 1)) == 0;
            if (is_first_of(row_dims())) maths.terms(Stage{}, nullptr, nullptr, totals);
            team().template reduce<Stage, kIsFirst>(first_term, totals);
        } else {
            this->team_within_family().template reduce_in_block<Stage>(first_term, totals);
        }
        maths.finish(Stage{}, totals);
        first_term += Stage::kTerms;
    }

    OPSMITH_DEVICE void write_row_results() {
        refresh();
        if (mapping().phase == kStages || (cursor.share != 0 && !M::kAcrossRows) || !leads(row_dims()))
            return;
        Real results[M::kRowResults];
        maths.row_results(results);
        OPSMITH_EACH(k, M::kRowResults) {
            if (M::kFamilyResults >> k & 1 && (cursor.share != 0 || !leads(mapping().kept))) continue;
            store_real<M::kBlends, ByteFloats>(operand(At::kRowResults + k), offset(At::kRowResults + k),
                                               results[k]);
        }
    }

    template <class... Stage> OPSMITH_DEVICE void run_stages(StageList<Stage...>) {
        [[maybe_unused]] int first_term = 0;
        if constexpr (M::kAcrossRows != 0)
            (reduce_in_family<Stage>(first_term), ...);
        else if (!(reduce<Stage>(first_term) && ...))
            return;
        if (kStages > 0) Membership{mapping()}.finish();
        if constexpr (M::kRowResults > 0) write_row_results();
        if constexpr (M::kResults + M::kSideResults + M::kSums > 0 && !M::kEarlyResults) {
            Totals<NoStage> none;
            if (kStages == 0 || !mapping().combines) this->template sweep<NoStage, true>(none);
        }
    }

    OPSMITH_DEVICE void run_rows() {
        constexpr unsigned kRowInputs = (1u << At::kResults) - (1u << At::kRowReals);
        const bool holds = kStages == 0 || mapping().holds;
        if (kStages > 0) Membership{mapping()}.open(kStages);
        cursor.find_tile(*arguments);
        this->load(holds ? ~0u
                         : kRowInputs |
                               (kStages == mapping().phase ? M::kResultsRead | Base::kIntegerInputs : 0));
        OPSMITH_ROLLED for (int repeat = 0; repeat < (Base::kStaged ? mapping().repeats : 1); ++repeat) {
            refresh();
            cursor.find_steps(mapping());
            start_row();
            const bool has_seats =
                mapping().seating.seats > 1 || (M::kAcrossRows && mapping().within_family.seats > 1);
            if (kStages > 0 && repeat > 0 && has_seats) __syncthreads(); // the seats have been read
            run_stages(typename M::Stages{});
            cursor.repeat(mapping());
        }
        if (holds) this->write_back();
        if (kStages > 0) Membership{mapping()}.close();
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M, Mapping>& arguments) { Tiled(arguments).run_rows(); }
};

// Two blocks of this many threads leave each 64 registers, or 80. More threads hide more of their waits.
template <class M>
constexpr int kTiledBound = M::kFull < 2 && M::kSums == 0 && Order<M>::kRowReals < 3 ? 512 : kTiledThreads;

} // namespace opsmith

#define OPSMITH_TILED_KERNEL(name, Math, Format)                                                             \
    OPSMITH_KERNEL(name, OPSMITH_BLOCKS_OF(kTiledBound<Math>, 2), Math, StagedMapping,                       \
                   Tiled<Math, Format, StagedMapping>::run)
// A scalar kernel learns its tensors' formats when it runs.
#define OPSMITH_SCALAR_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, kTiledThreads, Math, TileMapping, Tiled<Math, Float32, TileMapping>::run)
