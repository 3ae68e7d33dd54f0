// Calls the inputs of a later block into the cache, so that its threads need not hold registers while they
// wait.
#pragma once

#include "row_values.h"

namespace opsmith {

template <class M> OPSMITH_DEVICE void read_ahead([[maybe_unused]] const RowArguments<M>& arguments) {
#if __CUDA_ARCH__ >= 900
    const ReadAhead& ahead = arguments.mapping.read_ahead;
    if (threadIdx.x != 0 || blockIdx.x >= ahead.blocks) return;
    const Index start = multiply_add(blockIdx.x + ahead.distance, ahead.share, 0);
    OPSMITH_EACH(i, M::kFull) {
        const char* const address = arguments.operands[i].data + start;
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(ahead.share));
    }
#endif
}

} // namespace opsmith
