// Chooses among the schedules that keep a row on chip, and sizes the grid.
#pragma once

#include "host/launch/layout.h"

namespace opsmith {

// Shorter rows can only be staged.
constexpr Index kShortestHeldRow = 16;
// Rows of any pitch stand alike towards the 16-byte boundaries again after this many.
constexpr Index kLongestPeriod = 8;

struct ResidentGrid {
    KernelAddress kernel; // null if no schedule serves the call
    Grid grid;
    Index partial_rows; // of column sums, that it leaves for a fold
};

Index longest_resident_row(const Facts& facts, DType dtype, const Device& device);

bool is_dense_row(const Geometry& geometry, const Operand& operand);

// Completes the arguments' geometry. The full tensors' rows must be dense and cut alike.
ResidentGrid choose_resident_grid(const KernelPlan& kernel, Index most_partial_rows, const Launch& how,
                                  KernelArguments& arguments);

} // namespace opsmith
