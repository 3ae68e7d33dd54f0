#include "fold_launch.h"

#include <cstdint>

#include "schedules/streamed_launch.h"

namespace opsmith {
namespace {

// Whether a few dense rows of floats are to be added up, unblended, into dense targets.
bool is_short(const KernelArguments& arguments, int count) {
    const Geometry& geometry = arguments.geometry;
    if (geometry.row_dims != 1 || geometry.column_dims > 1 || geometry.columns > 8 * kShortFoldRows)
        return false;
    for (int i = 0; i < count; ++i) {
        const Operand &source = arguments.operands[i], &target = arguments.operands[count + i];
        const Index reach = geometry.rows + geometry.columns * source.strides[kInnerColumn];
        if (!source.data || source.dtype != DType::float32 || source.strides[kInnerRow] != 1 ||
            reach > INT32_MAX)
            return false;
        if (target.dtype == DType::float64 || target.strides[kInnerRow] != 1 || target.alpha != 1 ||
            target.beta != 0)
            return false;
    }
    return geometry.rows > 0;
}

} // namespace

void launch_fold(const Problem& problem, Loops loops, const View* sources, const View* targets, int count,
                 Index copies, Index pitch, const Launch& how) {
    const KernelPlan& kernel = fold_plan(count);
    Site site(problem, loops, 0);
    for (int dim = 0; dim < site.rank; ++dim) {
        if (site.dims[dim].role == Site::row && targets->strides[dim] == 0)
            site.dims[dim].role = Site::column;
    }
    for (int i = 0; i < count; ++i) site.add(sources[i]);
    for (int i = 0; i < count; ++i) site.add(targets[i]);
    if (copies != 1) {
        if (site.rank == kMaxProblemDims)
            throw Failure(Failure::not_implemented, "the tensors have too many dimensions");
        for (int i = 0; i < site.count; ++i) site.views[i].strides[site.rank] = i < count ? pitch : 0;
        site.dims[site.rank++] = {copies, Site::column};
    }
    KernelArguments arguments;
    if (!lay_out(site, kernel.facts, arguments))
        throw Failure(Failure::not_implemented, "a gradient has too many dimensions");
    if (is_short(arguments, count)) {
        constexpr unsigned kThreads = 128;
        arguments.geometry.tiles = count;
        const Grid grid = {unsigned(count * ceil_div(arguments.geometry.rows, kThreads)), kThreads, 0, 1};
        return launch_kernel(how.device, short_fold(), grid, &arguments, how.stream);
    }
    const LaunchChoice defaults = {};
    launch_streamed(kernel, arithmetic_of(problem.dtype), arguments,
                    {how.device, how.stream, nullptr, 0, &defaults}, {});
}

} // namespace opsmith
