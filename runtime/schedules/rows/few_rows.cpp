#include <algorithm>

#include "row_call.h"

namespace opsmith {
namespace {

// A summing thread takes the rows one after another; with more than this, a fold is quicker.
constexpr Index kMostRowsSummedAtOnce = 32;

// Whether the launch can add up its own sums, straight into dense targets.
bool can_sum_at_once(const RowCall& call) {
    const Facts& facts = call.facts;
    const Array* const arrays = call.layout.arrays;
    if (!facts.early_sums || !call.walks_alike || call.layout.rows > kMostRowsSummedAtOnce) return false;
    // In place, the rows' blocks would overwrite what the summing blocks have yet to read.
    for (int i = facts.results; i < facts.row_results; ++i) {
        const auto is_overwritten = [&](const Array& input) { return input.data == arrays[i].data; };
        if (std::any_of(arrays, arrays + facts.indices, is_overwritten)) return false;
    }
    for (int i = facts.sums; i < facts.end; ++i) {
        if (!arrays[i].has_type_or_float32(call.job.dtype) ||
            (arrays[i].data && call.dims[kColumns]->strides[i] != 1))
            return false;
    }
    return true;
}

Refusal launch_few_rows(const Job& job, KernelAddress address) {
    RowCall call(job);
    if (!call.has_few_rows()) return "there are more rows than compute units";
    if (const Refusal refusal = call.open()) return refusal;
    if (call.has_edges || call.mapping.has_fixed_rows)
        return "the rows do not lie in whole chunks at one pitch";
    Grid grid;
    if (const Refusal refusal = call.cover_rows(address, kFewRowsElements, 1, grid)) return refusal;
    if (!can_sum_at_once(call)) {
        call.run(address, grid, call.mapping.rows);
        return nullptr;
    }
    for (int i = call.facts.sums; i < call.facts.end; ++i)
        call.arguments.operands[i] = job.layout.operand(i, call.facts);
    call.mapping.first_summing_block = int(grid.blocks);
    grid.blocks += unsigned(ceil_div(call.columns, grid.threads));
    job.start(address, grid, &call.arguments);
    return nullptr;
}

} // namespace

namespace schedules {
extern const Schedule few_rows = {"few_rows", launch_few_rows, row_scratch_bytes};
}

} // namespace opsmith
