// Adds partial sums up into a result, which is rounded once.
#pragma once

#include "layout.h"

namespace opsmith {

// Adds `sources` up into the `count` views at `targets`, along the dimensions where those have stride 0.
// `copies` of each source lie `pitch` elements apart, and are added too.
void launch_fold(const Problem& problem, Loops loops, const View* sources, const View* targets, int count,
                 Index copies, Index pitch, const Launch& how);

// A view to fold into. Both halves of a tensor that is broadcast along a pair land on the same elements.
View fold_target(const Problem& problem, const Source& source);

} // namespace opsmith
