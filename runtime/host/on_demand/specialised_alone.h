// An op's .hip file that is included after this gives no tables, and only the kernel that OPSMITH_SPECIALISE
// names, for the arguments in OPSMITH_FIXED_WORDS. With the target's file it makes a library of its own.
#pragma once

#include "device/specialised.h"
#include "host/api/call.h"
#undef OPSMITH_HOST_PASS

#if defined(OPSMITH_EMULATOR)
#define OPSMITH_ENTRY(Kernel)                                                                                \
    void OPSMITH_SPECIALISED_NAME(const void* arguments) {                                                   \
        Kernel::run(*static_cast<const Kernel::Given*>(arguments));                                          \
    }
#else
#define OPSMITH_ENTRY(Kernel)                                                                                \
    extern "C" __global__ void __launch_bounds__(OPSMITH_BLOCKS_OF(Kernel::kBounds[0], Kernel::kBounds[1]))  \
        OPSMITH_SPECIALISED_NAME(const OPSMITH_BY_ADDRESS Kernel::Given arguments) {                         \
        __builtin_assume(threadIdx.x < OPSMITH_THREADS);                                                     \
        Kernel::run(arguments);                                                                              \
    }
#endif

#undef OPSMITH_KERNEL
#define OPSMITH_KERNEL(name, bounds, Math, Mapping, ...)                                                     \
    template <class = void> struct name {                                                                    \
        using Given = ArgumentsOf<Math, Mapping>;                                                            \
        static constexpr int kBounds[2] = {bounds};                                                          \
        static OPSMITH_DEVICE void run(const Given& arguments) { __VA_ARGS__(arguments); }                   \
    };

#define OPSMITH_SPECIALISE(name)                                                                             \
    namespace opsmith::ops {                                                                                 \
    OPSMITH_ENTRY(name<>)                                                                                    \
    extern "C" __attribute__((visibility("default"))) const Specialised* opsmithSpecialised() {              \
        static const Specialised own = {reinterpret_cast<KernelAddress>(&OPSMITH_SPECIALISED_NAME),          \
                                        launch_kernel};                                                      \
        return &own;                                                                                         \
    }                                                                                                        \
    }
