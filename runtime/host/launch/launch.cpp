#include "launch.h"

#include <algorithm>
#include <cstdint>

#include "fold_launch.h"
#include "schedules/resident_launch.h"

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

bool writes_anything(const Facts& facts, const KernelArguments& arguments) {
    return std::any_of(arguments.operands + facts.results, arguments.operands + facts.end,
                       [](const Operand& result) { return result.data; });
}

class Steps {
    const PassPlan& plan;
    const Problem& problem;
    View temporaries[kMaxTemporaries];
    Scratch scratch;
    KernelArguments arguments;
    int laid_out = -1;

    void prepare(int step) {
        if (laid_out == step) return;
        const KernelPlan& kernel = *plan.steps[step];
        if (!lay_out(Site(problem, kernel, temporaries), kernel.facts, arguments)) {
            throw Failure(Failure::not_implemented, "the tensors' strides leave more than " +
                                                        std::to_string(kMaxDims) +
                                                        " dimensions that cannot be merged");
        }
        set_scalars(problem, kernel, arguments);
        laid_out = step;
    }

  public:
    Steps(const PassPlan& plan, const Problem& problem, Scratch workspace)
        : plan(plan), problem(problem), scratch(workspace) {
        for (int i = 0; i < plan.temporaries.count; ++i) {
            const size_t bytes =
                is_wanted(plan, problem, i) ? temporary_bytes(problem, plan.temporaries[i]) : 0;
            if (bytes > scratch.bytes) throw Failure(Failure::bad_parm, "the workspace is too small");
            temporaries[i] = dense_view(problem, plan.temporaries[i], bytes ? scratch.data : nullptr,
                                        arithmetic_of(problem.dtype));
            scratch = {scratch.data + bytes, scratch.bytes - bytes};
        }
    }

    bool is_one_chunked_kernel() {
        if (plan.steps.count != 1) return false;
        prepare(0);
        return streams_in_chunks(*plan.steps[0], problem.dtype, arguments);
    }

    void run(const Launch& how) {
        // Any refusal comes before the first write.
        for (int step = plan.steps.count - 1; step > 0; --step) prepare(step);
        for (int step = 0; step < plan.steps.count; ++step) {
            prepare(step);
            const KernelPlan& kernel = *plan.steps[step];
            if (writes_anything(kernel.facts, arguments))
                launch_streamed(kernel, problem.dtype, arguments, how, scratch);
        }
        for (const Fold& fold : plan.folds) {
            const View& target = problem.views[fold.slot];
            if (target.data)
                launch_fold(problem, plan.temporaries[fold.temporary], &temporaries[fold.temporary], &target,
                            1, 1, 0, how);
        }
    }
};

} // namespace

size_t workspace_bytes(const PassPlan& plan, const Problem& problem, const Device& device) {
    size_t bytes = 0;
    for (const KernelPlan* kernel : plan.steps)
        bytes = std::max(bytes, streamed_scratch_bytes(*kernel, problem, device));
    for (const Loops loops : plan.temporaries) bytes += temporary_bytes(problem, loops);
    if (plan.resident) bytes = std::max(bytes, resident_scratch_bytes(*plan.resident, problem, device));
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
    const Launch how = {given.device, given.stream, given.workspace, given.workspace_bytes, &choice};
    const Scratch workspace = aligned_workspace(how);

    // Keeping a row on chip always beats reading it again. With nothing to read again, streaming is as good.
    const bool reduces_rows = plan.resident && plan.resident->facts.stages > 0;
    if (reduces_rows && try_resident(*plan.resident, problem, how, workspace)) return;
    Steps steps(plan, problem, workspace);
    if (plan.resident && !reduces_rows && !steps.is_one_chunked_kernel() &&
        try_resident(*plan.resident, problem, how, workspace))
        return;
    steps.run(how);
}

void clear(const Problem& problem, int slot, unsigned loops, const Launch& how) {
    const View& target = problem.views[slot];
    View nothing = target;
    nothing.data = nullptr;
    if (target.data) launch_fold(problem, loops, &nothing, &target, 1, 0, 0, how);
}

} // namespace opsmith
