// Adds partial sums up into a result, which is rounded once.
#pragma once

#include "layout.h"

namespace opsmith {

// Adds `sources` up into the `count` views at `targets`, along the dimensions where those have stride 0.
// `copies` of each source lie `pitch` elements apart, and are added too.
void launch_fold(const Problem& problem, Loops loops, const View* sources, const View* targets, int count,
                 Index copies, Index pitch, const Launch& how);

} // namespace opsmith
