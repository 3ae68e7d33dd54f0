// What the generated entry points are written with: they gather their C arguments into a call.
#pragma once

#include <vector>

#include "request.h"
#include "status.h"

namespace opsmith {

// A descriptor and a pointer, under the name that the signature gives them.
struct GivenTensor {
    TensorArgument argument;
    const char* name;
    bool nullable;
};

// Arrays of `count` descriptors and pointers. Those of a nullable list may be null themselves.
struct GivenList {
    const char* name;
    size_t count;
    const miopenTensorDescriptor_t* descriptors;
    const void* const* data;
    bool nullable;

    GivenTensor operator[](size_t item) const;
};

GivenTensor given(const char* name, miopenTensorDescriptor_t descriptor, const void* data);
GivenTensor given_or_null(const char* name, miopenTensorDescriptor_t descriptor, const void* data);
GivenTensor given_or_omitted(const char* name, miopenTensorDescriptor_t descriptor, const void* data);
GivenList given_list(const char* name, int64_t count, const miopenTensorDescriptor_t* descriptors,
                     const void* const* data, bool nullable);

inline double host_float(const char* name, const void* pointer) {
    return deref(static_cast<const float*>(pointer), name);
}

inline void require(bool holds, miopenStatus_t status, const char* message) {
    if (!holds) fail(status, "%s", message);
}

inline int64_t rank(const GivenTensor& tensor) { return tensor.argument.rank; }
inline int dtype(const GivenTensor& tensor) { return static_cast<int>(tensor.argument.dtype); }
inline const void* address(const GivenTensor& tensor) { return tensor.argument.data; }
int64_t count(const GivenTensor& tensor);

// A call in the making. Each tensor starts out left out, each param as 0 and each blend as (1, 0).
class CallBuilder {
  public:
    CallBuilder(const OpRules& op, Pass pass);

    void set(int slot, const GivenTensor& tensor) {
        const TensorArgument& to = tensor.argument;
        tensors_[slot] = {to.data, to.dtype, to.rank, to.dims, to.strides, alpha(slot), beta(slot)};
        names_[slot] = tensor.name;
        nullable_ = (nullable_ & ~(Set{1} << slot)) | Set{tensor.nullable} << slot;
        is_set_ |= Set{1} << slot;
    }
    // Makes it a call over lists, whose items share the other tensors.
    void set(int slot, const GivenList& list);
    void leave_out(int slot);
    double& alpha(int slot) { return tensors_[slot].alpha; }
    double& beta(int slot) { return tensors_[slot].beta; }
    double& real(int param) { return params_[param].real; }
    int64_t& integer(int param) { return params_[param].integer; }
    void set_workspace(void* workspace, size_t bytes);
    void use_handles_scratch() { workspace_ = Workspace::handles; }

    void run(miopenHandle_t handle, int variant);
    void query(miopenHandle_t handle, int variant, size_t* bytes);

  private:
    static constexpr int kSlots = 8 * sizeof(Set);

    void place_state(TensorArgument* tensors) const;

    const OpRules& op_;
    Call call_;
    Workspace workspace_ = Workspace::optional;
    Set nullable_ = ~Set{0}, is_set_ = 0;
    TensorArgument tensors_[kSlots];
    std::vector<std::pair<int, GivenList>> lists_; // by slot
    const char* names_[kSlots];
    ParamValue params_[kMaxParams] = {};
};

constexpr int kNoEnumerator = -1;

// The position of an enum's number among those that stand for a mode's values.
int choose(const char* name, int number, std::initializer_list<int> numbers);

// The body of opsmithCall_<op>.
miopenStatus_t serve_call(const char* name, const OpRules& op, miopenHandle_t handle, const Call* call);

} // namespace opsmith
