// Launches the streamed kernels whose threads read just one batch. Each returns false if it cannot serve.
#pragma once

#include "host/launch/layout.h"

namespace opsmith {

// schedules/flat.h, for operands that move in chunks along the row.
bool try_flat(const KernelPlan& kernel, DType dtype, const KernelArguments& arguments, const Launch& how);

// schedules/strip.h, for operands that move in chunks across the rows.
bool try_strip(const KernelPlan& kernel, DType dtype, KernelArguments& arguments, const Launch& how);

} // namespace opsmith
