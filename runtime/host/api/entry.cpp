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

GivenTensor given_or_omitted(const char* name, miopenTensorDescriptor_t descriptor, const void* data) {
    if (descriptor) return given_or_null(name, descriptor, data);
    return {{const_cast<void*>(data), DType::none, 0, nullptr, nullptr, 1, 0}, name, true};
}

GivenList given_list(const char* name, int64_t count, const miopenTensorDescriptor_t* descriptors,
                     const void* const* data, bool nullable) {
    if (count < 0 || count > INT32_MAX) refuse("the list of %s cannot have %lld items", name, Index(count));
    if (count > 0 && !data && !nullable) refuse("the list of %s is null", name);
    if (count > 0 && data && !descriptors) refuse("the list of the descriptors of %s is null", name);
    return {name, size_t(count), descriptors, data, nullable};
}

GivenTensor GivenList::operator[](size_t item) const {
    if (item >= count) refuse("the list of %s has no item %lld", name, Index(item));
    if (!descriptors) return given_or_omitted(name, nullptr, nullptr);
    return given(name, descriptors[item], data ? data[item] : nullptr);
}

int64_t count(const GivenTensor& tensor) {
    int64_t elements = 1;
    for (int i = 0; i < tensor.argument.rank; ++i)
        if (__builtin_mul_overflow(elements, tensor.argument.dims[i], &elements))
            refuse("%s has too many elements for 64-bit indices", tensor.name);
    return elements;
}

CallBuilder::CallBuilder(const OpRules& op, Pass pass)
    : op_(op), call_{pass, 0, tensors_, params_, nullptr, 0, nullptr, nullptr, nullptr, nullptr, 0, nullptr} {
    static_assert(kSlots == kMaxSlots);
    for (int slot = 0; slot < op.slots.count; ++slot) {
        tensors_[slot] = {nullptr, DType::none, 0, nullptr, nullptr, 1, 0};
        names_[slot] = op.slots[slot];
    }
}

void CallBuilder::set(int slot, const GivenList& list) {
    if (!lists_.empty() && list.count != call_.list_length)
        refuse("the list of %s has %zu items, but that of %s has %zu", list.name, list.count,
               lists_[0].second.name, call_.list_length);
    set(slot, GivenTensor{tensors_[slot], list.name, list.nullable});
    lists_.emplace_back(slot, list);
    call_.list_length = list.count;
}

void CallBuilder::leave_out(int slot) {
    tensors_[slot].data = nullptr;
    tensors_[slot].dtype = DType::none;
    nullable_ |= set_of({slot});
    for (auto& [own, list] : lists_)
        if (own == slot) list.descriptors = nullptr;
}

void CallBuilder::set_workspace(void* workspace, size_t bytes) {
    call_.workspace = workspace;
    call_.workspace_bytes = bytes;
    workspace_ = Workspace::callers;
}

// New state goes over the old, unless the caller has given it a place.
void CallBuilder::place_state(TensorArgument* tensors) const {
    for (const TensorRule& rule : op_.passes[2 * call_.variant + static_cast<int>(call_.pass)].tensors)
        if (rule.updates >= 0 && !contains(is_set_, rule.slot)) tensors[rule.slot] = tensors[rule.updates];
}

void CallBuilder::run(miopenHandle_t handle, int variant) {
    call_.variant = variant;
    place_state(tensors_);
    std::vector<TensorArgument> items;
    for (size_t item = 0; item < call_.list_length; ++item) {
        TensorArgument* row = &*items.insert(items.end(), tensors_, tensors_ + op_.slots.count);
        for (const auto& [slot, list] : lists_) {
            row[slot] = list[item].argument;
            row[slot].alpha = alpha(slot), row[slot].beta = beta(slot);
        }
        place_state(row);
    }
    if (!lists_.empty()) call_.tensors = items.data();
    const Request request = {op_, call_, names_, nullable_, workspace_};
    lists_.empty() ? serve(handle, request) : serve_list(handle, request);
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
        const Request request = {op, deref(call, "call"), op.slots.items, ~Set{0}, Workspace::optional};
        if (call->shape_query) return describe(request);
        call->list_length ? serve_list(handle, request) : serve(handle, request);
    });
}

} // namespace opsmith
