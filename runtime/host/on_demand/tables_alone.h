// An op's .hip file that is included after this gives its tables and no kernel. The tables refer to the
// kernels of the files that begin with kernels_alone.h, if the library has any.
#pragma once

#include "device/platform.h"

#undef OPSMITH_KERNEL
#if defined(OPSMITH_HOST_PASS)
#include "missing.h"

#define OPSMITH_KERNEL(name, ...)                                                                            \
    __attribute__((weak)) const void* address_of_##name();                                                   \
    const KernelElsewhere name = {#name, address_of_##name};

namespace opsmith {

struct KernelElsewhere {
    const char* name;
    KernelAddress (*address)(); // null unless it was linked
};

inline KernelAddress kernel(const KernelElsewhere& other) {
    return other.address ? other.address() : missing_kernel(other.name);
}

// Weak, since each op of a library defines it.
extern "C" __attribute__((weak, visibility("default"))) const char* opsmithMissingKernels() {
    return missing_names();
}

} // namespace opsmith
#else
#define OPSMITH_KERNEL(...)
#endif
