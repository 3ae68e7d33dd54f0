// Sorts each row of an array, the largest first. NaN is largest, -0 equals 0, and ties keep their order.
#pragma once

#include "schedule.h"

namespace opsmith {

size_t sort_scratch_bytes(Index rows, Index columns, DType arithmetic);

// `keys` and `order` are dense [rows, columns] arrays of words as wide as `arithmetic`. Afterwards `order`
// holds the column of each rank as an integer. Integer keys are sorted in place, and real ones are spoilt.
void launch_sort(char* keys, char* order, Index rows, Index columns, DType arithmetic, bool integer_keys,
                 const Launch& how, Scratch scratch);

} // namespace opsmith
