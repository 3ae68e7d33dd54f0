#include "request.h"

#include <algorithm>

#include "handle.h"
#include "host/launch/launch.h"
#include "host/launch/plan.h"
#include "host/on_demand/missing.h"
#include "host/validate/check.h"
#include "host/validate/items.h"
#include "host/validate/overlap.h"
#include "schedules/list/batch.h"
#include "status.h"

namespace opsmith {
namespace {

// Narrows the problem to its windows. A window of length 1 loses its Dim, and an empty one may gain it.
void crop(const Request& request, const Shapes& shapes, Problem& problem) {
    for (int i = shapes.window_count - 1; i >= 0; --i) {
        const Window& window = shapes.windows[i];
        int dim = window.dim;
        if (dim < 0) {
            if (problem.rank == kMaxProblemDims) fail(miopenStatusNotImplemented, "too many dimensions");
            for (dim = problem.rank++; dim > 0 && problem.dims[dim - 1].loop > window.loop; --dim)
                problem.dims[dim] = problem.dims[dim - 1];
        }
        problem.dims[dim] = {window.length, window.loop};
        int after = problem.rank - 1 - dim;
        for (const TensorRule& rule : request.rules().tensors) {
            View& view = problem.views[rule.slot];
            Index* stride = view.strides + dim;
            if (window.dim < 0) {
                memmove(stride + 1, stride, after * sizeof(Index));
                *stride = 0;
            }
            if (view.data) view.data += window.start * *stride * element_bytes(view.dtype);
            if (window.length == 1) memmove(stride, stride + 1, after * sizeof(Index));
        }
        if (window.length == 1) {
            memmove(problem.dims + dim, problem.dims + dim + 1, after * sizeof(Dim));
            --problem.rank;
        }
    }
}

// The results that reach outside a window, where they are 0.
Set results_to_clear(const Request& request, const Shapes& shapes, const Problem& problem) {
    Set results = 0;
    for (int i = 0; i < shapes.window_count; ++i)
        for (const TensorRule& rule : request.rules().tensors)
            if (rule.is(kResult) && problem.views[rule.slot].data &&
                contains(shapes.loops_of(rule), shapes.windows[i].loop))
                results |= Set{1} << rule.slot;
    return results;
}

// How much of the caller's workspace the launch will use.
size_t checked_workspace(const Request& request, const PassPlan& plan, const Problem& problem,
                         size_t wanted) {
    const Call& call = request.call;
    if (wanted == 0 || request.workspace == Workspace::handles) return 0;
    // Where only a sweep that rows seldom take would use it, the caller need not bring any.
    const bool is_optional = plan.steps.count == 1 && plan.steps[0]->facts.sweeps_seldom;
    if (is_optional && !needs_workspace(plan, problem) && (!call.workspace || call.workspace_bytes < wanted))
        return 0;
    if (!call.workspace || call.workspace_bytes == 0) {
        if (request.workspace == Workspace::optional && !needs_workspace(plan, problem)) return 0;
        refuse("the call needs a workspace of %zu bytes, but has none", wanted);
    }
    if (call.workspace_bytes < wanted)
        refuse("the workspace has %zu bytes, but the call needs %zu", call.workspace_bytes, wanted);
    return wanted;
}

const Device& device_for(const miopenHandle& handle, const Call& call) {
    return call.trace && call.trace->device ? *call.trace->device : handle.device;
}

// `seen` is the part of `whole` that lies in the windows.
void run(miopenHandle& handle, const Request& request, const Shapes& shapes, const Problem& whole,
         Problem& seen, bool is_item, ItemBatch* batch) {
    const Call& call = request.call;
    const PassPlan& plan = request.op.plan(call.variant, call.pass);
    const Device& device = device_for(handle, call);
    size_t wanted = workspace_bytes(plan, seen, device);
    if (request.is_query()) {
        *call.workspace_wanted = wanted;
        return;
    }
    size_t used = checked_workspace(request, plan, seen, wanted);
    Set cleared = results_to_clear(request, shapes, whole);
    check_overlap(request, plan, whole, cleared, used);
    require_kernels(plan, seen.dtype);

    Launch how = {device,     handle.stream, used ? call.workspace : nullptr,     used, call.choice,
                  call.trace, nullptr,       is_item ? nullptr : call.specialiser};
    if (plan.steps.count == 1 && plan.temporaries.count == 0) how.batch = batch;
    if (wanted && request.workspace == Workspace::handles)
        how.workspace = handle.scratch.at_least(how.workspace_bytes = wanted, handle.stream);
    if (!is_item) handle.start_timing();
    for (const TensorRule& rule : request.rules().tensors) {
        if (!contains(cleared, rule.slot)) continue;
        clear(whole, rule.slot, shapes.loops_of(rule), how);
        // Clearing has scaled the old values already.
        if (seen.views[rule.slot].beta != 0) seen.views[rule.slot].beta = 1;
    }
    launch(plan, seen, how);
    if (!is_item) handle.stop_timing();
}

void serve_one(miopenHandle& owner, const Request& request, bool is_item, ItemBatch* batch = nullptr) {
    check_arguments(request);
    Problem whole;
    Shapes shapes(request, whole);
    set_views(request, shapes, whole);
    if (request.op.plan(request.call.variant, request.call.pass).is_wide()) whole.dtype = DType::float64;
    if (shapes.window_count == 0) return run(owner, request, shapes, whole, whole, is_item, batch);

    Problem seen = whole;
    crop(request, shapes, seen);
    run(owner, request, shapes, whole, seen, is_item, nullptr);
}

} // namespace

void serve(miopenHandle_t handle, const Request& request) {
    serve_one(deref(handle, "handle"), request, false);
}

void serve_list(miopenHandle_t handle, const Request& request) {
    miopenHandle& owner = deref(handle, "handle");
    const Call& call = request.call;
    const Items items(request);
    const Device& device = device_for(owner, call);

    // Every item is rehearsed before the first write.
    const Trace silent = {&device, [](int, const char*) {}, [](const char*) {}, [](const Grid*, bool) {}};
    size_t most_bytes = 0;
    for (size_t item = 0; item < call.list_length; ++item) {
        items.visit(item, &silent, [&](const Request& own) { serve_one(owner, own, true); });
        if (request.is_query()) most_bytes = std::max(most_bytes, *call.workspace_wanted);
    }
    if (request.is_query()) return void(*call.workspace_wanted = most_bytes);
    check_items_apart(request);

    owner.start_timing();
    ItemBatch batch;
    for (size_t item = 0; item < call.list_length; ++item)
        items.visit(item, call.trace, [&](const Request& own) { serve_one(owner, own, true, &batch); });
    batch.launch(device, owner.stream, call.trace);
    owner.stop_timing();
}

} // namespace opsmith
