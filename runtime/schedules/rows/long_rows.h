// The long_rows schedule is persistent with the largest block and no queue, so that one row can fill a
// compute unit's registers. It keeps long rows on chip where there are no clusters, and no block waits for
// another.
#pragma once

#include "persistent.h"

#if defined(OPSMITH_NVIDIA)
// A block of this size would have too few registers there.
#define OPSMITH_LONG_ROWS_KERNEL(name, Math, Format) constexpr void (*name)() = nullptr;
#else
#define OPSMITH_LONG_ROWS_KERNEL(name, Math, Format)                                                         \
    OPSMITH_KERNEL(name, kLongRowThreads, Math, RowMapping, Persistent<Math, Format, true>::run)
#endif
