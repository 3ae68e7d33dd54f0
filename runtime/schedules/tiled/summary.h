// Summaries spare a long row one sweep of memory.
//
// Where a stage sums (e - c)^2 or exp(e - c), and c comes from the stage before it, that earlier sweep goes
// over each tile again and sums about the mean or the maximum so far. The sum is later moved to c. The centre
// follows the data, so no digits are lost to a large mean.
#pragma once

#include "device/reduce.h"

namespace opsmith {

template <class Fn, Shortcut kShortcut> struct Summary {
    static_assert(kShortcut == Shortcut::none);
};

// Chan, Golub and LeVeque's update, with the rounding of the centre kept in `first`.
template <class Fn> struct Summary<Fn, Shortcut::squares> {
    using Real = typename Fn::Real;
    Real count = 0, centre = 0, first = 0;
    LongSum<Real> sum;

    // `total` is the sum of all values so far, of which there are `all`.
    OPSMITH_DEVICE void follow(Real total, Real all) {
        if (all > 0) move_to(total / all);
        count = all;
    }

    OPSMITH_DEVICE void add(Real value) {
        const Real distance = value - centre;
        first += distance;
        sum.recent += distance * distance;
    }

    OPSMITH_DEVICE Real move_to(Real target) {
        const Real shift = count == 0 ? 0 : target - centre;
        sum.recent += shift * (count * shift - 2 * first);
        first -= count * shift;
        centre = target;
        return sum.value();
    }
};

// The running maximum of online softmax.
template <class Fn> struct Summary<Fn, Shortcut::exponentials> {
    using Real = typename Fn::Real;
    Real count = 0, centre = -Fn::infinity(), first = 0; // `first` is unused
    LongSum<Real> sum;

    // A thread may have seen nothing but minus infinity, which must not be subtracted from itself.
    OPSMITH_DEVICE void follow(Real top, Real all) {
        if (top != -Fn::infinity()) move_to(top);
        count = all;
    }

    OPSMITH_DEVICE void add(Real value) {
        sum.recent += Fn::exp(value - (centre == -Fn::infinity() ? 0 : centre));
    }

    OPSMITH_DEVICE Real move_to(Real target) {
        const Real scale = count == 0 ? 1 : Fn::exp(centre - target);
        sum.recent *= scale, sum.settled *= scale;
        centre = target;
        return sum.value();
    }
};

} // namespace opsmith
