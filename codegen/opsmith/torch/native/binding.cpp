// The Python module through which eager calls of any op reach pass.h and node.h. __init__.py describes each
// op to it. Whatever it is not sure of, it answers with NotImplemented, and Python then makes the call.
#include <pybind11/stl.h>

#include "node.h"

namespace opsmith::native {
namespace {

namespace py = pybind11;

// The fields of a description, in the types that they are assigned to.
struct Field {
    py::object value;

    Field(py::handle owner, const char* name) : value(owner[name]) {}
    template <class Value> operator Value() const { return value.cast<Value>(); }
};

PassRoute route_of(Pass pass, int variant, py::handle own) {
    return {pass,
            variant,
            Field(own, "slot_count"),
            Field(own, "axis_count"),
            Field(own, "argument_slots"),
            Field(own, "result_slots"),
            Field(own, "read"),
            Field(own, "required"),
            Field(own, "state"),
            Field(own, "shape_params")};
}

py::object not_implemented() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

class NativeOp {
    using Values = c10::SmallVector<PyObject*, 16>;

    std::string name;
    size_t tensor_count;
    std::string param_kinds; // as the struct module spells them
    std::vector<std::vector<std::string>> modes;
    std::vector<py::object> defaults; // one that is missing is no plain value
    py::dict positions;               // of the arguments, by name
    py::object error_type;
    Library libraries[2];
    std::vector<std::unique_ptr<Variant>> variants;

    bool read_param(char kind, PyObject* value, ParamValue& param) const {
        if (kind == 'd' && PyFloat_CheckExact(value)) return param.real = PyFloat_AS_DOUBLE(value), true;
        if (kind == '?') return param.integer = value == Py_True, PyBool_Check(value);
        int overflows = 0;
        if (!PyLong_CheckExact(value)) return false;
        const int64_t integer = PyLong_AsLongLongAndOverflow(value, &overflows);
        kind == 'd' ? void(param.real = double(integer)) : void(param.integer = integer);
        return !overflows;
    }

    // Null unless all are plain.
    Variant* read(PyObject* const* values, Arguments& given) const {
        for (size_t i = 0; i < tensor_count; ++i, ++values) {
            if (*values != Py_None && !THPVariable_CheckExact(*values)) return nullptr;
            given.tensors.push_back(*values == Py_None ? at::Tensor() : THPVariable_Unpack(*values));
        }
        for (const char kind : param_kinds) {
            if (!read_param(kind, *values++, given.params.emplace_back())) return nullptr;
        }
        size_t position = 0;
        for (const std::vector<std::string>& choices : modes) {
            PyObject* const value = *values++;
            const auto chosen = std::ranges::find_if(choices, [&](const std::string& choice) {
                return PyUnicode_CheckExact(value) &&
                       PyUnicode_CompareWithASCIIString(value, choice.c_str()) == 0;
            });
            if (chosen == choices.end()) return nullptr;
            position = position * choices.size() + (chosen - choices.begin());
        }
        if (!is_plain_thread() || !find_plain_device(given)) return nullptr;
        for (const at::Tensor& tensor : given.tensors) given.shapes.emplace_back(tensor);
        return variants[position].get();
    }

    bool run(Variant& variant, const Arguments& given, Tensors& results) const {
        const auto requires_grad = [](const at::Tensor& tensor) {
            return tensor.defined() && tensor.requires_grad();
        };
        const bool records =
            at::GradMode::is_enabled() && std::ranges::any_of(given.tensors, requires_grad) &&
            !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutogradFunctionality);
        for (const auto& [position, slot] : variant.forward.route.state) {
            if (records && requires_grad(given.tensors[position])) return false;
        }
        try {
            const py::gil_scoped_release released;
            RECORD_FUNCTION(name.c_str(),
                            std::vector<c10::IValue>(given.tensors.begin(), given.tensors.end()));
            if (!variant.forward.run(libraries[given.device.is_cuda()], given, results)) return false;
        } catch (const LaunchError& error) {
            PyErr_SetString(error_type.ptr(), error.what());
            throw python_error();
        }
        if (records) Backward::record(variant, given, results);
        return true;
    }

    static py::object wrapped(const at::Tensor& tensor) {
        return py::reinterpret_steal<py::object>(THPVariable_Wrap(tensor));
    }

    template <class Item> static py::object as_returned(size_t count, Item item) {
        if (count <= 1) return count ? item(0) : py::none();
        py::tuple items(count);
        for (size_t i = 0; i < count; ++i) items[i] = item(i);
        return items;
    }

  public:
    explicit NativeOp(const py::dict& own)
        : name(own["name"].cast<std::string>()), tensor_count(own["tensor_count"].cast<size_t>()),
          param_kinds(own["param_kinds"].cast<std::string>()), modes(own["modes"].cast<decltype(modes)>()),
          defaults(own["defaults"].cast<decltype(defaults)>()), positions(own["positions"]),
          error_type(own["error_type"]) {
        for (const py::handle each : own["variants"]) {
            const int position = int(variants.size());
            variants.emplace_back(new Variant{
                NativePass(route_of(Pass::forward, position, each["forward"])),
                NativePass(route_of(Pass::backward, position, each["backward"])), Field(each, "outputs"),
                Field(each, "read"), Field(each, "shape_only"), Field(each, "upstream"),
                Field(each, "gradients"), Field(each, "statistics"), Field(each, "unread"),
                own["node_name"].cast<std::string>(), libraries, each["differentiate"]});
        }
    }

    // Takes the addresses of Library's members, in their order.
    void bind(bool is_gpu, const std::array<uintptr_t, 6>& addresses) {
        Library& library = libraries[is_gpu];
        if (!library.entry) {
            library.create = reinterpret_cast<decltype(library.create)>(addresses[2]);
            library.destroy = reinterpret_cast<decltype(library.destroy)>(addresses[3]);
            library.set_stream = reinterpret_cast<decltype(library.set_stream)>(addresses[4]);
            library.specialiser = reinterpret_cast<const Specialiser*>(addresses[5]);
        }
        library.last_error = reinterpret_cast<decltype(library.last_error.load())>(addresses[1]);
        library.entry = reinterpret_cast<decltype(library.entry.load())>(addresses[0]);
    }

    // As the function of function.py, but not under autocast.
    py::object call(const py::tuple& positional, const py::dict& named) const {
        HANDLE_TH_ERRORS
        if (positional.size() > defaults.size()) return not_implemented();
        Values values(defaults.size(), nullptr);
        for (size_t i = 0; i < positional.size(); ++i) values[i] = PyTuple_GET_ITEM(positional.ptr(), i);
        for (const auto [keyword, value] : named) {
            PyObject* const position = PyDict_GetItem(positions.ptr(), keyword.ptr());
            if (!position || std::exchange(values[PyLong_AsLong(position)], value.ptr()))
                return not_implemented();
        }
        for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] ? values[i] : defaults[i].ptr();

        Arguments given;
        Tensors results;
        Variant* const variant = read(values.data(), given);
        const auto autocast =
            given.device.is_cuda() ? c10::DispatchKey::AutocastCUDA : c10::DispatchKey::AutocastCPU;
        if (!variant || !c10::impl::tls_is_dispatch_key_excluded(autocast) || !run(*variant, given, results))
            return not_implemented();
        return as_returned(variant->outputs.size(), [&](size_t i) {
            const size_t place = variant->outputs[i];
            return place < results.size()
                       ? wrapped(results[place])
                       : py::reinterpret_borrow<py::object>(values[place - results.size()]);
        });
        END_HANDLE_TH_ERRORS_PYBIND
    }

    // As the operator, whose arguments may end in an option.
    py::object operate(const py::tuple& arguments) const {
        HANDLE_TH_ERRORS
        Arguments given;
        Tensors results;
        given.option = arguments.size() > defaults.size() && arguments[defaults.size()].cast<bool>();
        Variant* const variant =
            arguments.size() < defaults.size() ? nullptr : read(&PyTuple_GET_ITEM(arguments.ptr(), 0), given);
        if (!variant || !run(*variant, given, results)) return not_implemented();
        for (const int position : variant->statistics) {
            if (results[position].requires_grad()) results[position] = results[position].detach();
        }
        return as_returned(results.size(), [&](size_t i) { return wrapped(results[i]); });
        END_HANDLE_TH_ERRORS_PYBIND
    }

    // The same without autograd, as if each tensor were squeezed, and the first results reshaped to `shapes`.
    // A view costs as much as a launch, and a decoding step is all dimensions of size 1.
    py::object infer(const py::tuple& arguments, const py::tuple& shapes) const {
        HANDLE_TH_ERRORS
        Arguments given;
        Tensors results;
        const bool is_whole = arguments.size() >= defaults.size() && !at::GradMode::is_enabled();
        Variant* const variant = is_whole ? read(&PyTuple_GET_ITEM(arguments.ptr(), 0), given) : nullptr;
        for (Shape& shape : given.shapes) shape.squeeze();
        if (!variant || !run(*variant, given, results)) return not_implemented();
        return as_returned(shapes.size(), [&](size_t i) {
            at::DimVector sizes;
            for (const py::handle size : shapes[i].cast<py::tuple>()) sizes.push_back(size.cast<int64_t>());
            if (!results[i].is_contiguous()) return wrapped(results[i].reshape(sizes));
            results[i].unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
            return wrapped(results[i]);
        });
        END_HANDLE_TH_ERRORS_PYBIND
    }
};

} // namespace

PYBIND11_MODULE(opsmith_native, module) {
    module.def("start", [](const std::map<int, at::ScalarType>& types, uintptr_t stream_function) {
        for (const auto& [code, type] : types) own_types[type] = DType(code), torch_types[DType(code)] = type;
        current_gpu_stream = reinterpret_cast<decltype(current_gpu_stream)>(stream_function);
    });
    // Nodes and threads refer to an op for as long as the process lives.
    py::class_<NativeOp, std::unique_ptr<NativeOp, py::nodelete>>(module, "NativeOp", py::module_local())
        .def(py::init<const py::dict&>())
        .def("bind", &NativeOp::bind)
        .def("call", &NativeOp::call)
        .def("operate", &NativeOp::operate)
        .def("infer", &NativeOp::infer);
}

} // namespace opsmith::native
