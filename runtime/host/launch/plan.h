// The tables in which a generated file describes its kernels to the launcher.
#pragma once

#include "device/arguments.h"
#include "host/api/call.h"
#include "host/targets/target.h"
#include "list.h"

namespace opsmith {

// Bit i stands for the op's i-th loop.
using Loops = unsigned;

// Where a kernel's operand comes from.
struct Source {
    enum Kind { tensor, temporary, index, flat_index };
    Kind kind;
    int which;            // a slot, a temporary, a loop, or the Loops that a flat index counts along
    Loops second_sides{}; // the pair loops along which it is the tensor's second half
    Loops indexed{};      // if any, the operand is the offset of a table that is indexed along these
};

struct ScalarSource {
    enum Kind { real_param, integer_param, fixed_param, size, count, type, table, stride };
    Kind kind;
    int which;      // a param, a loop, a slot, or the Loops of a count, a table or a stride
    Source array{}; // of a table or a stride
    int place = -1; // of a stride: the one loop that its shifted indices move with
};

// What the launcher needs to know of a kernel's maths (Maths, in device/arguments.h). The first group says
// where each kind of operand starts.
struct Facts {
    int sides, indices, integers, row_reals, row_integers, results, side_results, row_results, sums, end;
    int stages, terms, scans;
    int spared_stage;   // the one that needs no sweep of its own, or a negative number
    int summary_values; // that stand in for it
    int state_bytes;    // of one row's maths
    unsigned paired;
    bool early_results, early_sums, repeats_work;
    bool sweeps_seldom;                    // its one stage is skipped in rows that do not need it
    int place, most_places, shared_values; // of a team; `place` is an operand, or negative
    bool ranks;
    Word across_rows;

    int full_count() const { return sides; }
    int side_count() const { return indices - sides; }
    int sum_count() const { return end - sums; }
    int row_value_count() const { return row_integers - row_reals + sums - row_results; }
    bool is_full(int i) const { return i < sides || (i >= results && i < side_results); }
    bool writes_late() const { return (row_results > results || end > sums) && !early_results; }
    // How often a row is read that cannot stay on chip.
    int sweeps() const {
        return stages - __builtin_popcountll(across_rows) - (spared_stage >= 0) - sweeps_seldom +
               writes_late();
    }
};

template <class M, class At = Order<M>>
constexpr Facts facts_of = {
    At::kSides,
    At::kIndices,
    At::kIntegers,
    At::kRowReals,
    At::kRowIntegers,
    At::kResults,
    At::kSideResults,
    At::kRowResults,
    At::kSums,
    At::kEnd,
    M::Stages::kCount,
    M::Stages::kTerms,
    M::kScans,
    M::kShortcutStage + 1,
    kSummaryValues<M>,
    sizeof(M),
    M::kPaired,
    M::kEarlyResults,
    M::kEarlySums,
    M::kRepeatsWork,
    M::Stages::kCount == 1 && M::kMaySkipFirstSweep,
    M::kPlace < 0 ? -1 : At::kRowIntegers + M::kPlace,
    M::kMostPlaces,
    M::kSharedValues,
    M::kRanks,
    M::kAcrossRows,
};

// One compiled kernel for each type; null where there is none.
struct ByType {
    KernelAddress float16, bfloat16, float32, float64;

    KernelAddress operator[](DType dtype) const {
        if (dtype == DType::float16) return float16;
        if (dtype == DType::bfloat16) return bfloat16;
        if (dtype == DType::float32) return float32;
        if (dtype == DType::float64) return float64;
        unsupported(dtype);
    }
};

template <class Function> KernelAddress kernel(Function* function) {
    return reinterpret_cast<KernelAddress>(function);
}

inline KernelAddress kernel(const NoGeneralKernel& stand_in) { return &stand_in; }

struct Schedule;

struct Compiled {
    const Schedule& schedule;
    ByType kernels;
};

struct KernelPlan {
    const char* name;
    Facts facts;
    Loops row_loops, column_loops;
    List<Source> operands;
    List<ScalarSource> scalars;
    List<Compiled> schedules; // the first that serves a call takes it
    // A family of rows must stay together, so it counts as one. These of its columns tell its rows apart.
    Loops family_loops{};
};

// A temporary that is added up into the gradient of a broadcast tensor.
struct Fold {
    int temporary, slot;
};

// After a step, the temporary `keys` is sorted along some loops, and `order` says where each came from.
struct Sort {
    int step, keys, order;
    Loops along;
    Loops below; // integer keys lie below the number of elements that these span
    bool are_integers;
};

struct InPlace {
    int result_slot, input_slot;
};

// A choice from a tuning file. It serves problems of this type whose first kernel's rows and columns
// each round up to the same power of two as these.
struct Tuned {
    DType dtype;
    Index rows, columns;
    LaunchChoice choice;
};

struct PassPlan {
    const KernelPlan* fused; // the whole pass in one kernel, for the layouts that allow it; or null
    List<const KernelPlan*> steps;
    List<Loops> temporaries;
    List<Fold> folds;
    List<InPlace> in_place;
    List<Tuned> tuned;
    List<Sort> sorts;

    // Whether it computes in double in any call: for a float64 tensor, or to carry 64-bit integers.
    bool is_wide() const { return steps.count > 0 && !steps[0]->schedules.end()[-1].kernels.float32; }
};

} // namespace opsmith
