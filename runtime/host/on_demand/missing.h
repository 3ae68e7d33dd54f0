// Python builds a GPU library without its ops' kernels, and adds those of a pass and a type when a call first
// needs them. Such a call fails before it writes anything, and leaves their names here.
#pragma once

#include <stdint.h>

#include "host/launch/plan.h"
#include "host/launch/problem.h"

namespace opsmith {

// A table holds the complement of a missing kernel's name in its place. No real address has the top bit.
inline KernelAddress missing_kernel(const char* name) { return KernelAddress(~uintptr_t(name)); }

// Throws unless the library has the pass's kernels for this type.
void require_kernels(const PassPlan& plan, DType dtype);

// Those that this thread's latest call lacked. Not inline: GCC and clang would each keep a copy of their own.
const char* missing_names();

} // namespace opsmith
