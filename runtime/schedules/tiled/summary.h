// Summaries spare a long row one sweep of memory.
//
// Where a stage sums functions of e - c, and c comes from the stage before it, that earlier sweep sums them
// about the mean or the maximum so far. The sums are later moved to c. The centre follows the data, so no
// digits are lost to a large mean.
#pragma once

#include "device/reduce.h"

namespace opsmith {

template <class M, Shortcut = M::kShortcut> struct Summary {};

// Chan, Golub and LeVeque's update, for (e - c)^2 and for terms w (e - c). The first half of the sums has
// each term's w (e - c). The second has its w, or for the square itself, whose w add up to `count`, the
// squares.
template <class M> struct Summary<M, Shortcut::squares> {
    using Real = typename M::Real;
    static constexpr int kTerms = M::kSparedTerms, kSquare = M::kSquaredTerm;
    Real count = 0, centre = 0, due = 0;
    LongSum<Real> sums[kSummarySums<M>];

    // The mean of half the values is near enough: the squares about it are at most twice the least.
    OPSMITH_DEVICE bool lags(Real) const { return count >= due; }

    // `total` is the sum of all values so far, of which there are `all`.
    OPSMITH_DEVICE void follow(Real total, Real all) {
        if (all > 0) move_to(total / all);
        due = 2 * count;
    }

    OPSMITH_DEVICE void add(Real value, const Real* weights) {
        const Real distance = value - centre;
        OPSMITH_EACH(t, kTerms) {
            sums[t].recent += weights[t] * distance;
            sums[kTerms + t].recent += t == kSquare ? distance * distance : weights[t];
        }
    }

    OPSMITH_DEVICE void move_to(Real target) {
        const Real shift = count == 0 ? 0 : target - centre;
        sums[kTerms + kSquare].recent += shift * (count * shift - 2 * sums[kSquare].value());
        OPSMITH_EACH(t, kTerms) sums[t].recent -= shift * (t == kSquare ? count : sums[kTerms + t].value());
        centre = target;
    }

    OPSMITH_DEVICE Real total(int t) const { return sums[t == kSquare ? kTerms + t : t].value(); }
};

// The running maximum of online softmax, for terms w exp(e - c).
template <class M> struct Summary<M, Shortcut::exponentials> {
    using Real = typename M::Real;
    using Fn = typename M::Functions;
    static constexpr int kTerms = M::kSparedTerms;
    // Minus infinity could not be subtracted from itself.
    Real count = 0, centre = Real(sizeof(Real) == 4 ? -0x1.fffffep127 : -0x1.fffffffffffffp1023);
    LongSum<Real> sums[kSummarySums<M>];

    // Each move then shrinks the rounding errors of those before it.
    OPSMITH_DEVICE bool lags(Real top) const { return top > centre + 1; }

    OPSMITH_DEVICE void follow(Real top, Real) {
        if (top != -Fn::infinity()) move_to(top);
    }

    OPSMITH_DEVICE void add(Real value, const Real* weights) {
        const Real power = Fn::exp(value - centre);
        OPSMITH_EACH(t, kTerms) sums[t].recent += weights[t] * power;
    }

    OPSMITH_DEVICE void move_to(Real target) {
        const Real scale = count == 0 ? 1 : Fn::exp(centre - target);
        OPSMITH_EACH(t, kTerms) sums[t].recent *= scale, sums[t].settled *= scale;
        centre = target;
    }

    OPSMITH_DEVICE Real total(int t) const { return sums[t].value(); }
};

} // namespace opsmith
