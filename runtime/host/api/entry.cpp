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
    : op_(op), call_{pass, 0, tensors_, params_, nullptr, 0, nullptr, nullptr, nullptr, nullptr, 0} {
    static_assert(kSlots == kMaxSlots);
    for (int slot = 0; slot < op.slots.count; ++slot) {
        tensors_[slot] = {nullptr, DType::none, 0, nullptr, nullptr, 1, 0};
        names_[slot] = op.slots[slot];
    }
}

void CallBuilder::set_list_length(size_t length) {
    if (length > INT32_MAX) refuse("the lists have %zu items, which is too many", length);
    items_.emplace();
    for (size_t item = 0; item < length; ++item) items_->insert(items_->end(), tensors_, tensors_ + op_.slots.count);
    call_.list_length = length;
    call_.tensors = items_->data();
}

void CallBuilder::set_list(int slot, const char* name, bool nullable, const miopenTensorDescriptor_t* descriptors,
                           const void* const* data) {
    if (call_.list_length == 0 || (nullable && !data)) return;
    if (!descriptors || !data) refuse("the list of %s%s is null", data ? "the descriptors of " : "", name);
    set(slot, {tensors_[slot], name, nullable});
    for (size_t item = 0; item < call_.list_length; ++item)
        (*items_)[item * op_.slots.count + slot] = given(name, descriptors[item], data[item]).argument;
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
    if (items_ && items_->empty()) return void(deref(handle, "handle"));
    TensorArgument* row = items_ ? items_->data() : tensors_;
    for (size_t left = items_ ? call_.list_length : 1; left > 0; --left, row += op_.slots.count)
        for (const TensorRule& rule : op_.passes[2 * variant + static_cast<int>(call_.pass)].tensors)
            if (rule.updates >= 0) row[rule.slot] = row[rule.updates];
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
