// Whether strided tensors share memory. Views that interleave, such as column slices of one buffer, do not.
#pragma once

#include "host/api/request.h"
#include "host/launch/problem.h"

namespace opsmith {

// `cleared` holds the results that are written before the inputs are read.
void check_overlap(const Request& request, const PassPlan& plan, const Problem& problem, Set cleared,
                   size_t workspace_bytes);

// A tensor that joins an axis, before it is shared out among the items of a call over lists.
void check_whole(const TensorArgument& tensor, const char* name, bool is_written);

// No item of a call over lists may write what another reads or writes, as they run in any order.
void check_items_apart(const Request& request);

} // namespace opsmith
