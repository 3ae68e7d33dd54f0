// What the scalar functions are built from: the platform's <math.h>, and polynomials.
#pragma once

#include "platform.h"

// The float or the double form of a <math.h> function. The emulator spares itself that header.
#if defined(OPSMITH_EMULATOR)
#define OPSMITH_LIBM(name, ...)                                                                              \
    (sizeof(Real) == 4 ? Real(__builtin_##name##f(__VA_ARGS__)) : Real(__builtin_##name(__VA_ARGS__)))
#define OPSMITH_OUT_OF_LINE inline
#else
#define OPSMITH_LIBM(name, ...) (sizeof(Real) == 4 ? Real(::name##f(__VA_ARGS__)) : Real(::name(__VA_ARGS__)))
#define OPSMITH_OUT_OF_LINE __device__ inline __attribute__((noinline, const))
#endif

// The same as an object, to be handed to the two functions below.
#define OPSMITH_LIBM_OBJECT(name) [](auto... x) OPSMITH_INLINE { return OPSMITH_LIBM(name, x...); }

// nvcc shares the value of a builtin among its uses, but never that of an `asm`. No header declares these.
#if __CUDACC_VER_MAJOR__ == 13
#define OPSMITH_NVVM_BUILTINS
extern "C" __device__ float __nvvm_ex2_approx_ftz_f(float);
extern "C" __device__ float __nvvm_lg2_approx_ftz_f(float);
extern "C" __device__ float __nvvm_div_approx_ftz_f(float, float);
#endif

namespace opsmith {

// For a function too long to be repeated for each element of an unrolled loop. It must call no other through
// here: on AMD that would take scratch memory.
template <class Function, class... Arguments>
OPSMITH_OUT_OF_LINE auto out_of_line(Function function, Arguments... arguments) {
    return function(arguments...);
}

// Inlined into a loop, a double function's coefficients would fill AMD's scalar registers and spill.
template <class Function, class Real, class... Others>
OPSMITH_DEVICE Real without_spills(Function function, Real x, Others... others) {
    if constexpr (sizeof(Real) == 8 && !kOnNvidia)
        return out_of_line(function, x, others...);
    else
        return function(x, others...);
}

template <class Real> OPSMITH_DEVICE Real fused(Real a, Real b, Real c) { return OPSMITH_LIBM(fma, a, b, c); }

// The constant term comes first.
template <class Real, class... Higher> OPSMITH_DEVICE Real horner(Real t, Real constant, Higher... higher) {
    if constexpr (sizeof...(higher) == 0)
        return constant;
    else
        return fused(horner(t, higher...), t, constant);
}

// For floats the hardware's, which is good to 1 ulp and gives no subnormal number.
OPSMITH_DEVICE double reciprocal(double x) { return 1 / x; }
OPSMITH_DEVICE float reciprocal(float x) {
#if defined(OPSMITH_NVVM_BUILTINS)
    return __nvvm_div_approx_ftz_f(1, x);
#elif defined(OPSMITH_NVIDIA)
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif defined(OPSMITH_AMD)
    return __builtin_amdgcn_rcpf(x);
#else
    return 1 / x;
#endif
}

} // namespace opsmith
