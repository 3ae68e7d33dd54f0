// The flat schedule, for a pointwise op with weights or tables whose full tensors are dense.
//
// It finds a chunk's place in those without loops or 64-bit numbers. That makes a block so quick to start
// that it can take a single batch, and blocks in the order of their addresses are what memory serves fastest.
#pragma once

#include "swept_rows.h"

namespace opsmith {

template <class M, class Format> OPSMITH_DEVICE void run_flat(const ArgumentsOf<M>& arguments) {
    using Path = Sweep<M, Format, Walk::flat>;
    SweptRows<M, Format, Walk::flat> rows;
    rows.start(arguments, 0);
    constexpr unsigned kStride = kFlatThreads * Path::kWidth;
    const unsigned first = blockIdx.x * Path::kBatch * kStride + threadIdx.x * Path::kWidth;
    const unsigned end = unsigned(arguments.geometry.columns);
    if (first >= end) return;
    typename Path::Loaded batch[Path::kBatch];
    rows.path().load(first, kStride, end, batch);
    OPSMITH_EACH(b, Path::kBatch) {
        if (first + b * kStride < end)
            rows.path().template step<NoStage, true>(first + b * kStride, batch[b], nullptr);
    }
}

} // namespace opsmith

#define OPSMITH_FLAT_KERNEL(name, Math, Format)                                                              \
    OPSMITH_KERNEL(name, kFlatThreads, Math, run_flat<Math, Format>)
