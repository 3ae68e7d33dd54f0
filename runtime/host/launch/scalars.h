// The numbers that one kernel takes: params, sizes, types, and the addresses and strides of its tables.
#pragma once

#include "plan.h"
#include "problem.h"

namespace opsmith {

struct Scalars {
    Scalar values[kMaxScalars];
    int count;

    Scalars(const Problem& problem, const KernelPlan& kernel, const View* temporaries);

  private:
    void set_strides(Scalar* level, const Problem& problem, const View& array, Loops loops);
};

} // namespace opsmith
