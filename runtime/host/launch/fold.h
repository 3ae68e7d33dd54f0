// Adds partial sums up into a result, which is rounded once.
#pragma once

#include "schedule.h"

namespace opsmith {

// A kernel may leave one partial sum for this many elements, whatever the device.
constexpr Index kElementsPerPartialSum = 24;

// The scratch for `count` arrays of so many floats, and for their folds.
size_t partial_sum_bytes(int count, Index floats);

// An array that is added into a target along the dimensions where that has stride 0.
struct Addends {
    struct Dim {
        Index size, source_stride, target_stride;
    };

    Array source, target;
    int rank = 0;
    Dim dims[kMaxProblemDims + 1];

    void add(Dim dim) { dims[rank++] = dim; }
};

// `dtype` is that of the arithmetic. Neighbours of one shape share a launch. It changes the list.
void launch_folds(Addends* list, int count, DType dtype, const Launch& how, Scratch scratch);

} // namespace opsmith
