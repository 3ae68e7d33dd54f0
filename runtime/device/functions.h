// The scalar functions of the spec language. A kernel's maths takes one of the sets below as `Fn`.
#pragma once

#include "integers.h"
#include "narrow_floats.h"
#include "philox.h"
#include "special_functions.h"

namespace opsmith {

template <class Number> struct Precise {
    using Real = Number;

    static OPSMITH_DEVICE Real infinity() { return bit_cast<float>(0x7f800000u); }
    static OPSMITH_DEVICE Real epsilon(Real x) {
        return abs(x) * Real(sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52);
    }
    static OPSMITH_DEVICE Real abs(Real x) { return OPSMITH_LIBM(fabs, x); }
    static OPSMITH_DEVICE Real sqrt(Real x) { return OPSMITH_LIBM(sqrt, x); }
    static OPSMITH_DEVICE Real exp(Real x) { return OPSMITH_LIBM(exp, x); }
    static OPSMITH_DEVICE Real log(Real x) { return OPSMITH_LIBM(log, x); }

    static OPSMITH_DEVICE Real expm1(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(expm1), x); }
    static OPSMITH_DEVICE Real log1p(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(log1p), x); }
    static OPSMITH_DEVICE Real tanh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(tanh), x); }
    static OPSMITH_DEVICE Real sin(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(sin), x); }
    static OPSMITH_DEVICE Real cos(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(cos), x); }
    static OPSMITH_DEVICE Real exp2(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(exp2), x); }
    static OPSMITH_DEVICE Real log2(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(log2), x); }
    static OPSMITH_DEVICE Real asin(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(asin), x); }
    static OPSMITH_DEVICE Real acos(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(acos), x); }
    static OPSMITH_DEVICE Real atan(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(atan), x); }
    static OPSMITH_DEVICE Real sinh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(sinh), x); }
    static OPSMITH_DEVICE Real cosh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(cosh), x); }
    static OPSMITH_DEVICE Real asinh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(asinh), x); }
    static OPSMITH_DEVICE Real acosh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(acosh), x); }
    static OPSMITH_DEVICE Real atanh(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(atanh), x); }
    static OPSMITH_DEVICE Real erf(Real x) { return without_spills(OPSMITH_LIBM_OBJECT(erf), x); }
    static OPSMITH_DEVICE Real atan2(Real y, Real x) {
        return without_spills(OPSMITH_LIBM_OBJECT(atan2), y, x);
    }
    static OPSMITH_DEVICE Real hypot(Real a, Real b) {
        return without_spills(OPSMITH_LIBM_OBJECT(hypot), a, b);
    }
    static OPSMITH_DEVICE Real pow(Real a, Real b) { return without_spills(OPSMITH_LIBM_OBJECT(pow), a, b); }
    static OPSMITH_DEVICE Real tan(Real x) { return out_of_line(OPSMITH_LIBM_OBJECT(tan), x); }
    static OPSMITH_DEVICE Real lgamma(Real x) { return out_of_line(OPSMITH_LIBM_OBJECT(lgamma), x); }

    static OPSMITH_DEVICE Real erfcx(Real x) {
        return without_spills([](Real u) OPSMITH_INLINE { return Special<Real>::erfcx(u); }, x);
    }
    static OPSMITH_DEVICE Real erfinv(Real x) {
        return without_spills([](Real u) OPSMITH_INLINE { return Special<Real>::erfinv(u); }, x);
    }
    static OPSMITH_DEVICE Real digamma(Real x) {
        return out_of_line([](Real u) OPSMITH_INLINE { return Special<Real>::digamma(u); }, x);
    }

    // For floats ours is the shorter, and GELU has it in its loop.
    static OPSMITH_DEVICE Real erfc(Real x) {
        if constexpr (sizeof(Real) == 4)
            return Special<Real>::erfc(x);
        else
            return without_spills(OPSMITH_LIBM_OBJECT(erfc), x);
    }

    static OPSMITH_DEVICE Real erfcx_derivative(int order, Real x) {
        if (order == 1)
            return without_spills([](Real u) OPSMITH_INLINE { return Special<Real>::erfcx_slope(u); }, x);
        return out_of_line([](Real u, int n) OPSMITH_INLINE { return Special<Real>::erfcx_derivative(u, n); },
                           x, order);
    }
    static OPSMITH_DEVICE Real polygamma(int order, Real x) {
        return out_of_line([](Real u, int n) OPSMITH_INLINE { return Special<Real>::polygamma(u, n); }, x,
                           order);
    }

    static OPSMITH_DEVICE Real floor(Real x) { return OPSMITH_LIBM(floor, x); }
    static OPSMITH_DEVICE Real ceil(Real x) { return OPSMITH_LIBM(ceil, x); }
    static OPSMITH_DEVICE Real round(Real x) { return OPSMITH_LIBM(rint, x); }
    static OPSMITH_DEVICE Real trunc(Real x) { return OPSMITH_LIBM(trunc, x); }

    // The floor of the exact quotient, which may have been rounded up to a whole number. As in PyTorch, an
    // infinity has no such floor.
    static OPSMITH_DEVICE Real floor_divide(Real a, Real b) {
        const Real whole = floor(a / b), rest = whole == 0 ? a : fused(-whole, b, a);
        return abs(a) == infinity() && b != 0 ? rest : have_opposite_signs(rest, b) ? whole - 1 : whole;
    }
    static OPSMITH_DEVICE Real remainder(Real a, Real b) {
        const Real rest = out_of_line(OPSMITH_LIBM_OBJECT(fmod), a, b);
        return have_opposite_signs(rest, b) ? rest + b : OPSMITH_LIBM(copysign, rest, b);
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
    static OPSMITH_DEVICE Real min(Real a, Real b) {
#if __CUDA_ARCH__ >= 800
        if constexpr (sizeof(Real) == 4) {
            asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
            return a;
        } else
#endif
            return select((a < b) | (a != a), a, b);
    }

    // x if x <= oo else -oo, which is how a formula lets a maximum skip NaN.
    static OPSMITH_DEVICE Real least_if_nan(Real x) { return OPSMITH_LIBM(fmax, x, -infinity()); }

    // 1 / x < 0, which is how a formula tells -0 from 0. Of the negative numbers, -infinity has the last
    // bits.
    static OPSMITH_DEVICE bool has_negative_reciprocal(Real x) {
        return Integers::unpack(x) < Integers::unpack(-infinity());
    }

    static OPSMITH_DEVICE Real sigmoid(Real x) {
        const Real small = exp(-abs(x));
        return select(x < 0, small, 1) / (1 + small);
    }
    static OPSMITH_DEVICE Real softplus(Real x) { return max(x, 0) + log1p(exp(-abs(x))); }
    static OPSMITH_DEVICE Real logaddexp(Real a, Real b) {
        return max(a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
    }

    static OPSMITH_DEVICE Real stop_gradient(Real x) { return x; }

    template <class Format> static OPSMITH_DEVICE Real cast(Real x, Format) { return nearest_in<Format>(x); }
    static OPSMITH_DEVICE Real cast(Real x, Float64) { return unfused(x); }
    static OPSMITH_DEVICE Real cast(Real x, Float32) { return unfused(float(x)); }
    // To the type of a call, by its code.
    static OPSMITH_DEVICE Real cast(Real x, Index type) {
        const DType dtype = DType(type);
        if (dtype == DType::bfloat16) return cast(x, BFloat16{});
        if (dtype == DType::float16) return cast(x, Float16{});
        return dtype == DType::float32 ? cast(x, Float32{}) : cast(x, Float64{});
    }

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

  private:
    static OPSMITH_DEVICE bool have_opposite_signs(Real a, Real b) {
        return (a < 0 && b > 0) || (a > 0 && b < 0);
    }
};

// For results of 16 bits: the hardware's exponential and reciprocal, which are good to about 20.
struct Quick : Precise<float> {
#if !defined(OPSMITH_EMULATOR)
    // The hardware gives no subnormal power, but the square of a normal one can be that.
    static OPSMITH_DEVICE float exp(float x) {
        const float root = hardware_exp2(x * (kLog2E / 2));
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
        return select(abs(x) < 0.125f, series, 1 - 2 * reciprocal(1 + hardware_exp2(x * (2 * kLog2E))));
    }

    static OPSMITH_DEVICE float log1p(float x) {
        const float series =
            x + x * x * (-1 / 2.0f + x * (1 / 3.0f + x * (-1 / 4.0f + x * (1 / 5.0f - x * (1 / 6.0f)))));
        return select(abs(x) < 0.125f, series, hardware_log2(1 + x) * (1 / kLog2E));
    }

    static OPSMITH_DEVICE float softplus(float x) { return ::fmaxf(x, 0) + log1p(exp(-abs(x))); }
    static OPSMITH_DEVICE float logaddexp(float a, float b) {
        return max(a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
    }

    static OPSMITH_DEVICE float erfc(float x) {
        const float right = exp(-x * x) * 0.5f * reciprocal(Special<float>::half_divisor(abs(x)));
        return select(x < 0, 2 - right, right);
    }

    // The reduction of a large angle is long, and seldom needed. The series stands outside that branch, where
    // several uses of one angle can share it.
    static OPSMITH_DEVICE float sin(float x) {
        const float near = sine(x, 0);
        return is_seldom(abs(x) > kFarAngle) ? out_of_line(OPSMITH_LIBM_OBJECT(sin), x) : near;
    }
    static OPSMITH_DEVICE float cos(float x) {
        const float near = sine(x, 0.5f);
        return is_seldom(abs(x) > kFarAngle) ? out_of_line(OPSMITH_LIBM_OBJECT(cos), x) : near;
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

#if defined(OPSMITH_NVVM_BUILTINS)
    static OPSMITH_DEVICE float hardware_exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
    static OPSMITH_DEVICE float hardware_log2(float x) { return __nvvm_lg2_approx_ftz_f(x); }
#elif defined(OPSMITH_NVIDIA)
    static OPSMITH_DEVICE float hardware_exp2(float x) {
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
    static OPSMITH_DEVICE float hardware_log2(float x) {
        asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
        return x;
    }
#else
    static OPSMITH_DEVICE float hardware_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
    static OPSMITH_DEVICE float hardware_log2(float x) { return __builtin_amdgcn_logf(x); }
#endif
#endif
};

} // namespace opsmith
