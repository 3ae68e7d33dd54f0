// What a schedule is to the launcher. Each one defines a Schedule in its .cpp file, under schedules/.
#pragma once

#include "layout.h"
#include "scalars.h"

namespace opsmith {

constexpr size_t kWorkspaceAlignment = 256;

// The part of the workspace that is left for partial results.
struct Scratch {
    char* data = nullptr;
    size_t bytes = 0;

    // Null if it has too few.
    char* take(size_t wanted) {
        wanted = round_up(wanted, kWorkspaceAlignment);
        if (wanted > bytes) return nullptr;
        bytes -= wanted;
        return (data += wanted) - wanted;
    }
};

inline void start_kernel(const Launch& how, KernelAddress address, const Grid& grid, const void* arguments,
                         bool holds_rows) {
    if (how.trace) return how.trace->launched(&grid, holds_rows);
    launch_kernel(how.device, address, grid, arguments, how.stream);
}

// One kernel, to be run on one call's tensors.
struct Job {
    const KernelPlan& kernel;
    DType dtype;
    const Layout& layout;
    const Scalars& scalars;
    const Launch& how;
    Scratch scratch;
    bool is_followed; // by a kernel that reads full-size tensors

    template <class Mapping> void prepare(Arguments<Mapping>& arguments) const {
        arguments.mapping = {};
        for (int i = 0; i < scalars.count; ++i) arguments.scalars[i] = scalars.values[i];
        for (int i = 0; i < layout.count; ++i) arguments.operands[i] = layout.operand(i, kernel.facts);
    }

    void start(KernelAddress address, const Grid& grid, const void* arguments, bool holds_rows = true) const {
        start_kernel(how, address, grid, arguments, holds_rows);
    }
};

// Why a schedule does not serve a job; null if it does.
using Refusal = const char*;

struct Schedule {
    const char* name;
    // Launches nothing if it refuses.
    Refusal (*launch)(const Job& job, KernelAddress address);
    // What it would like for a call of this size, in any layout.
    size_t (*scratch_bytes)(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device);
};

} // namespace opsmith
