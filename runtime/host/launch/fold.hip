// The one kernel that no spec generates: it adds up partial sums.
#include "schedules/streamed.h"

namespace opsmith {

template <class Number, class Sums, int count = Sums::kTerms> struct Folding : Maths {
    using Functions = Precise<Number>;
    using Real = Number;
    static constexpr int kFull = count, kRowResults = count;
    static constexpr bool kBlends = true;
    using Rounds = Stages<Sums>;

    Real sums[count];

    OPSMITH_DEVICE void start(const Scalar*, const Real*, const Index*) {}
    OPSMITH_DEVICE void terms(Sums, const Real* in, const Index*, Real* terms) const {
        OPSMITH_EACH(i, count) terms[i] = in[i];
    }
    OPSMITH_DEVICE void finish(Sums, const Real* totals) {
        OPSMITH_EACH(i, count) sums[i] = totals[i];
    }
    OPSMITH_DEVICE void row_results(Real* out) const {
        OPSMITH_EACH(i, count) out[i] = sums[i];
    }
};

template <class Real> using FoldOne = Folding<Real, Stage<0, Sum>>;
template <class Real> using FoldTwo = Folding<Real, Stage<0, Sum, Sum>>;

// A thread for each sum, and a block for one array. A small call waits for its instructions, so it has few.
OPSMITH_DEVICE void run_short_fold(const ArgumentsOf<FoldTwo<float>>& arguments) {
    const int arrays = arguments.geometry.tiles, copies = int(arguments.geometry.columns);
    const int array = blockIdx.x & (arrays - 1),
              place = (blockIdx.x >> (arrays - 1)) * blockDim.x + threadIdx.x;
    if (place >= arguments.geometry.rows) return;
    const Operand &source = arguments.operands[array], &target = arguments.operands[arrays + array];
    float total = 0;
    OPSMITH_ROLLED for (int first = 0; first < copies; first += kShortFoldRows) {
        OPSMITH_EACH(k, kShortFoldRows) {
            const unsigned offset = (first + k) * int(source.strides[kInnerColumn]) + place;
            total += first + k < copies ? at<float>(source, offset) : 0;
        }
    }
    if (target.dtype == DType::bfloat16)
        store_element<BFloat16, false>(target, place, total);
    else
        store_element<Float16, false>(target, place, total);
}

OPSMITH_KERNEL(fold_general_short, kStreamedThreads, FoldTwo<float>, run_short_fold)
OPSMITH_ACROSS_KERNEL(fold_one_across_f32, FoldOne<float>, Float32)
OPSMITH_GENERAL_KERNEL(fold_one_general_f32, FoldOne<float>)
OPSMITH_GENERAL_KERNEL(fold_one_general_f64, FoldOne<double>)
OPSMITH_ACROSS_KERNEL(fold_two_across_f32, FoldTwo<float>, Float32)
OPSMITH_GENERAL_KERNEL(fold_two_general_f32, FoldTwo<float>)

} // namespace opsmith

#if defined(OPSMITH_HOST_PASS)
#include "plan.h"

namespace opsmith {
namespace {

template <class M> KernelPlan plan_of(KernelAddress across, KernelAddress general, KernelAddress doubles) {
    KernelPlan plan = {};
    plan.facts = facts_of<M>;
    plan.across.float32 = across;
    plan.general = {nullptr, nullptr, general, doubles};
    return plan;
}

} // namespace

const KernelPlan& fold_plan(int count) {
    static const KernelPlan one = plan_of<FoldOne<float>>(
        kernel(fold_one_across_f32), kernel(fold_one_general_f32), kernel(fold_one_general_f64));
    static const KernelPlan two =
        plan_of<FoldTwo<float>>(kernel(fold_two_across_f32), kernel(fold_two_general_f32), nullptr);
    return count == 1 ? one : two;
}

KernelAddress short_fold() { return kernel(fold_general_short); }

} // namespace opsmith
#endif
