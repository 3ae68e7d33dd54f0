// One thread's pass over its elements, tile by tile.
#pragma once

#include "copies.h"
#include "steps.h"
#include "summary.h"

namespace opsmith {

// The sweep that only writes results.
using NoStage = Stage<-1, 0, Sum>;

template <class M, class Format, class Mapping> struct Sweeper {
    using Real = typename M::Real;
    using At = Order<M>;
    static constexpr bool kStaged = kIsStaged<Mapping>;
    static constexpr unsigned kIntegerInputs = ((1u << M::kIntegers) - 1) << At::kIntegers;

    // For a term that does not round off, `recent` is the whole total.
    template <class Stage> struct Totals {
        LongSum<Real> of[Stage::kTerms];

        OPSMITH_DEVICE Totals() {
            OPSMITH_EACH(t, Stage::kTerms) of[t].recent = Stage::template identity<Real>(t);
        }
        OPSMITH_DEVICE void add(int t, Real term) { of[t].recent = Stage::combine(t, of[t].recent, term); }
        OPSMITH_DEVICE void settle() {
            OPSMITH_EACH(t, Stage::kTerms)
                if (Stage::rounds_off(t)) of[t].settle();
        }
        OPSMITH_DEVICE Real value(int t) const { return Stage::rounds_off(t) ? of[t].value() : of[t].recent; }
    };

    ArgumentsPointer<ArgumentsOf<M, Mapping>> arguments;
    Cursor<M, Mapping> cursor;
    M maths;
    Summary<M> summary;
    unsigned buffered = 0; // bit i: input i's tile is in its buffer

    OPSMITH_DEVICE explicit Sweeper(const ArgumentsOf<M, Mapping>& given)
        : arguments(&given), cursor(arguments->mapping) {}

    OPSMITH_DEVICE void refresh() {
        reread_into(arguments);
        cursor.forget();
    }
    OPSMITH_DEVICE const Mapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE decltype(auto) operand(int i) const { return operand_of(arguments, i); }
    OPSMITH_DEVICE Index offset(int i) const { return cursor.offset(*arguments, i); }

    // Those along which threads have different rows.
    OPSMITH_DEVICE unsigned row_dims() const {
        return mapping().kept | (M::kAcrossRows ? mapping().family : 0);
    }

    // The threads that differ only in other dimensions than `dims`.
    OPSMITH_DEVICE Team<Real> team_of(unsigned dims, const Seating& seating) const {
        int places[kTileDims], row = 0, member = 0;
        cursor.find_place(mapping(), places);
        OPSMITH_EACH(k, kTileDims) {
            const int dim = kTileDims - 1 - k, size = mapping().threads[dim].size;
            const bool is_kept = dims >> dim & 1;
            row = is_kept ? row * size + places[dim] : row,
            member = is_kept ? member : member * size + places[dim];
        }
        return {mapping(), seating, row, member, cursor.exists(0)};
    }
    OPSMITH_DEVICE Team<Real> team() const { return team_of(mapping().kept, mapping().seating); }
    OPSMITH_DEVICE Team<Real> team_within_family() const {
        return team_of(row_dims(), mapping().within_family);
    }

    OPSMITH_DEVICE TileCopy copy_of(int i, int overlap = 0) {
        refresh();
        return {
            arguments->operands[i], operand(i).data, mapping().buffers[i], cursor.tile_table(), i, overlap};
    }

    OPSMITH_DEVICE void load(unsigned reads) {
        if constexpr (kStaged) {
            const unsigned wanted = (reads | (reads & mapping().seconds) >> 1) & mapping().copied & ~buffered;
            for_each_bit<At::kResults>(wanted, [&](int i) OPSMITH_INLINE { copy_of(i).request(); });
            buffered |= wanted;
            if (!wanted) return;
            await_copies();
            __syncthreads();
        }
    }

    OPSMITH_DEVICE void write_back() {
        if constexpr (kStaged && M::kResults > 0) {
            if (mapping().in_place) __syncthreads();
            for_each_bit<At::kSideResults>(
                mapping().in_place & ~mapping().seconds, [&](int i) OPSMITH_INLINE {
                    copy_of(i, mapping().overlap).template write_back<typename Format::Bits>();
                });
        }
    }

    // Rows that are held can be swept again, which is cheaper unless it repeats costly functions.
    OPSMITH_DEVICE bool summarises() const { return M::kRepeatsWork || !mapping().holds; }

    // `total` is that of the summarised term, with this batch.
    template <int kCount, class Inputs, int kTerms>
    OPSMITH_DEVICE void summarise(Real total, const Inputs& inputs, const Real (*terms)[kTerms]) {
        if (is_seldom(summary.lags(total))) summary.follow(total, summary.count + kCount);
        summary.count += kCount;
        OPSMITH_EACH(j, kCount) {
            Real weights[M::kSparedTerms];
            maths.shortcut_weights(inputs.reals[j], inputs.integers[j], weights);
            summary.add(terms[j][M::kShortcutTerm], weights);
        }
    }

    template <class Stage, bool kWrites, bool kSteady> OPSMITH_DEVICE void sweep_tile(Totals<Stage>& totals) {
        constexpr bool kSumming = kWrites && M::kSums > 0;
        Steps<M, Format, Mapping, kSteady> steps(live(arguments), cursor);
        // Threads that shuffle sums must all go round together.
        constexpr bool kTogether = kSumming && !kSteady;
        steps.template walk<kWrites, kTogether>([&](auto size, bool exists, bool is_in_tile) OPSMITH_INLINE {
            constexpr int kCount = size.kCount;
            [[maybe_unused]] Real addends[kAtLeastOne<M::kSums>][kCount] = {};
            if (exists) {
                const auto inputs = steps.template read<kCount>();
                if constexpr (Stage::kNumber >= 0) {
                    Real terms[kCount][Stage::kTerms];
                    OPSMITH_EACH(j, kCount)
                        maths.terms(Stage{}, inputs.reals[j], inputs.integers[j], terms[j]);
                    OPSMITH_EACH(t, Stage::kTerms) {
                        Real total = terms[0][t];
                        OPSMITH_EACH(j, kCount - 1) total = Stage::combine(t, total, terms[j + 1][t]);
                        totals.add(t, total);
                    }
                    if constexpr (Stage::kNumber == M::kShortcutStage) {
                        if (summarises()) summarise<kCount>(totals.value(M::kShortcutTerm), inputs, terms);
                    }
                }
                if constexpr (kWrites) steps.template write<kCount>(maths, inputs, addends);
            }
            if constexpr (kSumming) steps.template add_sums<kCount>(addends, is_in_tile);
        });
        if constexpr (kSumming && M::kAcrossRows) {
            // A family's rows are short, so each leaves one partial sum.
            team_within_family().template reduce_in_block<Sums<M::kSums>>(M::Stages::kTerms, steps.sums);
            if (team_within_family().member == 0) steps.leave_sums();
        } else if constexpr (kSumming) {
            steps.leave_sums();
        }
        if constexpr (Stage::kNumber == M::kShortcutStage) {
            if (summarises())
                OPSMITH_EACH(k, kSummarySums<M>) summary.sums[k].settle();
        }
    }

    // Rows that are not held are swept tile by tile. Each sweep starts where the last one ended: that tile is
    // still here, and those before it are in the cache.
    template <class Stage, bool kWrites> OPSMITH_DEVICE void sweep(Totals<Stage>& totals) {
        constexpr unsigned kReads = Stage::kReads | (kWrites ? M::kResultsRead : 0);
        constexpr unsigned kMayVary =
            kReads >> M::kFull << M::kFull | (kWrites ? ((1u << M::kSums) - 1) << At::kSums : 0);
        // Without stages, blocks need not meet, and so each has one piece. A spared stage sweeps only held
        // rows.
        const bool holds = M::Stages::kCount == 0 ||
                           (Stage::kNumber >= 0 && Stage::kNumber == M::kShortcutStage + 1) ||
                           mapping().holds;
        const int direction = cursor.turn > 0 ? -1 : 1;
        while (true) {
            if (!holds) load(kReads | kIntegerInputs);
            refresh();
            if (kStaged && !(mapping().varying & kMayVary))
                sweep_tile<Stage, kWrites, true>(totals);
            else
                sweep_tile<Stage, kWrites, false>(totals);
            if (holds) return;
            if (Stage::kNumber >= 0) totals.settle();
            if (kWrites) write_back();
            const int turn = cursor.turn + direction;
            if (turn < 0 || cursor.piece(mapping(), turn) >= mapping().pieces) return;
            __syncthreads();
            refresh();
            cursor.turn = turn, buffered = 0;
            cursor.find_tile(*arguments);
            cursor.find_steps(mapping());
        }
    }
};

} // namespace opsmith
