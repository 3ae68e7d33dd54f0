// Picks a walk and a grid for a streamed kernel (schedules/streamed.h), and launches it.
#pragma once

#include "host/launch/layout.h"

namespace opsmith {

// The part of the workspace that is left for partial results.
struct Scratch {
    char* data;
    size_t bytes;
};

// What a kernel would like for cutting its rows into pieces. It runs with less, or with none.
size_t streamed_scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device);

// Whether the kernel can move these operands 16 bytes at a time.
bool streams_in_chunks(const KernelPlan& kernel, DType dtype, const KernelArguments& arguments);

void launch_streamed(const KernelPlan& kernel, DType dtype, KernelArguments& arguments, const Launch& how,
                     Scratch scratch);

} // namespace opsmith
