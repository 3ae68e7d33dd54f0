// The arithmetic of scans: one step, and the joining of two stretches.
#pragma once

#include "device/functions.h"
#include "mapping.h"

namespace opsmith {

// A long product of factors leaves the range of floats even where the state does not, say while that is 0. So
// the exponent of one that is not moderate is kept apart.
template <class Real> struct Exponents {
    static constexpr int kFractionBits = sizeof(Real) == 4 ? 23 : 52, kBias = sizeof(Real) == 4 ? 127 : 1023;

    static OPSMITH_DEVICE int field_of(Real x) {
        return int(Integers::unpack(x) >> kFractionBits) & (2 * kBias + 1);
    }
    static OPSMITH_DEVICE Real power_of_two(int exponent) {
        return Integers::pack<Real>(Index(exponent + kBias) << kFractionBits);
    }
    static OPSMITH_DEVICE int within(int x, int limit) { return x < -limit ? -limit : x > limit ? limit : x; }

    // The product of two such numbers is a normal one.
    static constexpr Real kLeastModerate = 0x1p-60, kLargestModerate = 0x1p60;
    static OPSMITH_DEVICE bool is_moderate(Real x) {
        return Precise<Real>::abs(x) >= kLeastModerate && Precise<Real>::abs(x) <= kLargestModerate;
    }

    // Returns x scaled to a size in [1, 2), and adds to `exponent`. 0, infinity and NaN stay as they are.
    static OPSMITH_DEVICE Real split(Real x, int& exponent) {
        const int lift = field_of(x) == 0 ? 64 : 0;
        x = lift ? x * power_of_two(64) : x;
        const int field = field_of(x), own = field == 0 || field > 2 * kBias ? 0 : field - kBias;
        exponent += own - lift;
        return Integers::pack<Real>(Integers::unpack(x) - own * (Index(1) << kFractionBits));
    }

    // In this order, no step overflows unless the product does.
    static OPSMITH_DEVICE Real multiply(Real x, Real fraction, int exponent) {
        if (!is_seldom(exponent != 0)) return x * fraction;
        fraction = split(fraction, exponent);
        exponent = within(exponent, 3 * (kBias - 3));
        const int third = exponent / 3;
        return x * power_of_two(exponent - 2 * third) * fraction * power_of_two(third) * power_of_two(third);
    }
};

// The scans of a kernel's maths. A scan's number `j` is a constant once its loop is unrolled.
template <class M> struct Scans {
    using Real = typename M::Real;
    using Part = Stretch<Real>;
    using Scale = Exponents<Real>;

    static OPSMITH_DEVICE bool is_sum(int j) { return M::kCumSums >> j & 1; }
    static OPSMITH_DEVICE bool is_integer(int j) { return M::kIntegerScans >> j & 1; }
    static OPSMITH_DEVICE bool has_exponent(int j) { return !is_sum(j) && !is_integer(j); }
    static OPSMITH_DEVICE bool is_compensated(int j) { return is_sum(j) && !is_integer(j); }

    // Only -0 leaves every addend as it is.
    static OPSMITH_DEVICE Real zero(int j) { return is_integer(j) ? Real(0) : -Real(0); }
    static OPSMITH_DEVICE Part nothing(int j) {
        return {is_integer(j) ? Integers::pack<Real>(1) : Real(1), zero(j), 0};
    }

    static OPSMITH_DEVICE Real step(int j, Real state, Real factor, Real addend) {
        if (!is_integer(j)) return is_sum(j) ? state + addend : factor * state + addend;
        // Unsigned, so that a part may wrap round and come back.
        const unsigned long long scale = is_sum(j) ? 1 : Integers::unpack(factor);
        return Integers::pack<Real>(Index(scale * Integers::unpack(state) + Integers::unpack(addend)));
    }

    // After a factor of 0 the earlier state is forgotten, even if an infinite factor follows.
    static OPSMITH_DEVICE Real product(int j, Real earlier, Real later) {
        if (is_integer(j)) return step(j, earlier, later, zero(j));
        return earlier == 0 ? earlier : earlier * later;
    }

    static OPSMITH_DEVICE Part normalised(int j, Part part) {
        if (!has_exponent(j) || !is_seldom(part.exponent != 0 || !Scale::is_moderate(part.factor)))
            return part;
        part.factor = Scale::split(part.factor, part.exponent);
        part.exponent = Scale::within(part.exponent, 1 << 29);
        return part;
    }

    template <int kCount>
    static OPSMITH_DEVICE Part of_steps(int j, const Real* factors, const Real* addends) {
        Part part = nothing(j);
        Real least = 1; // of the partial products. One that is too large stays so.
        OPSMITH_EACH(k, kCount) {
            part.addend = k == 0 ? addends[0] : step(j, part.addend, factors[k], addends[k]);
            if (is_sum(j)) continue;
            part.factor = is_integer(j) ? product(j, part.factor, factors[k]) : part.factor * factors[k];
            least = Precise<Real>::min(least, Precise<Real>::abs(part.factor));
        }
        if (!has_exponent(j) || !is_seldom(!Scale::is_moderate(least) || !Scale::is_moderate(part.factor)))
            return part;
        part.factor = 1;
        OPSMITH_EACH(k, kCount)
            part.factor = product(j, part.factor, Scale::split(factors[k], part.exponent));
        return normalised(j, part);
    }

    static OPSMITH_DEVICE Part join(int j, const Part& earlier, const Part& later) {
        Part part = nothing(j);
        part.addend = has_exponent(j)
                          ? Scale::multiply(earlier.addend, later.factor, later.exponent) + later.addend
                          : step(j, earlier.addend, later.factor, later.addend);
        if (!is_sum(j)) part.factor = product(j, earlier.factor, later.factor);
        if (has_exponent(j)) part.exponent = earlier.exponent + later.exponent;
        return normalised(j, part);
    }

    static OPSMITH_DEVICE Part select(bool condition, const Part& chosen, const Part& otherwise) {
        return {condition ? chosen.factor : otherwise.factor, condition ? chosen.addend : otherwise.addend,
                condition ? chosen.exponent : otherwise.exponent};
    }

    static OPSMITH_DEVICE Part of_other_lane(int j, Part part, int mask) {
        part.addend = shuffle_xor(part.addend, mask);
        if (!is_sum(j)) part.factor = shuffle_xor(part.factor, mask);
        if (has_exponent(j)) part.exponent = int(shuffle_xor(unsigned(part.exponent), mask));
        return part;
    }
};

} // namespace opsmith
