// The strip schedule, for short rows that lie side by side in memory, as in a softmax over a few channels.
//
// A chunk holds one column of neighbouring rows. A few threads of one wave share those rows' columns, read
// them once, and keep them in registers through every stage.
#pragma once

#include "swept_rows.h"

namespace opsmith {

template <class M, class Format> class Strip {
    using Path = Sweep<M, Format, Walk::strip>;
    static constexpr int kRows = Path::kRows, kColumns = Path::kBatch;

    SweptRows<M, Format, Walk::strip> rows;
    typename Path::Loaded held[kColumns];
    int lane;

    OPSMITH_DEVICE int lanes() const { return rows.geometry().lanes; }
    OPSMITH_DEVICE int columns() const { return int(rows.geometry().columns); }

    // Neighbouring threads take neighbouring chunks, so the threads that share a row lie this far apart.
    OPSMITH_DEVICE int slots() const { return 1 << rows.geometry().adjacent_bits; }

    template <class Stage, bool kWrites> OPSMITH_DEVICE void sweep(float (*totals)[Stage::kTerms]) {
        OPSMITH_EACH(k, kColumns) {
            const int column = lane + k * lanes();
            if (column < columns()) rows.path().template step<Stage, kWrites>(column, held[k], totals);
        }
    }

    template <class Stage> OPSMITH_DEVICE void reduce() {
        float totals[kRows][Stage::kTerms];
        OPSMITH_EACH(r, kRows)
            OPSMITH_EACH(t, Stage::kTerms) totals[r][t] = Term<Stage, float>::identity(t);
        sweep<Stage, false>(totals);
        OPSMITH_ROLLED for (int mask = slots(); mask < wave_size(); mask *= 2) {
            OPSMITH_EACH(r, kRows) combine_with_lane<Stage>(totals[r], mask);
        }
        OPSMITH_EACH(r, kRows) rows.maths[r].finish(Stage{}, totals[r]);
        OPSMITH_EACH(k, kColumns)
            OPSMITH_EACH(i, M::kFull) keep_packed(held[k].chunks[i]);
    }

    template <class... Stage>
    OPSMITH_DEVICE void run_stages(const ArgumentsOf<M>& arguments, Stages<Stage...>) {
        const int bits = arguments.geometry.adjacent_bits, in_wave = threadIdx.x % wave_size();
        const unsigned wave = (blockIdx.x * kStripThreads + threadIdx.x) / wave_size();
        lane = in_wave >> bits;
        rows.start(arguments, Index((wave << bits) + in_wave - (lane << bits)) * kRows);
        rows.path().load(lane < columns() ? lane : 0, lanes(), columns(), held);
        (reduce<Stage>(), ...);
        if (!rows.live()) return;
        if constexpr (M::kResults + M::kSideResults > 0) sweep<NoStage, true>(nullptr);
        if (lane == 0) rows.write_row_results();
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M>& arguments) {
        Strip strip;
        strip.run_stages(arguments, typename M::Rounds{});
    }
};

} // namespace opsmith

#define OPSMITH_STRIP_KERNEL(name, Math, Format)                                                             \
    OPSMITH_KERNEL(name, kStripThreads, Math, Strip<Math, Format>::run)
