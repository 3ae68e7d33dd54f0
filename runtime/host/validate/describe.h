// What a binding asks before it allocates: the shape, strides and type of every tensor of a call.
#pragma once

#include "host/api/request.h"

namespace opsmith {

// Holds the described tensors to their exact shapes, where a C call also takes MIOpen's looser ones, and
// answers call.shape_query. It reads no data and needs no device.
void describe(const Request& request);

} // namespace opsmith
