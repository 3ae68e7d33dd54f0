// An op's .hip file that is included after this gives no tables, and only the kernels that OPSMITH_PROVIDE
// names: each is a template, and the others are never instantiated.
#pragma once

#define OPSMITH_KERNEL_HEAD template <class = void>
#include "device/platform.h"
#undef OPSMITH_HOST_PASS

#define OPSMITH_PROVIDE(name)                                                                                \
    namespace opsmith::ops {                                                                                 \
    const void* address_of_##name() { return reinterpret_cast<const void*>(&name<>); }                       \
    }
