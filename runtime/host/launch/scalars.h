// The numbers that one kernel takes: params, sizes, types, and the addresses and strides of its tables.
#pragma once

#include "plan.h"
#include "problem.h"

namespace opsmith {

struct Scalars {
    Scalar values[kMaxScalars];
    Index sizes[kMaxScalars]; // for each stride, the number of its indices
    int count;

    Scalars(const Problem& problem, const KernelPlan& kernel, const View* temporaries);

  private:
    void set_strides(Scalar* level, const Problem& problem, const View& array, Loops loops);
};

} // namespace opsmith
