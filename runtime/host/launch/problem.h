// A call after it has been checked: one list of dimensions, and each tensor's strides along them.
#pragma once

#include <stdexcept>
#include <string>

#include "host/api/call.h"

namespace opsmith {

constexpr int kMaxProblemDims = 24;
constexpr int kMaxSlots = 64;

// Thrown by any host code; entry points turn it into a status and a message. Values are miopenStatus_t's.
struct Failure : std::runtime_error {
    enum Status {
        not_initialized = 1,
        invalid_value = 2,
        bad_parm = 3,
        alloc_failed = 4,
        not_implemented = 6,
        unknown = 7
    };
    Status status;
    Failure(Status status, const std::string& message) : std::runtime_error(message), status(status) {}
};

struct Dim {
    Index size; // never 1, but it may be 0
    int loop;   // position in Variant.loops
};

struct View {
    char* data; // null: an input reads as `fill`, and a result is not written
    DType dtype;
    Index strides[kMaxProblemDims]; // 0 along the dimensions that the tensor lacks or is broadcast along
    double fill, alpha, beta;
};

struct Problem {
    DType dtype; // the call's floating-point type; float64 for a wide pass, whatever its tensors have
    int rank;
    Dim dims[kMaxProblemDims]; // the dimensions of one loop stand together, the outermost first
    View views[kMaxSlots];     // by slot; only those that the pass reads or writes are set
    const ParamValue* params;
};

} // namespace opsmith
