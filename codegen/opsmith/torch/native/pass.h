// One pass of an op on PyTorch's tensors: what kernels.py does, for plain tensors and without Python.
//
// It knows no rule of shapes or types. It asks the op's library, and remembers the answers.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/DeviceGuard.h>

#include <array>
#include <map>
#include <mutex>
#include <unordered_map>

#include "host/api/call.h"

namespace opsmith::native {

template <class Item> using Few = c10::SmallVector<Item, 8>;
using Tensors = Few<at::Tensor>;
using Params = Few<ParamValue>;

// miopenStatus_t's NotInitialized, InvalidValue, BadParm, NotImplemented and UnsupportedOp. Nothing has been
// written then, so Python can repeat the call: it compiles the missing kernels, or words the error.
inline bool is_left_to_python(int status) { return 0b101001110 >> status & 1; }

// Filled from dtypes.py.
inline std::map<at::ScalarType, DType> own_types;
inline std::map<DType, at::ScalarType> torch_types;
inline int (*current_gpu_stream)(int32_t device, void** stream);

// The functions of an op's library for one kind of device. `entry` changes as the library grows.
struct Library {
    std::atomic<int (*)(void* handle, const Call* call)> entry = nullptr;
    std::atomic<const char* (*)()> last_error = nullptr;
    int (*create)(void** handle, void* stream);
    int (*destroy)(void* handle);
    int (*set_stream)(void* handle, void* stream);
    const Specialiser* specialiser;

    // This thread's, on the device's current stream. The device is the current one.
    void* handle(at::Device device) const {
        thread_local std::map<std::pair<const Library*, int>, std::shared_ptr<void>> handles;
        std::shared_ptr<void>& own = handles[{this, device.index()}];
        if (void* made = nullptr; !own && create(&made, nullptr) == 0) own.reset(made, destroy);
        void* stream = nullptr;
        if (!own || (device.is_cuda() && current_gpu_stream(device.index(), &stream) != 0)) return nullptr;
        return set_stream(own.get(), stream) == 0 ? own.get() : nullptr;
    }
};

struct LaunchError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A tensor without its elements.
struct Shape {
    at::ScalarType dtype = at::ScalarType::Undefined;
    at::DimVector sizes, strides;

    Shape() = default;
    explicit Shape(const at::Tensor& tensor) {
        if (tensor.defined())
            dtype = tensor.scalar_type(), sizes = tensor.sizes(), strides = tensor.strides();
    }
    bool is_given() const { return dtype != at::ScalarType::Undefined; }

    void squeeze() {
        size_t rank = 0;
        for (size_t dim = 0; dim < sizes.size(); ++dim) {
            if (sizes[dim] != 1) sizes[rank] = sizes[dim], strides[rank++] = strides[dim];
        }
        sizes.resize(rank), strides.resize(rank);
    }

    TensorArgument argument() const {
        const auto type = own_types.find(dtype);
        return {nullptr,
                type == own_types.end() ? DType::none : type->second,
                int32_t(sizes.size()),
                sizes.data(),
                strides.data(),
                1,
                0};
    }
};

// The arguments of an operator. Of a backward's, some have only a shape.
struct Arguments {
    Tensors tensors;
    Few<Shape> shapes;
    Params params;
    int64_t option = 0;
    at::Device device = at::kCPU;
};

// How one variant's pass maps an operator's tensors to the library's slots, of which -1 is none.
struct PassRoute {
    Pass pass;
    int variant, slot_count, axis_count;
    std::vector<int> argument_slots, result_slots;
    std::vector<int> read, required;        // positions among the arguments
    std::vector<std::pair<int, int>> state; // an argument, and the slot of the result that goes over it
    std::vector<int> shape_params;
};

class NativePass {
    // All of a call that does not depend on addresses.
    struct Plan {
        std::vector<Shape> shapes; // by slot
        Few<TensorArgument> tensors;
        uint64_t unwanted = 0;
        size_t workspace_bytes = 0;
    };
    static constexpr size_t kMostPlans = 1024;

    std::mutex mutex;
    std::unordered_map<std::string, std::shared_ptr<const Plan>> plans;

    std::string key_of(const Arguments& given) const {
        c10::SmallVector<int64_t, 64> words = {given.option, given.device.index()};
        for (const int position : route.shape_params) words.push_back(given.params[position].integer);
        for (const Shape& shape : given.shapes) {
            words.push_back(int64_t(shape.dtype) << 32 | int64_t(shape.sizes.size()));
            words.append(shape.sizes), words.append(shape.strides);
        }
        return {reinterpret_cast<const char*>(words.data()), words.size_in_bytes()};
    }

    Call call_of(const TensorArgument* tensors, const Arguments& given) const {
        Call call = {};
        call.pass = route.pass, call.variant = route.variant;
        call.tensors = tensors, call.params = given.params.data();
        return call;
    }

    uint64_t unwanted_slots(const Arguments& given) const {
        uint64_t unwanted = 0;
        for (size_t i = 0; i < route.result_slots.size() && route.pass == Pass::backward; ++i) {
            if (route.result_slots[i] >= 0 && !(given.option >> i & 1))
                unwanted |= 1ull << route.result_slots[i];
        }
        for (const auto& [position, slot] : route.state)
            unwanted |= uint64_t(!given.shapes[position].is_given()) << slot;
        return unwanted;
    }

    // Null if the library refuses.
    std::shared_ptr<Plan> describe(const Library& library, const Arguments& given) const {
        auto plan = std::make_shared<Plan>();
        plan->unwanted = unwanted_slots(given);
        plan->tensors.assign(route.slot_count, Shape().argument());
        for (size_t i = 0; i < given.shapes.size(); ++i) {
            const int slot = route.argument_slots[i];
            if (slot < 0 || !given.shapes[i].is_given()) continue;
            if ((plan->tensors[slot] = given.shapes[i].argument()).dtype == DType::none) return nullptr;
        }
        thread_local std::vector<Description> answers;
        answers.resize(std::max<size_t>(answers.size(), route.slot_count + route.axis_count));
        for (int slot = 0; slot < route.slot_count; ++slot) answers[slot].dtype = DType::none;
        const bool is_wide = route.pass == Pass::forward && given.option;
        const ShapeQuery query = {plan->unwanted, is_wide, answers.data(), answers.data() + route.slot_count};
        Call call = call_of(plan->tensors.data(), given);
        call.shape_query = &query;
        if (library.entry.load()(nullptr, &call) != 0) return nullptr;

        plan->shapes.resize(route.slot_count);
        for (int slot = 0; slot < route.slot_count; ++slot) {
            const Description& answer = answers[slot];
            Shape& shape = plan->shapes[slot];
            if (answer.dtype == DType::none) continue;
            shape.dtype = torch_types.at(answer.dtype);
            for (const Dimension& dim : c10::ArrayRef(answer.dims, answer.rank))
                shape.sizes.push_back(dim.length), shape.strides.push_back(dim.stride);
            plan->tensors[slot] = shape.argument();
        }
        return plan;
    }

    // An empty tensor may have no address, but a null one would mean that it was left out.
    static void* address_of(const at::Tensor& tensor, bool is_written) {
        void* const data =
            is_written ? tensor.mutable_data_ptr() : const_cast<void*>(tensor.const_data_ptr());
        return data ? data : reinterpret_cast<void*>(256);
    }

    static bool succeeds(const Library& library, void* handle, const Call& call) {
        const int status = library.entry.load()(handle, &call);
        if (status != 0 && !is_left_to_python(status)) throw LaunchError(library.last_error.load()());
        return status == 0;
    }

  public:
    const PassRoute route;

    explicit NativePass(PassRoute route) : route(std::move(route)) {}

    // Returns false, with nothing written, where the call is left to Python.
    bool run(const Library& library, const Arguments& given, Tensors& results) {
        for (const int position : route.required) {
            if (!given.tensors[position].defined()) return false;
        }
        if (!library.entry) return false;
        const c10::DeviceGuard guard(given.device);
        void* const handle = library.handle(given.device);
        std::string key = key_of(given);
        std::unique_lock lock(mutex);
        const auto found = plans.find(key);
        std::shared_ptr<const Plan> plan = found == plans.end() ? nullptr : found->second;
        lock.unlock();
        std::shared_ptr<Plan> fresh;
        if (!handle || (!plan && !(plan = fresh = describe(library, given)))) return false;

        Few<TensorArgument> tensors = plan->tensors;
        for (const int position : route.read) {
            if (given.tensors[position].defined())
                tensors[route.argument_slots[position]].data = address_of(given.tensors[position], false);
        }
        for (const auto& [position, slot] : route.state) {
            if (given.tensors[position].defined())
                tensors[slot].data = address_of(given.tensors[position], true);
        }
        const at::TensorOptions options(given.device);
        for (const int slot : route.result_slots) {
            if (slot < 0 || plan->unwanted >> slot & 1) {
                results.push_back(at::empty({0}, options.dtype(at::kFloat)));
                continue;
            }
            const Shape& shape = plan->shapes[slot];
            results.push_back(at::empty_strided(shape.sizes, shape.strides, options.dtype(shape.dtype)));
            tensors[slot].data = address_of(results.back(), true);
        }

        Call call = call_of(tensors.data(), given);
        if (fresh) {
            call.workspace_wanted = &fresh->workspace_bytes;
            if (!succeeds(library, handle, call)) return false;
            call.workspace_wanted = nullptr;
            const std::lock_guard held(mutex);
            if (plans.size() >= kMostPlans) plans.clear();
            plans.emplace(std::move(key), plan);
        }
        // The allocator hands it out again only to later work on the same stream.
        at::Tensor workspace;
        if ((call.workspace_bytes = plan->workspace_bytes)) {
            workspace = at::empty({int64_t(call.workspace_bytes)}, options.dtype(at::kByte));
            call.workspace = workspace.mutable_data_ptr();
        }
        call.specialiser = library.specialiser;
        if (!succeeds(library, handle, call)) return false;
        // So that autograd notices if it had saved the old state.
        for (const auto& [position, slot] : route.state) {
            const at::Tensor& state = given.tensors[position];
            if (state.defined() && !state.is_inference()) state.unsafeGetTensorImpl()->bump_version();
        }
        return true;
    }
};

} // namespace opsmith::native
