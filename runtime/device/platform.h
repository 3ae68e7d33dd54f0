// The few words that differ between AMD, NVIDIA and the emulator.
#pragma once

#include "element_types.h"

// See host/on_demand/kernels_alone.h.
#if !defined(OPSMITH_KERNEL_HEAD)
#define OPSMITH_KERNEL_HEAD
#endif

#if defined(OPSMITH_EMULATOR)
#include "emulator/emulator.h"
#define OPSMITH_INLINE
#define OPSMITH_DEVICE inline
#define OPSMITH_UNROLL
#define OPSMITH_ROLLED
#define OPSMITH_IN_TWOS
#define OPSMITH_IN_FOURS
#define OPSMITH_BLOCKS_OF(threads, ...) threads
// A place in a left-out result is worked out but never used. On the host, null may not even be moved.
#define OPSMITH_MOVED(address, bytes) ((address) ? (address) + (bytes) : nullptr)
#define OPSMITH_KERNEL(name, threads, Math, Mapping, ...)                                                    \
    OPSMITH_KERNEL_HEAD void name(const void* arguments) {                                                   \
        __VA_ARGS__(*static_cast<const ArgumentsOf<Math, Mapping>*>(arguments));                             \
    }
#else
#if defined(__CUDACC__)
#define OPSMITH_NVIDIA
#define OPSMITH_BY_ADDRESS __grid_constant__
// A kernel's threads, with few enough registers each for so many blocks to share a unit. 0 is any.
#define OPSMITH_BLOCKS_OF(threads, ...) threads, __VA_ARGS__
#else
#define OPSMITH_AMD
#define OPSMITH_BY_ADDRESS
#define OPSMITH_BLOCKS_OF(threads, ...) threads
#if !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif
#endif
#define OPSMITH_INLINE __attribute__((always_inline))
#define OPSMITH_DEVICE __device__ inline OPSMITH_INLINE
#define OPSMITH_UNROLL _Pragma("unroll")
#define OPSMITH_ROLLED _Pragma("unroll 1")
#define OPSMITH_IN_TWOS _Pragma("unroll 2")
#define OPSMITH_IN_FOURS _Pragma("unroll 4")
#define OPSMITH_MOVED(address, bytes) ((address) + (bytes))
#define OPSMITH_KERNEL(name, threads, Math, Mapping, ...)                                                    \
    OPSMITH_KERNEL_HEAD __global__ void __launch_bounds__(threads)                                           \
        name(const OPSMITH_BY_ADDRESS ArgumentsOf<Math, Mapping> arguments) {                                \
        __VA_ARGS__(reread(arguments));                                                                      \
    }
#endif

#if !defined(__HIPCC_RTC__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__CUDA_ARCH__)
#define OPSMITH_HOST_PASS
#endif

#if defined(OPSMITH_NVIDIA)
#define OPSMITH_TRAP() (__trap(), __builtin_unreachable())
#elif defined(OPSMITH_AMD) && defined(__HIP_DEVICE_COMPILE__)
// The builtin is a further exit, for which the compiler keeps flags, and waits for loads, in the code after
// it.
#define OPSMITH_TRAP() asm volatile("s_trap 2")
#else
#define OPSMITH_TRAP() __builtin_trap()
#endif

// Labels in AMD's machine code for `opsmith inspect`: the code that passes here takes so many elements, or
// is seldom run.
#if defined(OPSMITH_AMD) && defined(__HIP_DEVICE_COMPILE__)
#define OPSMITH_TAKES(elements) asm volatile("opsmith_takes_%c0_%=: s_nop 0" ::"n"(elements))
#define OPSMITH_SELDOM() asm volatile("opsmith_seldom_%=: s_nop 0" ::)
#else
#define OPSMITH_TAKES(elements) void()
#define OPSMITH_SELDOM() void()
#endif

// A loop whose every turn is compiled on its own, so that the arrays it indexes can live in registers.
#define OPSMITH_EACH(i, count) OPSMITH_UNROLL for (int i = 0; i < (count); ++i)

namespace opsmith {

// The emulator takes AMD's paths where it can, since nothing else runs them.
#if defined(OPSMITH_NVIDIA)
constexpr bool kOnNvidia = true;
#else
constexpr bool kOnNvidia = false;
#endif

template <class To, class From> OPSMITH_DEVICE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
#if defined(OPSMITH_NVIDIA)
    memcpy(&to, &from, sizeof to);
#else
    __builtin_memcpy(&to, &from, sizeof to);
#endif
    return to;
}

#if defined(OPSMITH_EMULATOR)

using emulator::shared_memory;
using emulator::shuffle_xor;
using emulator::wave_size;

template <class Test> void poll(Test has_arrived) {
    for (bool is_again = false; !has_arrived(); is_again = true) emulator::pause_polling(is_again);
}

inline unsigned opaque(unsigned bits) { return bits; }
inline Index multiply_high(Index a, unsigned long long b) { return Index((unsigned __int128)a * b >> 64); }

#else

OPSMITH_DEVICE char* shared_memory() {
    extern __shared__ __attribute__((aligned(16))) char dynamic_shared[];
    return dynamic_shared;
}

OPSMITH_DEVICE Index multiply_high(Index a, unsigned long long b) { return Index(__umul64hi(a, b)); }

// opaque() hides a value's origin, so that what was computed from it is neither kept in registers nor fused.
#if defined(OPSMITH_NVIDIA)
OPSMITH_DEVICE int wave_size() { return 32; }
// Calls `has_arrived` until it is true. The lanes stay together, since shuffles are slow once they have
// parted.
template <class Test> OPSMITH_DEVICE void poll(Test has_arrived) {
    while (__builtin_expect(!__all_sync(~0u, has_arrived()), false)) asm volatile("nanosleep.u32 64;");
}
OPSMITH_DEVICE unsigned shuffle_xor(unsigned bits, int mask) { return __shfl_xor_sync(~0u, bits, mask); }
OPSMITH_DEVICE unsigned opaque(unsigned bits) {
    asm volatile("" : "+r"(bits));
    return bits;
}
#else
OPSMITH_DEVICE int wave_size() { return __builtin_amdgcn_wavefrontsize(); }
OPSMITH_DEVICE unsigned shuffle_xor(unsigned bits, int mask) {
    return __builtin_amdgcn_ds_bpermute((threadIdx.x % wave_size() ^ mask) * 4, bits);
}
OPSMITH_DEVICE unsigned opaque(unsigned bits) {
    asm volatile("" : "+v"(bits));
    return bits;
}
#endif

#endif

#if defined(OPSMITH_NVIDIA)
// Of a constant, __ffs is not folded.
OPSMITH_DEVICE int lowest_bit(unsigned bits) { return __popc(~bits & (bits - 1)); }
OPSMITH_DEVICE int count_bits(unsigned bits) { return __popc(bits); }
#else
OPSMITH_DEVICE int lowest_bit(unsigned bits) { return __builtin_ctz(bits); }
OPSMITH_DEVICE int count_bits(unsigned bits) { return __builtin_popcount(bits); }
#endif

OPSMITH_DEVICE bool is_seldom(bool condition) { return __builtin_expect(condition, false); }

// uniform() is for a value that a whole wave has alike, which AMD's compiler does not always see.
// lanes_with_nan() is 0 unless this thread has a NaN, or perhaps another of its wave.
#if defined(OPSMITH_AMD)
OPSMITH_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
OPSMITH_DEVICE unsigned long long lanes_with_nan(float a, float b) {
    return __builtin_amdgcn_fcmpf(a, b, /* unordered */ 8);
}
OPSMITH_DEVICE unsigned high_halves(unsigned first, unsigned second) {
    return __builtin_amdgcn_perm(second, first, 0x07060302);
}
#else
OPSMITH_DEVICE int uniform(int value) { return value; }
OPSMITH_DEVICE unsigned long long lanes_with_nan(float a, float b) { return a != a || b != b; }
OPSMITH_DEVICE unsigned high_halves(unsigned first, unsigned second) {
    return first >> 16 | (second & 0xffff0000);
}
#endif

// Shared memory by 32-bit address. NVIDIA's compiler would otherwise work out its start at every access.
#if defined(OPSMITH_NVIDIA)
OPSMITH_DEVICE int shared_address() {
    const unsigned start = __cvta_generic_to_shared(shared_memory());
#if defined(OPSMITH_FIXED_WORDS)
    return start & ~15u;
#else
    return opaque(start);
#endif
}
// Were `address` itself converted, nvcc 13.0 would never finish some kernels.
OPSMITH_DEVICE char* at_shared_address(unsigned address) {
    return static_cast<char*>(__cvta_shared_to_generic(0)) + address;
}
#else
OPSMITH_DEVICE int shared_address() { return 0; }
OPSMITH_DEVICE char* at_shared_address(int address) { return shared_memory() + address; }
#endif

// a * b + c. NVIDIA's compiler does not see that factors cut from 64 bits need only one instruction.
OPSMITH_DEVICE Index multiply_add(int a, int b, Index c) {
#if defined(OPSMITH_NVIDIA) && !defined(OPSMITH_FIXED_WORDS)
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(c) : "r"(a), "r"(b));
    return c;
#else
    return Index(a) * b + c;
#endif
}

// The top third of a 96-bit product.
OPSMITH_DEVICE unsigned multiply_high(unsigned a, unsigned long long b) {
#if defined(OPSMITH_NVIDIA)
    unsigned long long sum = __umulhi(a, unsigned(b));
    asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(unsigned(b >> 32)));
    return unsigned(sum >> 32);
#else
    return unsigned((a * (b >> 32) + (a * (b & 0xffffffff) >> 32)) >> 32);
#endif
}

// The kernel's argument, to be read afresh. AMD's compiler would otherwise hold every field that a loop
// uses in scalar registers, and spill them, or copy the whole argument to scratch memory.
template <class Argument> OPSMITH_DEVICE const Argument& reread(const Argument& argument) {
#if defined(OPSMITH_AMD) && defined(__HIP_DEVICE_COMPILE__)
    auto* segment = __builtin_amdgcn_kernarg_segment_ptr();
    asm volatile("" : "+s"(segment));
    // Only where it knows the alignment does it read a field of one byte by a scalar load.
    return *(const Argument*)decltype(segment)((unsigned long long)segment & -alignof(Argument));
#else
    return argument;
#endif
}

// The same through a pointer. NVIDIA's compiler never finishes a loop that assigns such a pointer to itself.
template <class Argument> OPSMITH_DEVICE void reread_into([[maybe_unused]] const Argument*& pointer) {
#if defined(OPSMITH_AMD)
    pointer = &reread(*pointer);
#endif
}

OPSMITH_DEVICE float shuffle_xor(float value, int mask) {
    return bit_cast<float>(shuffle_xor(bit_cast<unsigned>(value), mask));
}

OPSMITH_DEVICE unsigned long long shuffle_xor(unsigned long long bits, int mask) {
    const unsigned long long low = shuffle_xor(unsigned(bits), mask);
    const unsigned long long high = shuffle_xor(unsigned(bits >> 32), mask);
    return high << 32 | low;
}

OPSMITH_DEVICE double shuffle_xor(double value, int mask) {
    return bit_cast<double>(shuffle_xor(bit_cast<unsigned long long>(value), mask));
}

// Calls a line of memory into the cache that all units share.
OPSMITH_DEVICE void prefetch([[maybe_unused]] const void* address) {
#if defined(OPSMITH_NVIDIA)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

} // namespace opsmith
