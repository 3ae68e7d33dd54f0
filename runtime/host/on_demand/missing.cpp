#include "missing.h"

#include <string>

namespace opsmith {

static thread_local std::string latest_names;

const char* missing_names() { return latest_names.c_str(); }

void require_kernels(const PassPlan& plan, DType dtype) {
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
    latest_names = names;
    throw Failure(Failure::not_initialized, "the kernels of this pass and type are not compiled yet");
}

} // namespace opsmith
