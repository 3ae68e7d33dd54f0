#include "check.h"

#include "host/api/status.h"

namespace opsmith {
namespace {

// The types that kernels are compiled for: the members of ByType.
bool is_call_type(DType dtype) {
    return dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float32 ||
           dtype == DType::float64;
}

void check_param(const ParamRule& rule, ParamValue param) {
    double value = rule.type == DType::float64   ? param.real
                   : rule.type == DType::float32 ? static_cast<float>(param.real)
                                                 : static_cast<double>(param.integer);
    if (rule.type == DType::int32 && (value < INT32_MIN || value > INT32_MAX))
        refuse("%s is %.0f, which does not fit an int32", rule.name, value);
    if (rule.assume == Assume::positive && !(value > 0))
        refuse("%s is %g, but must be positive", rule.name, value);
    if (rule.assume == Assume::nonnegative && !(value >= 0))
        refuse("%s is %g, but must be nonnegative", rule.name, value);
}

[[noreturn]] void refuse_type(const Request& request, int slot, miopenStatus_t status, std::string demand) {
    fail(status, request.wording("%s is %s, but must be %s", "`%s` is %s but must be %s"),
         request.names[slot], type_name(request.tensor(slot).dtype), demand.c_str());
}

} // namespace

int type_source(const Request& request, List<TensorRule> rules) {
    for (auto usable : {&Request::present, &Request::described})
        for (bool flexible : {false, true})
            for (const TensorRule& rule : rules) {
                if (rule.dtype != DType::none || rule.is(kOrFloat32) != flexible) continue;
                if (!(request.*usable)(rule.slot)) continue;
                if (!flexible || request.tensor(rule.slot).dtype != DType::float32) return rule.slot;
            }
    return -1;
}

DType call_type(const Request& request, int source) {
    DType dtype = source < 0 ? DType::float32 : request.tensor(source).dtype;
    if (is_call_type(dtype)) return dtype;
    refuse_type(request, source, miopenStatusNotImplemented, "float16, bfloat16, float32 or float64");
}

DType checked_type(const Request& request, const TensorRule& rule, DType call_type, int source) {
    DType given = request.tensor(rule.slot).dtype;
    if (rule.dtype != DType::none) {
        // A descriptor says int8 for a one-byte type that MIOpen lacks, such as bool.
        bool goes_as_int8 = int(rule.dtype) >= kFirstOwnType && element_bytes(rule.dtype) == 1;
        if (given == rule.dtype || (goes_as_int8 && given == DType::int8 && !request.call.shape_query))
            return rule.dtype;
        refuse_type(request, rule.slot, miopenStatusBadParm, type_name(rule.dtype));
    }
    bool or_float32 = rule.is(kOrFloat32) && call_type != DType::float32;
    if (given == call_type || (or_float32 && given == DType::float32)) return given;
    const std::string quote = request.wording("", "`"), like = request.names[source < 0 ? rule.slot : source];
    refuse_type(request, rule.slot, miopenStatusBadParm,
                type_name(call_type) + (" like " + quote + like + quote) +
                    (or_float32 ? ", or float32" : ""));
}

void check_arguments(const Request& request) {
    const Call& call = request.call;
    if (call.variant < 0 || call.variant >= request.op.passes.count / 2)
        refuse("the op has no variant %d", call.variant);
    const PassRules& rules = request.rules();
    if (rules.tensors.count == 0) fail(miopenStatusNotImplemented, "the op has no backward");
    for (int i = 0; i < request.op.params.count; ++i) {
        const ParamRule& rule = request.op.params[i];
        // A query is not given the real params, which bear on no size.
        bool real = rule.type == DType::float32 || rule.type == DType::float64;
        if (contains(rules.params, i) && !(real && request.is_query())) check_param(rule, call.params[i]);
    }
    if (request.is_query()) return;

    for (const TensorRule& rule : rules.tensors) {
        const TensorArgument& tensor = request.tensor(rule.slot);
        const char* name = request.names[rule.slot];
        if (request.present(rule.slot)) {
            if (reinterpret_cast<uintptr_t>(tensor.data) & (element_bytes(tensor.dtype) - 1))
                refuse("%s is not aligned to the size of its elements", name);
        } else if (tensor.data) {
            refuse("the descriptor of %s has not been set", name);
        } else if (!contains(request.nullable, rule.slot) || !(rule.is(kResult) || rule.is(kOptional))) {
            refuse("%s is null", name);
        }
    }
}

void set_views(const Request& request, const Shapes& shapes, Problem& problem) {
    int source = type_source(request, request.rules().tensors);
    problem.dtype = call_type(request, source);
    problem.params = request.call.params;

    Set laid_out = 0, dims[kMaxSlots];
    for (const TensorRule& rule : request.rules().tensors) {
        const TensorArgument& tensor = request.tensor(rule.slot);
        View& view = problem.views[rule.slot];
        view.fill = rule.fill;
        view.alpha = rule.is(kBlended) ? tensor.alpha : 1;
        view.beta = rule.is(kBlended) ? tensor.beta : 0;
        if (!request.present(rule.slot)) {
            view.data = nullptr;
            view.dtype = rule.dtype == DType::none ? problem.dtype : rule.dtype;
            for (int i = 0; i < problem.rank; ++i) view.strides[i] = 0;
            continue;
        }
        view.data = static_cast<char*>(tensor.data);
        view.dtype = checked_type(request, rule, problem.dtype, source);
        if ((view.alpha != 1 || view.beta != 0) && is_integer(view.dtype))
            fail(miopenStatusNotImplemented, "%s holds integers, which cannot be blended",
                 request.names[rule.slot]);
        dims[rule.slot] = shapes.lay_out(rule, view);
        laid_out |= Set{1} << rule.slot;
        int input = rule.primal;
        if (rule.is(kBroadcast) && input >= 0 && contains(laid_out, input) && dims[input] != dims[rule.slot])
            refuse("%s must have the shape of %s", request.names[rule.slot], request.names[input]);
    }
}

} // namespace opsmith
