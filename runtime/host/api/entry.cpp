#include "entry.h"

#include "descriptors.h"
#include "host/launch/problem.h"
#include "host/validate/describe.h"

namespace opsmith {

GivenTensor given(const char* name, miopenTensorDescriptor_t descriptor, const void* data) {
    if (!descriptor) refuse("the descriptor of %s is null", name);
    if (descriptor->vector_length != 1) fail(miopenStatusNotImplemented, "%s has a vector layout", name);
    auto rank = static_cast<int32_t>(descriptor->dims.size());
    DType dtype = rank ? static_cast<DType>(descriptor->dtype) : DType::none;
    const int64_t *dims = descriptor->dims.data(), *strides = descriptor->strides.data();
    return {{const_cast<void*>(data), dtype, rank, dims, strides, 1, 0}, name, false};
}

GivenTensor given_or_null(const char* name, miopenTensorDescriptor_t descriptor, const void* data) {
    GivenTensor tensor = given(name, descriptor, data);
    tensor.nullable = true;
    return tensor;
}

GivenActivation given(const char* name, miopenActivationDescriptor_t descriptor) {
    const miopenActivationDescriptor& activation = deref(descriptor, name);
    return {activation.mode, activation.alpha, activation.beta, activation.gamma};
}

int64_t count(const GivenTensor& tensor) {
    int64_t elements = 1;
    for (int i = 0; i < tensor.argument.rank; ++i)
        if (__builtin_mul_overflow(elements, tensor.argument.dims[i], &elements))
            refuse("%s has too many elements for 64-bit indices", tensor.name);
    return elements;
}

CallBuilder::CallBuilder(const OpRules& op, Pass pass)
    : op_(op), call_{pass, 0, tensors_, params_, nullptr, 0, nullptr, nullptr, nullptr, nullptr} {
    static_assert(kSlots == kMaxSlots);
    for (int slot = 0; slot < op.slots.count; ++slot) {
        tensors_[slot] = {nullptr, DType::none, 0, nullptr, nullptr, 1, 0};
        names_[slot] = op.slots[slot];
    }
}

void CallBuilder::leave_out(int slot) {
    tensors_[slot].data = nullptr;
    tensors_[slot].dtype = DType::none;
    nullable_ |= set_of({slot});
}

void CallBuilder::set_workspace(void* workspace, size_t bytes) {
    call_.workspace = workspace;
    call_.workspace_bytes = bytes;
    takes_workspace_ = true;
}

GivenTensor CallBuilder::select(const GivenTensor& tensor, std::initializer_list<Subscript> subscripts) {
    const TensorArgument& whole = tensor.argument;
    if (whole.rank != static_cast<int>(subscripts.size()))
        refuse("%s has rank %d, but must have rank %zu", tensor.name, whole.rank, subscripts.size());
    if (view_dims_used_ + whole.rank > kViewDims)
        fail(miopenStatusNotImplemented, "the views of one call may have %d dimensions in all", kViewDims);

    GivenTensor view = tensor;
    view.argument.dims = view_dims_ + view_dims_used_;
    view.argument.strides = view_strides_ + view_dims_used_;
    int64_t offset = 0;
    for (int i = 0; i < whole.rank; ++i) {
        Subscript subscript = subscripts.begin()[i];
        if (subscript.all) {
            view_dims_[view_dims_used_] = whole.dims[i];
            view_strides_[view_dims_used_++] = whole.strides[i];
            continue;
        }
        if (subscript.index < 0 || subscript.index >= whole.dims[i])
            refuse("index %lld lies outside dimension %d of %s, which has length %lld",
                   Index(subscript.index), i, tensor.name, Index(whole.dims[i]));
        offset += subscript.index * whole.strides[i];
        --view.argument.rank;
    }
    if (whole.data) view.argument.data = static_cast<char*>(whole.data) + offset * element_bytes(whole.dtype);
    return view;
}

void CallBuilder::run(miopenHandle_t handle, int variant) {
    call_.variant = variant;
    for (const TensorRule& rule : op_.passes[2 * variant + static_cast<int>(call_.pass)].tensors)
        if (rule.updates >= 0) tensors_[rule.slot] = tensors_[rule.updates];
    serve(handle, {op_, call_, names_, nullable_, takes_workspace_});
}

void CallBuilder::query(miopenHandle_t handle, int variant, size_t* bytes) {
    call_.workspace_wanted = &deref(bytes, "sizeInBytes");
    run(handle, variant);
}

int choose(const char* name, int number, std::initializer_list<int> numbers) {
    int position = 0;
    for (int known : numbers) {
        if (known == number && known != kNoEnumerator) return position;
        ++position;
    }
    refuse("%s is %d, which this call does not take", name, number);
}

miopenStatus_t serve_call(const char* name, const OpRules& op, miopenHandle_t handle, const Call* call) {
    return guarded(name, [&] {
        const Request request = {op, deref(call, "call"), op.slots.items, ~Set{0}, false};
        call->shape_query ? describe(request) : serve(handle, request);
    });
}

} // namespace opsmith
