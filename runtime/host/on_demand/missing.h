// Python builds a GPU library without its ops' kernels, and adds those of a pass and a type when a call first
// needs them. Such a call fails before it writes anything, and leaves their names here.
#pragma once

#include <stdint.h>

#include <string>

#include "host/launch/plan.h"
#include "host/launch/problem.h"

namespace opsmith {

// A table holds the complement of a missing kernel's name in its place. No real address has the top bit.
inline KernelAddress missing_kernel(const char* name) { return KernelAddress(~uintptr_t(name)); }

inline std::string& missing_names() {
    thread_local std::string names;
    return names;
}

inline void require_kernels(const PassPlan& plan, DType dtype) {
    std::string names;
    const auto note_missing = [&](const KernelPlan& kernel) {
        for (const Compiled& compiled : kernel.schedules) {
            const auto address = intptr_t(compiled.kernels[dtype]);
            if (address < 0) names.append(reinterpret_cast<const char*>(~address)).append(" ");
        }
    };
    if (plan.fused) note_missing(*plan.fused);
    for (const KernelPlan* step : plan.steps) note_missing(*step);
    if (names.empty()) return;
    missing_names() = names;
    throw Failure(Failure::not_initialized, "the kernels of this pass and type are not compiled yet");
}

} // namespace opsmith
