// The functions that some platform's <math.h> lacks. All targets take these, and so err alike.
#pragma once

#include "polynomials.h"

namespace opsmith {

template <class Real> struct Special {
    // exp(x^2) erfc(x)
    static OPSMITH_DEVICE Real erfcx(Real x) {
        const Real right = Real(0.5) / half_divisor(abs(x));
        return x < 0 ? 2 * exp_of_square(x, 1) - right : right;
    }

    static OPSMITH_DEVICE Real erfc(Real x) {
        const Real right = exp_of_square(x, -1) / (2 * half_divisor(abs(x)));
        return x < 0 ? 2 - right : right;
    }

    // 1 / (2 erfcx(x)), for x >= 0. Halved, it never overflows.
    static OPSMITH_DEVICE Real half_divisor(Real x) {
        return fused(x, fitted::erfcx_divisor(squeezed(x + 3)), Real(0.5));
    }

    // 2 x erfcx(x) - 2 / sqrt(pi) would cancel for x > 0.
    static OPSMITH_DEVICE Real erfcx_slope(Real x) {
        const Real y = erfcx(x);
        return x < 0 ? fused(2 * x, y, -kTwoOverRootPi) : -fitted::erfcx_descent(squeezed(x + 3)) * y * y;
    }

    // D(n + 1) = 2 x D(n) + 2 n D(n - 1), which is stable upwards where x is small, and else downwards.
    static OPSMITH_DEVICE Real erfcx_derivative(Real x, int order) {
        Real lower = erfcx(x), value = erfcx_slope(x);
        if (x < 1) {
            OPSMITH_ROLLED for (int n = 1; n < order; ++n) {
                const Real next = 2 * fused(x, value, n * lower);
                lower = value, value = next;
            }
            return value;
        }
        const Real depth = (sizeof(Real) == 4 ? 7 : 14) / (x >= 1 ? x : 1);
        Real ratio = 0;
        OPSMITH_ROLLED for (int n = int(depth * (depth + 6)) + 2 * order + 4; n > 1; --n) {
            ratio = 2 * n / (ratio - 2 * x);
            if (n <= order) value *= ratio;
        }
        return value;
    }

    static OPSMITH_DEVICE Real erfinv(Real x) {
        const Real w = -OPSMITH_LIBM(log, fused(-x, x, Real(1)));
        if (w < 4) return x * fitted::erfinv_middle(w - 2);
        const Real root = OPSMITH_LIBM(sqrt, w);
        if (abs(x) == 1) return x * w;
        return x * (sizeof(Real) == 4 || w < 16 ? fitted::erfinv_tail(root - 3)
                                                : fitted::erfinv_far_tail(root - 5));
    }

    static OPSMITH_DEVICE Real digamma(Real x) {
        // digamma(x) = digamma(1 + x) - 1 / x = digamma(1 - x) - pi / tan(pi x)
        const Real above = digamma_from_one(x < 1 ? 1 + abs(x) : x);
        if (!(x < 0)) return x < 1 ? above - 1 / x : above;
        const Real part = x - OPSMITH_LIBM(rint, x);
        if (part == 0) return part / part;
        return above - (abs(part) < Real(1e-10) ? 1 / part : kPi / OPSMITH_LIBM(tan, kPi * part));
    }

    // -(-1)^n n! times the sum of (x + k)^-(n + 1) over all k >= 0.
    static OPSMITH_DEVICE Real polygamma(Real x, int order) {
        Real scale = -1;
        OPSMITH_ROLLED for (int n = 1; n <= order; ++n) scale *= -n;
        if (!(x < 0)) return scale * zeta(x, order + 1);
        // The sum over all integers k has the period 1. Those below 0 are taken from it again.
        const Real part = x - OPSMITH_LIBM(rint, x),
                   mirrored = zeta(1 - part, order + 1) - zeta(1 - x, order + 1);
        const Real near = power(1 / part, order + 1) + zeta(1 + part, order + 1);
        return scale * (order % 2 ? near + mirrored : near - mirrored);
    }

  private:
    static constexpr Real kPi = 3.141592653589793, kTwoOverRootPi = 1.1283791670955126;

    static OPSMITH_DEVICE Real abs(Real x) { return OPSMITH_LIBM(fabs, x); }

    // From [3, infinity] to [-1, 1].
    static OPSMITH_DEVICE Real squeezed(Real x) { return fused(Real(-6), reciprocal(x), Real(1)); }

    static OPSMITH_DEVICE Real power(Real x, int exponent) {
        Real product = x;
        OPSMITH_ROLLED for (int n = 1; n < exponent; ++n) product *= x;
        return product;
    }

    // exp(sign x^2), with what the square loses to rounding put back. Beyond 30 it is out of range.
    static OPSMITH_DEVICE Real exp_of_square(Real x, Real sign) {
        const Real size = OPSMITH_LIBM(fmin, abs(x), Real(30)), square = size * size;
        return OPSMITH_LIBM(exp, sign * square) * fused(sign, fused(size, size, -square), Real(1));
    }

    // Two terms of one sign, which both vanish at its root.
    static OPSMITH_DEVICE Real digamma_from_one(Real x) {
        constexpr Real kRoot = 1.4616321449683622;
        constexpr Real kRootRest = sizeof(Real) == 4 ? 1.4616321449683622 - kRoot : 9.549995429965697e-17;
        const Real gap = x - kRoot - kRootRest, share = x < Real(1e30) ? gap / x : 1;
        return fused(share, fitted::digamma_rest(squeezed(x + 2)), OPSMITH_LIBM(log1p, gap / kRoot));
    }

    // Hurwitz's: the first terms one by one, and the rest by Euler and Maclaurin's formula.
    static OPSMITH_DEVICE Real zeta(Real x, int s) {
        constexpr int kTerms = sizeof(Real) == 4 ? 6 : 14, kCorrections = sizeof(Real) == 4 ? 4 : 8;
        // Bernoulli's B(2k) / (2k)!
        constexpr double kWeights[] = {1 / 12.,          -1 / 720.,
                                       1 / 30240.,       -1 / 1209600.,
                                       1 / 47900160.,    -691 / 1307674368000.,
                                       1 / 74724249600., -3617 / 10670622842880000.};
        const Real step = 1 / (x + kTerms);
        Real series = 0;
        OPSMITH_EACH(i, kCorrections) {
            const int k = kCorrections - i;
            series = fused(series, Real((s + 2 * k - 1) * (s + 2 * k)) * step * step, Real(kWeights[k - 1]));
        }
        Real sum = power(step, s - 1) * fused(step, fused(s * step, series, Real(0.5)), Real(1) / (s - 1));
        OPSMITH_ROLLED for (int k = kTerms - 1; k >= 0; --k) sum += power(1 / (x + k), s);
        return sum;
    }
};

} // namespace opsmith
