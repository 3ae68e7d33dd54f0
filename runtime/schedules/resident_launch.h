// Decides whether a kernel that keeps its rows on chip can serve a problem, and launches it.
#pragma once

#include "streamed_launch.h"

namespace opsmith {

// What the kernel needs for its partial column sums.
size_t resident_scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device);

// Returns false, having launched nothing, if the layout or the width is not one for this kernel.
bool try_resident(const KernelPlan& kernel, const Problem& problem, const Launch& how, Scratch scratch);

} // namespace opsmith
