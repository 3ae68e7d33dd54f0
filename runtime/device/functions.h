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
// Inlined into a loop, its coefficients would fill the scalar registers and spill.
__device__ inline __attribute__((noinline)) double erf_out_of_line(double x) { return ::erf(x); }
#endif

template <class Number> struct Precise {
    using Real = Number;

    static OPSMITH_DEVICE Real infinity() { return bit_cast<float>(0x7f800000u); }
    static OPSMITH_DEVICE Real epsilon(Real x) { return abs(x) * Real(sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52); }
    static OPSMITH_DEVICE Real abs(Real x) { return OPSMITH_LIBM(fabs, x); }
    static OPSMITH_DEVICE Real sqrt(Real x) { return OPSMITH_LIBM(sqrt, x); }
    static OPSMITH_DEVICE Real pow(Real x, Real y) { return OPSMITH_LIBM(pow, x, y); }
    static OPSMITH_DEVICE Real exp(Real x) { return OPSMITH_LIBM(exp, x); }
    static OPSMITH_DEVICE Real expm1(Real x) { return OPSMITH_LIBM(expm1, x); }
    static OPSMITH_DEVICE Real log(Real x) { return OPSMITH_LIBM(log, x); }
    static OPSMITH_DEVICE Real log1p(Real x) { return OPSMITH_LIBM(log1p, x); }
    static OPSMITH_DEVICE Real tanh(Real x) { return OPSMITH_LIBM(tanh, x); }
    static OPSMITH_DEVICE Real sin(Real x) { return OPSMITH_LIBM(sin, x); }
    static OPSMITH_DEVICE Real cos(Real x) { return OPSMITH_LIBM(cos, x); }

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
    static OPSMITH_DEVICE float exp(float x) { return __expf(x); }

    static OPSMITH_DEVICE float expm1(float x) {
        const float series = x + x * x * (1 / 2.0f + x * (1 / 6.0f + x * (1 / 24.0f + x * (1 / 120.0f))));
        return select(abs(x) < 0.125f, series, exp(x) - 1);
    }

    static OPSMITH_DEVICE float sigmoid(float x) {
        const float small = exp(-abs(x));
        return select(x < 0, small, 1) * reciprocal(1 + small);
    }

  private:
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
