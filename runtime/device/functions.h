// The scalar functions of the spec language. A kernel's maths takes one of the sets below as `Fn`.
#pragma once

#include "integers.h"
#include "philox.h"

// The float or the double form of a <math.h> function. The emulator spares itself that header.
#if defined(OPSMITH_EMULATOR)
#define OPSMITH_LIBM(name, ...)                                                                              \
    (sizeof(Real) == 4 ? Real(__builtin_##name##f(__VA_ARGS__)) : Real(__builtin_##name(__VA_ARGS__)))
#else
#define OPSMITH_LIBM(name, ...) (sizeof(Real) == 4 ? Real(::name##f(__VA_ARGS__)) : Real(::name(__VA_ARGS__)))
#endif

namespace opsmith {

#if defined(OPSMITH_AMD)
// Inlined into a loop, their coefficients would fill the scalar registers and spill.
__device__ inline __attribute__((noinline)) double erf_out_of_line(double x) { return ::erf(x); }
__device__ inline __attribute__((noinline)) double pow_out_of_line(double x, double y) { return ::pow(x, y); }
#endif

#if !defined(OPSMITH_EMULATOR)
// The reduction of a large angle is long, and seldom needed.
__device__ inline __attribute__((noinline, const)) float sin_out_of_line(float x) { return ::sinf(x); }
__device__ inline __attribute__((noinline, const)) float cos_out_of_line(float x) { return ::cosf(x); }
#endif

template <class Number> struct Precise {
    using Real = Number;

    static OPSMITH_DEVICE Real infinity() { return bit_cast<float>(0x7f800000u); }
    static OPSMITH_DEVICE Real epsilon(Real x) {
        return abs(x) * Real(sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52);
    }
    static OPSMITH_DEVICE Real abs(Real x) { return OPSMITH_LIBM(fabs, x); }
    static OPSMITH_DEVICE Real sqrt(Real x) { return OPSMITH_LIBM(sqrt, x); }
    static OPSMITH_DEVICE Real exp(Real x) { return OPSMITH_LIBM(exp, x); }
    static OPSMITH_DEVICE Real expm1(Real x) { return OPSMITH_LIBM(expm1, x); }
    static OPSMITH_DEVICE Real log(Real x) { return OPSMITH_LIBM(log, x); }
    static OPSMITH_DEVICE Real log1p(Real x) { return OPSMITH_LIBM(log1p, x); }
    static OPSMITH_DEVICE Real tanh(Real x) { return OPSMITH_LIBM(tanh, x); }
    static OPSMITH_DEVICE Real sin(Real x) { return OPSMITH_LIBM(sin, x); }
    static OPSMITH_DEVICE Real cos(Real x) { return OPSMITH_LIBM(cos, x); }
    static OPSMITH_DEVICE Real atan2(Real y, Real x) { return OPSMITH_LIBM(atan2, y, x); }

    static OPSMITH_DEVICE Real sinh(Real x) { return OPSMITH_LIBM(sinh, x); }
    static OPSMITH_DEVICE Real cosh(Real x) { return OPSMITH_LIBM(cosh, x); }
    static OPSMITH_DEVICE Real asinh(Real x) { return OPSMITH_LIBM(asinh, x); }
    static OPSMITH_DEVICE Real acosh(Real x) { return OPSMITH_LIBM(acosh, x); }
    static OPSMITH_DEVICE Real atanh(Real x) { return OPSMITH_LIBM(atanh, x); }
    static OPSMITH_DEVICE Real erfc(Real x) { return OPSMITH_LIBM(erfc, x); }
    static OPSMITH_DEVICE Real hypot(Real a, Real b) { return OPSMITH_LIBM(hypot, a, b); }

    static OPSMITH_DEVICE Real erfcx(Real x) {
        if (x < 4) {
            const Real square = x * x, grown = exp(square) * erfc(x);
            return grown == infinity() ? grown : grown * (1 + OPSMITH_LIBM(fma, x, x, -square));
        }
        Real fraction = x;
        for (int k = 30; k > 0; --k) fraction = x + Real(k) / 2 / fraction;
        return Real(0.5641895835477563) / fraction;
    }

    static OPSMITH_DEVICE Real logaddexp(Real a, Real b) {
        return max(a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
    }

    static OPSMITH_DEVICE Real pow(Real x, Real y) {
#if defined(OPSMITH_AMD)
        if (sizeof(Real) == 8) return pow_out_of_line(x, y);
#endif
        return OPSMITH_LIBM(pow, x, y);
    }

    static OPSMITH_DEVICE Real erf(Real x) {
#if defined(OPSMITH_AMD)
        if (sizeof(Real) == 8) return erf_out_of_line(x);
#endif
        return OPSMITH_LIBM(erf, x);
    }

    static OPSMITH_DEVICE Real power(Real x, int exponent) {
        Real product = x;
        OPSMITH_EACH(i, exponent - 1) product *= x;
        return product;
    }

    // Both sides are computed and one is dropped: no branch, and no NaN from the other side.
    static OPSMITH_DEVICE Real select(bool condition, Real chosen, Real otherwise) {
        return condition ? chosen : otherwise;
    }

    // Unlike fmax and fmin, these pass NaN on.
    static OPSMITH_DEVICE Real max(Real a, Real b) {
#if __CUDA_ARCH__ >= 800
        if constexpr (sizeof(Real) == 4) {
            asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return select((a > b) | (a != a), a, b);
    }
    static OPSMITH_DEVICE Real min(Real a, Real b) { return select((a < b) | (a != a), a, b); }

    static OPSMITH_DEVICE Real sigmoid(Real x) {
        const Real small = exp(-abs(x));
        return select(x < 0, small, 1) / (1 + small);
    }
    static OPSMITH_DEVICE Real softplus(Real x) { return max(x, 0) + log1p(exp(-abs(x))); }

    static OPSMITH_DEVICE Real uniform(Index seed, Index offset, Index element) {
        return Real(philox_word(seed, offset, element) >> 8) * Real(0x1p-24);
    }

    // A product that no compiler fuses into the next sum, so that it rounds alike wherever it is computed.
    static OPSMITH_DEVICE Real unfused(Real product) {
#if defined(OPSMITH_NVIDIA)
        return sizeof(Real) == 4 ? Real(__fadd_rn(product, -0.0f)) : Real(__dadd_rn(product, -0.0));
#elif defined(OPSMITH_AMD)
        asm("" : "+v"(product));
        return product;
#else
        const volatile Real rounded = product;
        return rounded;
#endif
    }
};

// For results of 16 bits: the hardware's exponential and reciprocal, which are good to about 20.
struct Quick : Precise<float> {
#if !defined(OPSMITH_EMULATOR)
    // The hardware gives no subnormal power, but the square of a normal one can be that.
    static OPSMITH_DEVICE float exp(float x) {
        const float root = exp2(x * (kLog2E / 2));
        return root * root;
    }

    static OPSMITH_DEVICE float expm1(float x) {
        const float series = x + x * x * (1 / 2.0f + x * (1 / 6.0f + x * (1 / 24.0f + x * (1 / 120.0f))));
        return select(abs(x) < 0.125f, series, exp(x) - 1);
    }

    static OPSMITH_DEVICE float sigmoid(float x) {
        const float small = exp(-abs(x));
        return select(x < 0, small, 1) * reciprocal(1 + small);
    }

    static OPSMITH_DEVICE float tanh(float x) {
        const float square = x * x, series = x + x * square * (-1 / 3.0f + square * (2 / 15.0f));
        return select(abs(x) < 0.125f, series, 1 - 2 * reciprocal(1 + exp2(x * (2 * kLog2E))));
    }

    static OPSMITH_DEVICE float log1p(float x) {
        const float series =
            x + x * x * (-1 / 2.0f + x * (1 / 3.0f + x * (-1 / 4.0f + x * (1 / 5.0f - x * (1 / 6.0f)))));
        return select(abs(x) < 0.125f, series, log2(1 + x) * (1 / kLog2E));
    }

    static OPSMITH_DEVICE float softplus(float x) { return ::fmaxf(x, 0) + log1p(exp(-abs(x))); }

    // The series stands outside the branch, where several uses of one angle can share it.
    static OPSMITH_DEVICE float sin(float x) {
        const float near = sine(x, 0);
        return is_seldom(abs(x) > kFarAngle) ? sin_out_of_line(x) : near;
    }
    static OPSMITH_DEVICE float cos(float x) {
        const float near = sine(x, 0.5f);
        return is_seldom(abs(x) > kFarAngle) ? cos_out_of_line(x) : near;
    }

  private:
    static constexpr float kLog2E = 1.44269504f, kFarAngle = 32768;

    // sin(x + shift * pi), by a series within a quarter turn of a zero. The hardware's loses its digits
    // there.
    static OPSMITH_DEVICE float sine(float x, float shift) {
        constexpr float kRounder = 0x1.8p23f;
        const float rounded = (shift ? x * 0.318309886f + shift : x * 0.318309886f) + kRounder,
                    turns = rounded - kRounder - shift;
        const float r = ::fmaf(turns, 3.4302490e-15f,
                               ::fmaf(turns, 8.7422777e-8f, ::fmaf(turns, -3.14159274f, x))),
                    s = r * r;
        const float series =
            r + r * s * (-0.166666567f + s * (8.33302513e-3f + s * (-1.98074187e-4f + s * 2.60190307e-6f)));
        return bit_cast<float>(bit_cast<unsigned>(series) ^ bit_cast<unsigned>(rounded) << 31);
    }

#if defined(OPSMITH_NVIDIA)
    static OPSMITH_DEVICE float exp2(float x) {
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
    static OPSMITH_DEVICE float log2(float x) {
        asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#else
    static OPSMITH_DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
    static OPSMITH_DEVICE float log2(float x) { return __builtin_amdgcn_logf(x); }
#endif

    static OPSMITH_DEVICE float reciprocal(float x) {
#if defined(OPSMITH_NVIDIA)
        asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
#else
        return __builtin_amdgcn_rcpf(x);
#endif
    }
#endif
};

} // namespace opsmith
