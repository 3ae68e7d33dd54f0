// The one kernel that no spec generates: it adds up partial sums.
#include "../device/streamed.h"

namespace opsmith {

template <class Number, int count> struct Folding : Maths {
    using Functions = Precise<Number>;
    using Real = Number;
    static constexpr int kFull = count, kRowResults = count;
    static constexpr bool kBlends = true;
    using Sums = Stage<0, count>;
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

template <class Real> using FoldOne = Folding<Real, 1>;
template <class Real> using FoldTwo = Folding<Real, 2>;

OPSMITH_ACROSS_KERNEL(fold_one_across_f32, FoldOne<float>, Float32)
OPSMITH_GENERAL_KERNEL(fold_one_general_f32, FoldOne<float>)
OPSMITH_GENERAL_KERNEL(fold_one_general_f64, FoldOne<double>)
OPSMITH_ACROSS_KERNEL(fold_two_across_f32, FoldTwo<float>, Float32)
OPSMITH_GENERAL_KERNEL(fold_two_general_f32, FoldTwo<float>)

} // namespace opsmith

#if defined(OPSMITH_HOST_PASS)
#include "plan.h"

const opsmith::KernelPlan& opsmith::fold_plan(int count) {
    static const KernelPlan one = {
        facts_of<FoldOne<float>>,
        0,
        0,
        {},
        {},
        {},
        {},
        {},
        {nullptr, nullptr, kernel(fold_one_across_f32), nullptr},
        {nullptr, nullptr, kernel(fold_one_general_f32), kernel(fold_one_general_f64)},
    };
    static const KernelPlan two = {
        facts_of<FoldTwo<float>>,
        0,
        0,
        {},
        {},
        {},
        {},
        {},
        {nullptr, nullptr, kernel(fold_two_across_f32), nullptr},
        {nullptr, nullptr, kernel(fold_two_general_f32), nullptr},
    };
    return count == 1 ? one : two;
}
#endif
