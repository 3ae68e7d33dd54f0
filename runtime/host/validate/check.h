// Turns a request into a problem, or refuses it with the cause.
#pragma once

#include "shapes.h"

namespace opsmith {

// The variant, the params, and that every tensor that the pass needs is there.
void check_arguments(const Request& request);

// The tensor whose type is that of the call, or -1. A float32 weight or statistic does not tell.
int type_source(const Request& request, List<TensorRule> rules);
DType call_type(const Request& request, int source);
DType checked_type(const Request& request, const TensorRule& rule, DType call_type, int source);

// Sets problem.dtype, problem.params and the view of each tensor of the pass.
void set_views(const Request& request, const Shapes& shapes, Problem& problem);

} // namespace opsmith
