// A call, with what the way that it came in adds to it.
#pragma once

#include "api.h"
#include "host/validate/rules.h"

namespace opsmith {

// Where a call's workspace comes from.
enum class Workspace {
    optional, // The call does without, unless it hands values from kernel to kernel.
    callers,  // The caller has been told to ask for its size and to bring it.
    handles,  // The handle keeps one.
};

struct Request {
    const OpRules& op;
    const Call& call;
    const char* const* names; // by slot: what the caller knows each tensor as
    Set nullable;             // the slots whose data may be null, where the op can do without them
    Workspace workspace;

    const PassRules& rules() const { return op.passes[2 * call.variant + static_cast<int>(call.pass)]; }
    const TensorArgument& tensor(int slot) const { return call.tensors[slot]; }
    const TensorArgument* tensors_of(size_t item) const { return call.tensors + item * op.slots.count; }
    bool is_query() const { return call.workspace_wanted != nullptr; }
    bool described(int slot) const { return tensor(slot).dtype != DType::none; }

    // Each interface words its refusals in its own way.
    const char* wording(const char* for_c, const char* for_bindings) const {
        return call.shape_query ? for_bindings : for_c;
    }

    // The descriptor of a tensor that is left out is not looked at. An empty tensor needs no data.
    bool present(int slot) const {
        if (!described(slot)) return false;
        const TensorArgument& argument = tensor(slot);
        if (argument.data || is_query() || call.shape_query) return true;
        for (int i = 0; i < argument.rank; ++i)
            if (argument.dims[i] == 0) return true;
        return false;
    }
};

// Checks a request, and queues its kernels or answers its query. A refusal comes before any write.
void serve(miopenHandle_t handle, const Request& request);

// The same for each item of a call over lists. A query is answered with the largest size.
void serve_list(miopenHandle_t handle, const Request& request);

} // namespace opsmith
