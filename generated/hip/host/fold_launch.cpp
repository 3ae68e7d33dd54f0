#include "fold_launch.h"

#include "streamed_launch.h"

namespace opsmith {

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
    const LaunchChoice defaults = {};
    launch_streamed(kernel, arithmetic_of(problem.dtype), arguments,
                    {how.device, how.stream, nullptr, 0, &defaults}, {});
}

} // namespace opsmith
