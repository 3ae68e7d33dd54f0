#include "launch.h"

#include <algorithm>
#include <cstdint>

#include "fold.h"
#include "sort.h"

namespace opsmith {
namespace {

constexpr int kMaxTemporaries = 64;

size_t temporary_bytes(const Problem& problem, Loops loops) {
    return round_up(extent_along(problem, loops) * element_bytes(arithmetic_of(problem.dtype)),
                    kWorkspaceAlignment);
}

// A temporary that would only be folded into a result that is left out need not exist.
bool is_wanted(const PassPlan& plan, const Problem& problem, int temporary) {
    return std::none_of(plan.folds.begin(), plan.folds.end(), [&](const Fold& fold) {
        return fold.temporary == temporary && !problem.views[fold.slot].data;
    });
}

// Its size must not depend on its address, or the order of the sums would.
Scratch aligned_workspace(const Launch& how) {
    if (!how.workspace || how.workspace_bytes < kWorkspaceAlignment) return {};
    const size_t skipped = -reinterpret_cast<uintptr_t>(how.workspace) % kWorkspaceAlignment;
    return {static_cast<char*>(how.workspace) + skipped, how.workspace_bytes - (kWorkspaceAlignment - 1)};
}

LaunchChoice tuned_choice(const PassPlan& plan, const Problem& problem) {
    for (const Tuned& tuned : plan.tuned) {
        if (tuned.dtype != problem.dtype) continue;
        const KernelPlan& kernel = *plan.steps[0];
        if (ceil_log2(tuned.rows) == ceil_log2(extent_along(problem, kernel.row_loops)) &&
            ceil_log2(tuned.columns) == ceil_log2(extent_along(problem, kernel.column_loops)))
            return tuned.choice;
    }
    return {};
}

// Offers a job to its kernel's schedules in turn, and returns whether one took it. `step` is for a Trace.
bool try_schedules(const Job& job, int step) {
    const Trace* const trace = job.how.trace;
    for (const auto& [schedule, kernels] : job.kernel.schedules) {
        if (!kernels[job.dtype]) continue;
        if (trace) trace->offered(step, schedule.name);
        const Refusal refusal = schedule.launch(job, kernels[job.dtype]);
        if (!refusal) return true;
        if (trace) trace->refused(refusal);
    }
    return false;
}

// Returns whether a schedule took the kernel, or none was needed.
bool run_kernel(const KernelPlan& kernel, int step, const Problem& problem, const View* temporaries,
                const Launch& how, Scratch scratch, bool is_followed) {
    const Layout layout(problem, kernel, temporaries);
    const auto is_written = [](const Array& result) { return result.data; };
    // Rows without places may still have results.
    if (layout.rows == 0 && kernel.facts.sum_count() == 0 && kernel.facts.place < 0) return true;
    if (std::none_of(layout.arrays + kernel.facts.results, layout.arrays + layout.count, is_written))
        return true;
    const Scalars scalars(problem, kernel, temporaries);
    return try_schedules({kernel, problem.dtype, layout, scalars, how, scratch, is_followed}, step);
}

// The loops along which a temporary is sorted, if it is.
Loops sorted_loops(const PassPlan& plan, int temporary) {
    for (const Sort& sort : plan.sorts) {
        if (sort.keys == temporary || sort.order == temporary) return sort.along;
    }
    return 0;
}

Index sorted_rows(const PassPlan& plan, const Problem& problem, const Sort& sort) {
    return extent_along(problem, plan.temporaries[sort.keys] & ~sort.along);
}

// A refusal must come before the first write.
void check_steps(const PassPlan& plan, const Problem& problem, const View* temporaries) {
    for (int step = 1; step < plan.steps.count; ++step) {
        Layout{problem, *plan.steps[step], temporaries};
        Scalars{problem, *plan.steps[step], temporaries};
    }
    for (const Sort& sort : plan.sorts) {
        const Index largest = std::max(extent_along(problem, sort.along), extent_along(problem, sort.below));
        if (problem.dtype != DType::float64 && largest > INT32_MAX)
            throw Failure(Failure::not_implemented,
                          "an axis of 2^31 or more elements can be ranked or scattered only in float64");
    }
}

void fold_view(const Problem& problem, Loops loops, const View& source, const View& target, const Launch& how,
               Scratch scratch) {
    if (!target.data) return;
    Addends addends = {{source.data, source.dtype, 0, 1, 0},
                       {target.data, target.dtype, 0, target.alpha, target.beta},
                       0,
                       {}};
    for (int dim = problem.rank - 1; dim >= 0; --dim) {
        if (loops >> problem.dims[dim].loop & 1)
            addends.add({problem.dims[dim].size, source.strides[dim], target.strides[dim]});
    }
    launch_folds(&addends, 1, arithmetic_of(problem.dtype), how, scratch);
}

void run_steps(const PassPlan& plan, const Problem& problem, const Launch& how, Scratch scratch) {
    const DType arithmetic = arithmetic_of(problem.dtype);
    View temporaries[kMaxTemporaries];
    for (int i = 0; i < plan.temporaries.count; ++i) {
        const size_t bytes = is_wanted(plan, problem, i) ? temporary_bytes(problem, plan.temporaries[i]) : 0;
        char* const data = bytes ? scratch.take(bytes) : nullptr;
        if (bytes && !data) throw Failure(Failure::bad_parm, "the workspace is too small");
        temporaries[i] = dense_view(problem, plan.temporaries[i], data, arithmetic, sorted_loops(plan, i));
    }
    check_steps(plan, problem, temporaries);
    for (int step = 0; step < plan.steps.count; ++step) {
        const bool is_followed =
            std::any_of(plan.steps.begin() + step + 1, plan.steps.end(),
                        [](const KernelPlan* later) { return later->facts.full_count() > 0; });
        if (!run_kernel(*plan.steps[step], step, problem, temporaries, how, scratch, is_followed))
            throw Failure(Failure::unknown, "no schedule serves the call");
        for (const Sort& sort : plan.sorts) {
            if (sort.step != step) continue;
            launch_sort(temporaries[sort.keys].data, temporaries[sort.order].data,
                        sorted_rows(plan, problem, sort), extent_along(problem, sort.along), arithmetic,
                        sort.are_integers, how, scratch);
        }
    }
    for (const Fold& fold : plan.folds)
        fold_view(problem, plan.temporaries[fold.temporary], temporaries[fold.temporary],
                  problem.views[fold.slot], how, scratch);
}

size_t scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device) {
    const Index rows = extent_along(problem, kernel.row_loops),
                columns = extent_along(problem, kernel.column_loops);
    size_t bytes = 0;
    for (const Compiled& compiled : kernel.schedules) {
        if (compiled.kernels[problem.dtype])
            bytes = std::max(
                bytes, compiled.schedule.scratch_bytes(kernel.facts, problem.dtype, rows, columns, device));
    }
    return bytes;
}

} // namespace

size_t workspace_bytes(const PassPlan& plan, const Problem& problem, const Device& device) {
    size_t bytes = 0;
    for (const KernelPlan* kernel : plan.steps)
        bytes = std::max(bytes, scratch_bytes(*kernel, problem, device));
    for (const Sort& sort : plan.sorts) {
        bytes = std::max(bytes,
                         sort_scratch_bytes(sorted_rows(plan, problem, sort),
                                            extent_along(problem, sort.along), arithmetic_of(problem.dtype)));
    }
    for (const Loops loops : plan.temporaries) bytes += temporary_bytes(problem, loops);
    if (plan.fused) bytes = std::max(bytes, scratch_bytes(*plan.fused, problem, device));
    return bytes ? bytes + kWorkspaceAlignment - 1 : 0;
}

bool needs_workspace(const PassPlan& plan, const Problem& problem) {
    for (int i = 0; i < plan.temporaries.count; ++i) {
        if (is_wanted(plan, problem, i) && temporary_bytes(problem, plan.temporaries[i]) > 0) return true;
    }
    return false;
}

bool runs_in_place(const PassPlan& plan, int result_slot, int input_slot) {
    return std::any_of(plan.in_place.begin(), plan.in_place.end(), [&](const InPlace& pair) {
        return pair.result_slot == result_slot && pair.input_slot == input_slot;
    });
}

void launch(const PassPlan& plan, const Problem& problem, const Launch& given) {
    const LaunchChoice choice = given.choice ? *given.choice : tuned_choice(plan, problem);
    Launch how = given;
    how.choice = &choice;
    const auto is_large = [&](const KernelPlan* step) {
        return extent_along(problem, step->row_loops | step->column_loops) >=
               how.specialiser->fewest_elements;
    };
    if (how.specialiser && std::none_of(plan.steps.begin(), plan.steps.end(), is_large))
        how.specialiser = nullptr;
    const Scratch workspace = aligned_workspace(how);

    if (plan.fused && run_kernel(*plan.fused, kFused, problem, nullptr, how, workspace, false)) return;
    run_steps(plan, problem, how, workspace);
}

void clear(const Problem& problem, int slot, unsigned loops, const Launch& how) {
    fold_view(problem, loops, {nullptr, DType::float32, {}, 0, 1, 0}, problem.views[slot], how, {});
}

} // namespace opsmith
