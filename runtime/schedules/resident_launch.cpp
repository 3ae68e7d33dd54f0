#include "resident_launch.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "host/launch/fold_launch.h"
#include "resident_grid.h"

namespace opsmith {
namespace {

// Rows and strides are counted in 32 bits, with room to look ahead.
constexpr Index kMostRows = Index(1) << 28;
// A summing thread takes the rows one after another; with more than this, a fold is quicker.
constexpr Index kMostRowsSummedAtOnce = 32;

// Rows of partial sums stand towards the 16-byte boundaries as the input's rows do, which takes some slack.
size_t partial_bytes(Index rows, Index columns) { return rows * (round_up(columns, 4) + 8) * sizeof(float); }

Operand partials_at(char* start, Index columns, const Operand& lead) {
    Operand partials = {};
    partials.data =
        start + reinterpret_cast<uintptr_t>(lead.data) / element_bytes(lead.dtype) % 4 * sizeof(float);
    partials.strides[kInnerRow] = round_up(columns, 4) + (lead.strides[kInnerRow] & 3);
    return partials;
}

// How many rows of partial sums a launch may leave. It is bounded by the device, not by the tensors.
Index most_partial_rows(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    if (columns == 0 || columns > longest_resident_row(facts, dtype, device)) return 0;
    const Index at_once =
        device.compute_units * (device.threads_per_unit / 2) * facts.resident[dtype] / columns;
    if (facts.stages) return std::min(rows, at_once + (columns % kLongestPeriod ? 4 : 1) * kLongestPeriod);
    // A pointwise kernel has a streamed twin, which is better unless each partial row stands for many.
    const Index affordable = std::min(rows / 8, at_once);
    return affordable < kLongestPeriod || columns < kShortestHeldRow ? 0 : affordable;
}

bool has_resident_layout(const Facts& facts, DType dtype, const KernelArguments& arguments) {
    const Geometry& geometry = arguments.geometry;
    if (geometry.row_dims > 1 || geometry.column_dims > 2 || geometry.rows > kMostRows) return false;
    for (int i = 0; i < facts.column_sums; ++i) {
        const Operand& operand = arguments.operands[i];
        if (std::llabs(operand.strides[kInnerRow]) > INT32_MAX) return false;
        if (is_full(facts, i)) {
            if (i >= facts.results && !operand.data) continue;
            if (!operand.data || operand.dtype != dtype || !is_dense_row(geometry, operand)) return false;
            if (!cut_alike(geometry, operand, arguments.operands[0])) return false;
        } else if (i >= facts.indices && i < facts.integers) {
            if (!is_dense_row(geometry, operand)) return false;
        } else if (i < facts.row_integers || i >= facts.results) {
            const Index reach = std::max(std::llabs(operand.strides[0]), std::llabs(operand.strides[1]));
            if (!has_type_or_float32(operand, dtype) || reach > INT32_MAX / 2 / geometry.columns)
                return false;
        }
    }
    return true;
}

bool sum_alike(const Problem& problem, const View& a, const View& b) {
    return std::equal(a.strides, a.strides + problem.rank, b.strides,
                      [](Index x, Index y) { return !x == !y; });
}

// Whether a thin launch can add up its own column sums, straight into dense targets.
bool can_sum_at_once(const Facts& facts, const Site& site, const KernelArguments& arguments) {
    const Operand* const operands = arguments.operands;
    if (!facts.early_sums || arguments.geometry.rows > kMostRowsSummedAtOnce) return false;
    // In place, the rows' blocks would overwrite what the summing blocks have yet to read.
    for (int i = facts.results; i < facts.row_results; ++i) {
        const auto is_overwritten = [&](const Operand& input) { return input.data == operands[i].data; };
        if (std::any_of(operands, operands + facts.indices, is_overwritten)) return false;
    }
    for (int i = facts.column_sums; i < facts.end; ++i) {
        const View& target = site.views[i];
        if (!target.data) continue;
        if (target.dtype != operands[0].dtype && target.dtype != DType::float32) return false;
        for (int dim = 0; dim < site.rank; ++dim) {
            if (site.dims[dim].role == Site::column && target.strides[dim] != site.views[0].strides[dim])
                return false;
        }
    }
    return true;
}

void add_summing_blocks(const Facts& facts, const Site& site, KernelArguments& arguments, Grid& grid) {
    for (int i = facts.column_sums; i < facts.end; ++i) {
        const View& target = site.views[i];
        arguments.operands[i] = {target.data, target.dtype, 0, {}, target.alpha, target.beta};
    }
    arguments.geometry.first_summing_block = int(grid.blocks);
    grid.blocks += unsigned(ceil_div(arguments.geometry.columns, grid.threads));
}

// The partial sums lie as the leading input's rows do.
void fold_sums(const KernelPlan& kernel, const Problem& problem, const View& lead,
               const KernelArguments& arguments, Index copies, const Launch& how) {
    View sources[2], targets[2];
    int count = 0;
    Index pitch = 0;
    const auto flush = [&] {
        if (count) launch_fold(problem, kernel.column_loops, sources, targets, count, copies, pitch, how);
        count = 0;
    };
    for (int i = kernel.facts.column_sums; i < kernel.facts.end; ++i) {
        const View target =
            half_of(problem, problem.views[kernel.operands[i].which], kernel.operands[i].second_sides);
        if (!target.data) continue;
        if (count == 2 || (count == 1 && !sum_alike(problem, targets[0], target))) flush();
        pitch = arguments.operands[i].strides[kInnerRow];
        sources[count] = lead;
        sources[count].data = arguments.operands[i].data;
        sources[count].dtype = DType::float32;
        targets[count++] = target;
    }
    flush();
}

} // namespace

size_t resident_scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device) {
    if (problem.dtype == DType::float64) return 0;
    const Index rows = extent_along(problem, kernel.row_loops),
                columns = extent_along(problem, kernel.column_loops);
    const Index sums = kernel.facts.end - kernel.facts.column_sums;
    return sums *
           partial_bytes(most_partial_rows(kernel.facts, problem.dtype, rows, columns, device), columns);
}

bool try_resident(const KernelPlan& kernel, const Problem& problem, const Launch& how, Scratch scratch) {
    const Facts& facts = kernel.facts;
    if (problem.dtype == DType::float64) return false;
    Site site(problem, kernel, nullptr);
    site.count = facts.column_sums;
    KernelArguments arguments;
    Geometry& geometry = arguments.geometry;
    if (!lay_out(site, facts, arguments) || geometry.rows == 0) return false;
    if (geometry.columns == 0 || geometry.columns > longest_resident_row(facts, problem.dtype, how.device))
        return false;
    if (!has_resident_layout(facts, problem.dtype, arguments)) return false;

    const Index partial_rows =
        most_partial_rows(facts, problem.dtype, geometry.rows, geometry.columns, how.device);
    const size_t sum_bytes = partial_bytes(partial_rows, geometry.columns);
    Index most_groups = kMostRows;
    for (int i = facts.column_sums; i < facts.end; ++i) {
        arguments.operands[i] = {};
        if (!site.views[i].data) continue;
        if (scratch.bytes < (facts.end - facts.column_sums) * sum_bytes) return false;
        char* const start = scratch.data + (i - facts.column_sums) * sum_bytes;
        arguments.operands[i] = partials_at(start, geometry.columns, arguments.operands[0]);
        most_groups = partial_rows;
    }
    if (most_groups == 0) return false;

    ResidentGrid chosen = choose_resident_grid(kernel, most_groups, how, arguments);
    if (!chosen.kernel) return false;
    set_scalars(problem, kernel, arguments);
    const bool sums_at_once =
        chosen.kernel == kernel.thin[problem.dtype] && can_sum_at_once(facts, site, arguments);
    if (sums_at_once) add_summing_blocks(facts, site, arguments, chosen.grid);
    launch_kernel(how.device, chosen.kernel, chosen.grid, &arguments, how.stream);
    if (!sums_at_once) fold_sums(kernel, problem, site.views[0], arguments, chosen.partial_rows, how);
    return true;
}

} // namespace opsmith
