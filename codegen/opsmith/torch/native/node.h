// An op's node in the autograd graph. It runs a plain first derivative, and leaves any other to autograd.py.
#pragma once

#include <ATen/PythonTorchFunctionTLS.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/python_variable.h>

#include "pass.h"

namespace opsmith::native {

namespace autograd = torch::autograd;
using Pairs = std::vector<std::pair<int, int>>;

// Whether the dispatcher would go straight from autograd to the kernels: no mode, tracer or transform is on.
inline bool is_plain_thread() {
    const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
    return (included | c10::default_included_set) == c10::default_included_set &&
           !at::impl::torch_function_mode_enabled();
}

// Whether all are dense tensors on one device, which it notes, with no subclass, lazy sign or tangent.
inline bool find_plain_device(Arguments& given) {
    using Key = c10::DispatchKey;
    constexpr c10::DispatchKeySet kCpu({Key::CPU, Key::AutogradCPU, Key::AutocastCPU, Key::ADInplaceOrView}),
        kGpu({Key::CUDA, Key::AutogradCUDA, Key::AutocastCUDA, Key::ADInplaceOrView});
    bool has_any = false;
    for (const at::Tensor& tensor : given.tensors) {
        if (!tensor.defined()) continue;
        const c10::DispatchKeySet keys = tensor.key_set();
        if (((keys | kCpu) != kCpu && (keys | kGpu) != kGpu) || tensor._fw_grad(0).defined()) return false;
        if (has_any && tensor.device() != given.device) return false;
        given.device = tensor.device(), has_any = true;
    }
    return has_any;
}

// One variant of an op. The lists are those of Route in autograd.py, with -1 for None.
struct Variant {
    NativePass forward, backward;
    std::vector<int> outputs; // among the operator's results, and then its arguments
    Pairs read, shape_only, upstream, gradients;
    std::vector<int> statistics, unread;
    std::string name;
    const Library* libraries; // for the CPU, and for a GPU
    pybind11::object differentiate;
};

class Backward : public autograd::Node {
    Variant& variant;
    Params params;
    std::vector<autograd::SavedVariable> saved;
    Few<Shape> stand_ins;
    std::vector<std::tuple<int, at::Tensor, int64_t>> leaves;
    std::vector<int> absent;

    bool run(const Tensors& read, const autograd::variable_list& upstream,
             autograd::variable_list& gradients) {
        const auto is_defined = [&](int output) { return upstream[output].defined(); };
        if (at::GradMode::is_enabled() || !is_plain_thread() ||
            std::ranges::any_of(variant.statistics, is_defined))
            return false;
        Arguments given = {Tensors(variant.backward.route.argument_slots.size()), {}, params};
        bool has_upstream = false;
        for (const auto& [output, position] : variant.upstream)
            given.tensors[position] = upstream[output], has_upstream |= is_defined(output);
        for (const auto& [input, result] : variant.gradients) {
            if (!should_compute_output(input)) continue;
            if (result < 0) return false;
            given.option |= int64_t(1) << result;
        }
        if (!has_upstream || !given.option) return true;
        for (size_t i = 0; i < read.size(); ++i) given.tensors[variant.read[i].second] = read[i];
        for (const at::Tensor& tensor : given.tensors) given.shapes.emplace_back(tensor);
        for (size_t i = 0; i < stand_ins.size(); ++i)
            given.shapes[variant.shape_only[i].second] = stand_ins[i];

        Tensors results;
        if (!find_plain_device(given) ||
            !variant.backward.run(variant.libraries[given.device.is_cuda()], given, results))
            return false;
        for (const auto& [input, result] : variant.gradients) {
            if (result >= 0 && given.option >> result & 1) gradients[input] = std::move(results[result]);
        }
        return true;
    }

    autograd::variable_list run_in_python(const Tensors& read, const autograd::variable_list& upstream) {
        using Like = std::optional<std::pair<std::vector<int64_t>, at::ScalarType>>;
        std::vector<Like> shapes, outputs;
        for (const Shape& shape : stand_ins)
            shapes.push_back(shape.is_given() ? Like({at::IntArrayRef(shape.sizes).vec(), shape.dtype})
                                              : std::nullopt);
        outputs.resize(num_inputs());
        for (const auto& [output, position] : variant.upstream) {
            const auto& metadata = input_metadata(output);
            outputs[output] = {C10_AS_INTARRAYREF_SLOW(metadata.shape_as_dim_vector()).vec(),
                               metadata.dtype().toScalarType()};
        }
        std::vector<bool> needed;
        for (size_t input = 0; input < num_outputs(); ++input) needed.push_back(should_compute_output(input));

        const pybind11::gil_scoped_acquire gil;
        const pybind11::bytes scalars(reinterpret_cast<const char*>(params.data()), params.size_in_bytes());
        autograd::variable_list gradients;
        try {
            const auto found = variant.differentiate(needed, at::TensorList(read).vec(), shapes, scalars,
                                                     leaves, absent, outputs, upstream);
            for (const pybind11::handle gradient : found)
                gradients.push_back(gradient.is_none() ? at::Tensor() : gradient.cast<at::Tensor>());
        } catch (pybind11::error_already_set& raised) {
            // This form of it reaches the caller's thread with its Python type.
            raised.restore();
            python_error error;
            error.persist();
            throw error;
        }
        return gradients;
    }

    autograd::variable_list apply(autograd::variable_list&& upstream) override {
        Tensors read;
        std::unique_lock lock(mutex_);
        for (const autograd::SavedVariable& tensor : saved) read.push_back(tensor.unpack(getptr()));
        lock.unlock();
        autograd::variable_list gradients(num_outputs());
        return run(read, upstream, gradients) ? gradients : run_in_python(read, upstream);
    }

    void release_variables() override {
        const std::lock_guard lock(mutex_);
        for (autograd::SavedVariable& tensor : saved) tensor.reset_data();
    }

    std::string name() const override { return variant.name + "Backward"; }

    // PyTorch holds nodes by shared_ptr up to 2.11, and by intrusive_ptr later.
    template <class Pointer> static Pointer make(Variant& variant) {
        if constexpr (std::is_same_v<Pointer, std::shared_ptr<Node>>)
            return Pointer(new Backward(variant),
                           [](typename Pointer::element_type* node) { deleteNode(node); });
        else
            return c10::make_intrusive<std::conditional_t<true, Backward, Pointer>>(variant);
    }

  public:
    explicit Backward(Variant& variant) : variant(variant) {}

    static void record(Variant& variant, const Arguments& given, Tensors& results) {
        const auto pointer = make<decltype(autograd::Edge::function)>(variant);
        Backward& node = static_cast<Backward&>(*pointer);
        node.set_next_edges(autograd::collect_next_edges(at::TensorList(given.tensors)));
        node.params = given.params;

        Tensors all = given.tensors;
        for (int i = 0; i < int(results.size()); ++i) {
            const bool has_gradient = std::ranges::count(variant.statistics, i) ||
                                      std::ranges::count(variant.upstream, i, &std::pair<int, int>::first);
            autograd::set_history(has_gradient ? results[i] : at::Tensor(), pointer);
            all.push_back(results[i]);
        }
        for (const auto& [position, slot] : variant.forward.route.state)
            all.push_back(given.tensors[position]);
        for (const auto& [origin, position] : variant.read)
            node.saved.emplace_back(all[origin], all[origin].defined() && all[origin].grad_fn() == pointer);
        for (const auto& [origin, position] : variant.shape_only) {
            Shape& shape = node.stand_ins.emplace_back(all[origin]);
            // As in autograd.py. Both must ask for the same layouts and gradients, or the last bits would
            // differ.
            if (shape.is_given() && !all[origin].is_leaf()) std::ranges::fill(shape.strides, 0);
        }
        for (const int origin : variant.unread) {
            const at::Tensor& tensor = all[origin];
            if (!tensor.defined())
                node.absent.push_back(origin);
            else if (tensor.requires_grad() && tensor.is_leaf()) // The graph holds it anyway.
                node.leaves.emplace_back(origin, tensor, tensor._version());
        }
    }
};

} // namespace opsmith::native
