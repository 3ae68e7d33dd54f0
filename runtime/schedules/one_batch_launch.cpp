#include "one_batch_launch.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace opsmith {
namespace {

// Whether every operand's columns, and its strides between them, lie within 32 bits of its row's start.
bool columns_are_near(const Facts& facts, const KernelArguments& arguments) {
    const Geometry& geometry = arguments.geometry;
    if (geometry.columns == 0 || geometry.columns > INT32_MAX) return false;
    return std::all_of(arguments.operands, arguments.operands + facts.end, [&](const Operand& operand) {
        Index reach = 0;
        for (int place = 0; place < geometry.column_dims; ++place)
            reach += (geometry.dims[place].size - 1) * std::llabs(operand.strides[place]);
        return reach <= INT32_MAX;
    });
}

} // namespace

bool try_flat(const KernelPlan& kernel, DType dtype, const KernelArguments& arguments, const Launch& how) {
    const Facts& facts = kernel.facts;
    const Geometry& geometry = arguments.geometry;
    if (!kernel.flat[dtype] || !geometry.flat || geometry.column_dims > kFlatDims) return false;
    const int width = chunk_width(facts, dtype);
    const bool has_edges =
        geometry.columns % width || !starts_on_a_chunk(arguments.operands[leading_operand(facts)]);
    if (has_edges || !columns_are_near(facts, arguments)) return false;

    const Index blocks = ceil_div(geometry.columns, kFlatThreads * facts.batch * width);
    launch_kernel(how.device, kernel.flat[dtype], {unsigned(blocks), kFlatThreads, 0, 1}, &arguments,
                  how.stream);
    return true;
}

bool try_strip(const KernelPlan& kernel, DType dtype, KernelArguments& arguments, const Launch& how) {
    const Facts& facts = kernel.facts;
    Geometry& geometry = arguments.geometry;
    if (!kernel.strip[dtype] || geometry.column_dims > 1 || !columns_are_near(facts, arguments)) return false;
    const Index lanes = ceil_power_of_two(
        std::max<Index>(ceil_div(geometry.columns, facts.strip_columns), how.choice->row_lanes));
    // Memory is read 32 bytes at a time, so a wave should take two neighbouring chunks at least.
    if (2 * lanes > how.device.wave_size) return false;
    const Index blocks = ceil_div(geometry.rows / chunk_width(facts, dtype) * lanes, kStripThreads);
    if (blocks > INT32_MAX / kStripThreads) return false;

    geometry.lanes = int(lanes);
    geometry.adjacent_bits = ceil_log2(how.device.wave_size / lanes);
    launch_kernel(how.device, kernel.strip[dtype], {unsigned(blocks), kStripThreads, 0, 1}, &arguments,
                  how.stream);
    return true;
}

} // namespace opsmith
