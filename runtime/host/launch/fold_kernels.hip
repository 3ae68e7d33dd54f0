// The one kernel that no spec generates: it adds up partial sums. A fold is short, so it waits mostly for its
// instructions to arrive and for its loads, and is written to have few of the first and many of the second at
// once.
#include "device/access.h"
#include "device/reduce.h"
#include "fold_mapping.h"

namespace opsmith {

// Adds to each of `offsets` that of its number, counted over the dimensions from `first` up to `end`.
template <int kCount, class Number>
OPSMITH_DEVICE void find_offsets(const FoldMapping& mapping, const Operand& operand, int first, int end,
                                 Number* numbers, Number* offsets) {
    OPSMITH_ROLLED for (int dim = first; dim < end - 1; ++dim) {
        OPSMITH_EACH(k, kCount) {
            const auto [rest, index] = divide(numbers[k], mapping.dims[dim]);
            offsets[k] += index * Number(operand.strides[dim]), numbers[k] = rest;
        }
    }
    if (first < end)
        OPSMITH_EACH(k, kCount) offsets[k] += numbers[k] * Number(operand.strides[end - 1]);
}

// `Number` counts elements.
template <class Real, class Number> OPSMITH_DEVICE void fold(const FoldArguments& arguments) {
    const FoldMapping& mapping = arguments.mapping;
    const auto [block, array] = divide(Number(mapping.first_block + blockIdx.x), mapping.arrays);
    const auto [sum_block, share] = divide(block, mapping.shares);
    const Operand &source = arguments.operands[array], &target = arguments.operands[kFoldArrays + array];
    const int members = 1 << mapping.member_bits, pitch = mapping.lanes_first ? 1 << mapping.lane_bits : 1;
    const int lane = mapping.lanes_first ? threadIdx.x & (pitch - 1) : threadIdx.x >> mapping.member_bits;
    const int member = mapping.lanes_first ? threadIdx.x >> mapping.lane_bits : threadIdx.x & (members - 1);
    const Number sum = (sum_block << mapping.lane_bits) + lane, stride = Number(mapping.shares.size)
                                                                         << mapping.member_bits;
    const auto offset_in = [&](const Operand& operand) OPSMITH_INLINE {
        Number number = sum < Number(mapping.sums) ? sum : 0, offset = 0;
        find_offsets<1>(mapping, operand, 0, mapping.kept_rank, &number, &offset);
        return offset;
    };

    LongSum<Real> total;
    const Number start = offset_in(source), sums = Number(mapping.sums),
                 addends = source.data && sum < sums ? Number(mapping.addends) : 0;
    OPSMITH_ROLLED for (Number first = (share << mapping.member_bits) + member; first < addends;
                        first += kFoldBatch * stride) {
        Number numbers[kFoldBatch], offsets[kFoldBatch];
        OPSMITH_EACH(k, kFoldBatch)
            numbers[k] = first + k * stride < addends ? first + k * stride : first, offsets[k] = start;
        find_offsets<kFoldBatch>(mapping, source, mapping.kept_rank, mapping.rank, numbers, offsets);
        OPSMITH_EACH(k, kFoldBatch)
            total.recent += first + k * stride < addends ? at<Real>(source, offsets[k]) : 0;
        if (addends > kFewAddends) total.settle();
    }

    Real* const totals = reinterpret_cast<Real*>(shared_memory()) + threadIdx.x;
    *totals = total.value();
    OPSMITH_ROLLED for (int half = members / 2; half > 0; half /= 2) {
        __syncthreads();
        if (member < half) *totals += totals[half * pitch];
    }
    if (member == 0 && sum < sums)
        store_real<true, AllByteFloats>(target, offset_in(target) + share * sums, *totals);
}

// It has as many operands as this maths.
struct Folding : Maths {
    static constexpr int kFull = kFoldArrays, kRowResults = kFoldArrays;
};

OPSMITH_KERNEL(fold_f32, kFoldThreads, Folding, FoldMapping, fold<float, int>)
OPSMITH_KERNEL(fold_long_f32, kFoldThreads, Folding, FoldMapping, fold<float, Index>)
OPSMITH_KERNEL(fold_f64, kFoldThreads, Folding, FoldMapping, fold<double, Index>)

} // namespace opsmith

#if defined(OPSMITH_HOST_PASS)
#include "plan.h"

namespace opsmith {

KernelAddress fold_kernel(DType dtype, bool is_long) {
    return ByType{nullptr, nullptr, is_long ? kernel(fold_long_f32) : kernel(fold_f32),
                  kernel(fold_f64)}[dtype];
}

} // namespace opsmith
#endif
