// The streamed schedule: each stage sweeps the row in memory, so it serves any length and any layout.
// A pointwise kernel is the case of one long row and no stages.
//
// Few long rows are cut into pieces for many blocks. There is then a launch for each stage, which leaves
// partial results in the workspace, and the blocks of later launches each add those up.
#pragma once

#include "device/reduce.h"
#include "swept_rows.h"

namespace opsmith {

template <class M, class Format, Walk kWalk> class Streamed : SweptRows<M, Format, kWalk> {
    using Rows = SweptRows<M, Format, kWalk>;
    using Real = typename M::Real;
    using Path = typename Rows::Path;
    using Rows::geometry, Rows::kRows, Rows::live, Rows::maths, Rows::path, Rows::refresh, Rows::row,
        Rows::summary;
    static constexpr int kStages = M::Rounds::kCount;
    static constexpr bool kHasResults = M::kResults + M::kSideResults > 0;

    int lane;
    Index piece;

    OPSMITH_DEVICE Streamed(const ArgumentsOf<M>& arguments, Index job) {
        const Geometry& geometry = arguments.geometry;
        const bool lanes_adjacent = geometry.lane_stride == 1 && geometry.lanes > 1;
        const int high = threadIdx.x >> geometry.adjacent_bits,
                  low = threadIdx.x - (high << geometry.adjacent_bits);
        // Jobs go through the rows first, since short runs of different rows may alternate in memory.
        const Division place =
            geometry.row_blocks.size > 1 ? divide(job, geometry.row_blocks) : Division{job, 0};
        lane = lanes_adjacent ? low : high;
        piece = place.quotient;
        Rows::start(arguments, (place.remainder * geometry.slots + (lanes_adjacent ? high : low)) * kRows);
    }

    // Partial results lie as [term][piece][row], with the terms of all stages and then a summary's values.
    OPSMITH_DEVICE Real& partial(int term, Index of_piece, int r) const {
        return static_cast<Real*>(
            geometry()
                .partials)[(term * Index(geometry().partial_count) + of_piece) * geometry().rows + row + r];
    }

    OPSMITH_DEVICE void leave_summary() {
        Real merged[kSummaryValues];
        summary.merge(merged, geometry().lanes, geometry().lane_stride);
        if (live() && lane == 0)
            OPSMITH_EACH(i, kSummaryValues) partial(M::Rounds::kTerms + i, piece, 0) = merged[i];
    }

    template <class Total> OPSMITH_DEVICE void add_summaries(Total& total) {
        const Real centre = maths[0].shortcut_centre();
        if (geometry().phase == kAllPhases) return total.add(0, summary.move_to(centre));
        OPSMITH_ROLLED for (int other = lane; other < geometry().partial_count; other += geometry().lanes) {
            Real merged[kSummaryValues];
            OPSMITH_EACH(i, kSummaryValues) merged[i] = partial(M::Rounds::kTerms + i, other, 0);
            total.add(0, summary.of(merged).move_to(centre));
        }
    }

    // Returns whether this launch goes on to the next stage. `first_term` counts the earlier stages' terms.
    template <class Stage> OPSMITH_DEVICE bool reduce(int& first_term) {
        constexpr bool kWrites = M::kEarlyResults && Stage::kNumber == kStages - 1;
        refresh();
        LongTotal<Stage, Real> running[kRows][Stage::kTerms];
        OPSMITH_EACH(r, kRows)
            OPSMITH_EACH(t, Stage::kTerms) running[r][t].start(t);
        if constexpr (Path::template kSummarises<Stage::kNumber - 1>) {
            if (live()) add_summaries(running[0][0]);
        } else if (live() && geometry().phase > Stage::kNumber) {
            OPSMITH_ROLLED for (int other = lane; other < geometry().partial_count;
                                other += geometry().lanes) {
                OPSMITH_EACH(r, kRows)
                    OPSMITH_EACH(t, Stage::kTerms) {
                        running[r][t].add(t, partial(first_term + t, other, r));
                    }
            }
        } else if (live()) {
            bool is_needed = Stage::kNumber > 0;
            OPSMITH_EACH(r, kRows) is_needed |= maths[r].needs_first_sweep;
            if (is_needed) path().template over_piece<Stage, kWrites>(piece, lane, running);
        }

        refresh();
        Real totals[kRows][Stage::kTerms];
        OPSMITH_EACH(r, kRows)
            OPSMITH_EACH(t, Stage::kTerms) totals[r][t] = running[r][t].result();
        reduce_in_block<Stage, kRows>(totals, geometry().lanes, geometry().lane_stride);

        if (geometry().phase == Stage::kNumber) {
            if (live() && lane == 0) {
                OPSMITH_EACH(r, kRows)
                    OPSMITH_EACH(t, Stage::kTerms) partial(first_term + t, piece, r) = totals[r][t];
            }
            if constexpr (Path::template kSummarises<Stage::kNumber>) leave_summary();
            return false;
        }
        OPSMITH_EACH(r, kRows) maths[r].finish(Stage{}, totals[r]);
        first_term += Stage::kTerms;
        return true;
    }

    template <class... Stage> OPSMITH_DEVICE void run_job(Stages<Stage...>) {
        [[maybe_unused]] int first_term = 0;
        if (!(reduce<Stage>(first_term) && ...) || !live()) return;
        if constexpr (kHasResults && !M::kEarlyResults) {
            path().template over_piece<NoStage, true>(piece, lane, nullptr);
        }
        if (lane == 0 && piece == 0) Rows::write_row_results();
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M>& arguments) {
        OPSMITH_ROLLED for (Index job = blockIdx.x; job < arguments.geometry.jobs; job += gridDim.x) {
            Streamed(reread(arguments), job).run_job(typename M::Rounds{});
        }
    }
};

} // namespace opsmith

#define OPSMITH_ALONG_KERNEL(name, Math, Format)                                                             \
    OPSMITH_KERNEL(name, kStreamedThreads, Math, Streamed<Math, Format, Walk::along>::run)
#define OPSMITH_ACROSS_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, kStreamedThreads, Math, Streamed<Math, Format, Walk::across>::run)
// A general kernel learns its formats when it runs, and ignores the one named here.
#define OPSMITH_GENERAL_KERNEL(name, Math)                                                                   \
    OPSMITH_KERNEL(name, kStreamedThreads, Math, Streamed<Math, Float32, Walk::general>::run)
