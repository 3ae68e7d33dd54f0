// Whether strided tensors share memory. Views that interleave, such as column slices of one buffer, do not.
#pragma once

#include "host/launch/problem.h"

namespace opsmith {

// The bytes of a tensor or a workspace. The tensor must outlive it.
struct Footprint {
    uintptr_t begin, end; // equal for an empty one
    bool row_major;
    int element_bytes;
    int rank;
    const int64_t *dims, *strides;
};

// Refuses a tensor that reaches outside the address space.
Footprint footprint_of(const TensorArgument& tensor, const char* name);

// The answers are exact, but are "yes" for strides so tangled that a bounded search cannot tell.
bool repeats_elements(const Footprint& tensor);
bool meet_within_spans(const Footprint& a, const Footprint& b);

inline bool share_bytes(const Footprint& a, const Footprint& b) {
    return b.begin < a.end && a.begin < b.end && meet_within_spans(a, b);
}

} // namespace opsmith
