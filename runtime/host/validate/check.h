// Turns a request into a problem, or refuses it with the cause.
#pragma once

#include "shapes.h"

namespace opsmith {

// The variant, the params, and that every tensor that the pass needs is there.
void check_arguments(const Request& request);

// Sets problem.dtype, problem.params and the view of each tensor of the pass.
void set_views(const Request& request, const Shapes& shapes, Problem& problem);

// `cleared` holds the results that are written before the inputs are read.
void check_overlap(const Request& request, const PassPlan& plan, const Problem& problem, Set cleared,
                   size_t workspace_bytes);

} // namespace opsmith
