// Runs one pass of an op on a checked problem. Nothing here allocates or waits.
#pragma once

#include "host/targets/target.h"
#include "problem.h"

namespace opsmith {

// The kernels of one pass. For each op, <op>.hip defines
//     const PassPlan& opsmith::ops::<op>_plan(int variant, Pass pass);
struct PassPlan;
class ItemBatch;

struct Launch {
    const Device& device;
    void* stream;
    void* workspace; // at any alignment
    size_t workspace_bytes;
    const LaunchChoice* choice;
    const Trace* trace;
    ItemBatch* batch; // where an item of a call over lists may wait for the next ones
    const Specialiser* specialiser;
};

// Depends on the device, problem.dtype and problem.dims alone, so a query needs no pointers or strides.
size_t workspace_bytes(const PassPlan& plan, const Problem& problem, const Device& device);

// Whether launch() needs any workspace for this problem, given the results that have data.
bool needs_workspace(const PassPlan& plan, const Problem& problem);

// Whether a result may be the very same view as an input. No other overlap with a result is safe.
bool runs_in_place(const PassPlan& plan, int result_slot, int input_slot);

// The workspace holds workspace_bytes(), or is absent where needs_workspace() is false.
// Throws before the first launch if it cannot serve the problem.
void launch(const PassPlan& plan, const Problem& problem, const Launch& how);

// Writes a result as though it had come out as all zeros. `loops` is the bit set of its loops.
void clear(const Problem& problem, int slot, unsigned loops, const Launch& how);

} // namespace opsmith
