// Spares a streamed kernel one sweep. Where a stage sums (e - c)^2 or exp(e - c), and c comes from the sweep
// of e before it, that earlier sweep keeps the sum about a centre of its own, which is then moved to c.
// The centre follows the data, so no digits are lost to a large mean.
#pragma once

#include "device/reduce.h"

namespace opsmith {

template <class Fn, Shortcut kShortcut> struct Summary {};

// Chan, Golub and LeVeque's update, with the rounding of the centre kept in `first`.
template <class Fn> struct Summary<Fn, Shortcut::squares> {
    using Real = typename Fn::Real;
    Real count = 0, centre = 0, first = 0, recent = 0;
    LongTotal<Stage<0, Sum>, Real> second = {0, 0};

    template <int kCount> OPSMITH_DEVICE void add(const Real* values) {
        if (count == 0)
            OPSMITH_EACH(j, kCount) centre += values[j] * (Real(1) / kCount);
        count += kCount;
        OPSMITH_EACH(j, kCount) {
            const Real distance = values[j] - centre;
            first += distance;
            recent += distance * distance;
        }
    }

    OPSMITH_DEVICE void settle() { move_to(centre + first / count); }

    OPSMITH_DEVICE Real move_to(Real target) {
        const Real shift = count == 0 ? 0 : target - centre;
        second.add(0, recent + shift * (count * shift - 2 * first));
        first -= count * shift;
        centre = target;
        recent = 0;
        return second.result();
    }

    // What all of a row's threads have seen, as kSummaryValues numbers.
    OPSMITH_DEVICE void merge(Real* merged, int lanes, int stride) {
        using Sums = Stage<0, Sum, Sum>;
        Real mass[1][2] = {{count, count * centre + first}};
        reduce_in_block<Sums, 1>(mass, lanes, stride);
        const Real squares = move_to(mass[0][0] == 0 ? 0 : mass[0][1] / mass[0][0]);
        Real moments[1][2] = {{first, squares}};
        reduce_in_block<Sums, 1>(moments, lanes, stride);
        merged[0] = mass[0][0], merged[1] = centre, merged[2] = moments[0][0], merged[3] = moments[0][1];
    }

    static OPSMITH_DEVICE Summary of(const Real* merged) {
        return {merged[0], merged[1], merged[2], merged[3]};
    }
};

// The running maximum of online softmax.
template <class Fn> struct Summary<Fn, Shortcut::exponentials> {
    using Real = typename Fn::Real;
    Real centre = -Fn::infinity(), recent = 0;
    LongTotal<Stage<0, Sum>, Real> sum = {0, 0};

    // A thread may have seen nothing but minus infinity, which must not be subtracted from itself.
    static OPSMITH_DEVICE Real finite(Real top) { return top == -Fn::infinity() ? 0 : top; }

    template <int kCount> OPSMITH_DEVICE void add(const Real* values) {
        Real top = centre;
        OPSMITH_EACH(j, kCount) top = Fn::max(top, values[j]);
        if (top != centre) move_to(top);
        OPSMITH_EACH(j, kCount) recent += Fn::exp(values[j] - finite(top));
    }

    OPSMITH_DEVICE void settle() {
        sum.add(0, recent);
        recent = 0;
    }

    OPSMITH_DEVICE Real move_to(Real target) {
        const Real scale = Fn::exp(centre - target);
        recent *= scale, sum.total *= scale, sum.lost *= scale;
        centre = target;
        return sum.result() + recent;
    }

    OPSMITH_DEVICE void merge(Real* merged, int lanes, int stride) {
        Real top[1][1] = {{centre}};
        reduce_in_block<Stage<0, Maximum>, 1>(top, lanes, stride);
        Real total[1][1] = {{move_to(finite(top[0][0]))}};
        reduce_in_block<Stage<0, Sum>, 1>(total, lanes, stride);
        merged[0] = top[0][0], merged[1] = total[0][0], merged[2] = merged[3] = 0;
    }

    static OPSMITH_DEVICE Summary of(const Real* merged) { return {merged[0], merged[1]}; }
};

} // namespace opsmith
