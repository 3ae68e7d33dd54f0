#include "describe.h"

#include <algorithm>
#include <string>

#include "check.h"
#include "host/api/status.h"
#include "sources.h"

namespace opsmith {
namespace {

bool same_axes(const TensorRule& a, const TensorRule& b, bool same_parts) {
    return std::equal(a.shape.begin(), a.shape.end(), b.shape.begin(), b.shape.end(), [&](Piece p, Piece q) {
        return p.axis == q.axis && (!same_parts || p.part == q.part);
    });
}

// Strides without gaps: row-major, or with the dimensions in the order in which `model` has them.
void set_strides(Dimensions& dims, const TensorArgument* model) {
    std::vector<int> order, movable;
    for (int i = 0; i < static_cast<int>(dims.size()); ++i) {
        order.push_back(i);
        if (model && model->dims[i] > 1 && model->strides[i] != 0) movable.push_back(i);
    }
    std::vector<int> by_stride = movable;
    const auto key = [&](int i) { return std::pair(-std::abs(model->strides[i]), i); };
    std::sort(by_stride.begin(), by_stride.end(), [&](int a, int b) { return key(a) < key(b); });
    for (size_t i = 0; i < movable.size(); ++i) order[movable[i]] = by_stride[i];
    int64_t step = 1;
    for (auto i = order.rbegin(); i != order.rend(); ++i) {
        dims[*i].stride = step;
        step = times(step, std::max<int64_t>(dims[*i].length, 1));
    }
}

void write(const Dimensions& dims, Description& description) {
    description.rank = static_cast<int32_t>(dims.size());
    std::copy(dims.begin(), dims.end(), description.dims);
}

class Describer {
  public:
    explicit Describer(const Request& request)
        : request_(request), query_(*request.call.shape_query), rules_(all_rules()),
          sources_(request, rules_) {
        // The defining inputs come first, since a fault of theirs would be blamed on the others.
        for (const AxisRule& axis : request.rules().axes)
            if (!axis.size && request.described(axis.tensor)) checked_dims(declared(axis.tensor));
    }

    void answer() const {
        for (const TensorRule& rule : rules_) {
            const Dimensions dims = request_.described(rule.slot) ? checked_dims(rule) : new_dims(rule);
            if (dims.size() > kMaxRank) refuse("`%s` has more than %d dimensions", name(rule), kMaxRank);
            write(dims, query_.tensors[rule.slot]);
        }
        for (int axis = 0; axis < request_.rules().axes.count; ++axis)
            if (const Dimensions dims = sources_.run(axis); dims.size() <= kMaxRank)
                write(dims, query_.axes[axis]);
        const int source = type_source(request_, {rules_.data(), static_cast<int>(rules_.size())});
        const DType type = call_type(request_, source);
        for (const TensorRule& rule : rules_)
            query_.tensors[rule.slot].dtype = request_.described(rule.slot)
                                                  ? checked_type(request_, rule, type, source)
                                                  : new_type(rule, type);
    }

  private:
    // What the pass reads, with upstream gradients last; the op's other tensors; and the pass's results.
    // A new result follows the first that suits it.
    std::vector<TensorRule> all_rules() {
        std::vector<TensorRule> rules;
        Set listed = 0;
        auto add = [&](const PassRules& pass, auto wanted) {
            for (const TensorRule& rule : pass.tensors)
                if (!contains(listed, rule.slot) && wanted(rule)) {
                    rules.push_back(rule);
                    listed |= set_of({rule.slot});
                }
        };
        for (const TensorRule& rule : request_.rules().tensors)
            results_ |= Set{rule.is(kResult)} << rule.slot;
        add(request_.rules(), [](const TensorRule& rule) { return !rule.is(kResult) && rule.primal < 0; });
        add(request_.rules(), [](const TensorRule& rule) { return !rule.is(kResult); });
        add(forward(), [&](const TensorRule& rule) { return !contains(results_, rule.slot); });
        add(request_.rules(), [](const TensorRule&) { return true; });
        return rules;
    }

    const PassRules& forward() const { return request_.op.passes[2 * request_.call.variant]; }
    const char* name(const TensorRule& rule) const { return request_.names[rule.slot]; }
    bool is_given(int slot) const { return request_.described(slot) && !contains(results_, slot); }
    bool is_over_given(const TensorRule& rule) const { return rule.updates >= 0 && is_given(rule.updates); }

    std::string text(const Dimensions& dims) const {
        return shape_text(request_, static_cast<int>(dims.size()), [&](int i) { return dims[i].length; });
    }

    const TensorRule& declared(int slot) const {
        return *std::find_if(forward().tensors.begin(), forward().tensors.end(),
                             [&](const TensorRule& rule) { return rule.slot == slot; });
    }

    // The forward's rule for a tensor, or for the one whose gradient it is.
    const TensorRule& primal_of(const TensorRule& rule) const {
        return declared(rule.primal < 0 ? rule.slot : rule.primal);
    }

    Dimensions checked_dims(const TensorRule& rule) const {
        const Dimensions wanted = sources_.dimensions(rule), given = own_dimensions(request_, rule.slot);
        const bool stretches = wanted.empty() || rule.is(kBroadcast);
        if (!wanted.empty() && (stretches ? given.size() > wanted.size() : given.size() != wanted.size()))
            refuse_shape(rule, wanted);
        Dimensions dims = given;
        for (size_t back = 1; back <= dims.size(); ++back) {
            Dimension& dim = dims[dims.size() - back];
            if (!wanted.empty() && wanted[wanted.size() - back].length == dim.length)
                dim = wanted[wanted.size() - back];
            else if (stretches && dim.length == 1)
                dim = constant_dimension(1);
            else
                refuse_shape(rule, wanted);
            dim.stride = given[given.size() - back].stride;
        }
        if (rule.is(kBroadcast) && rule.primal >= 0 && is_given(rule.primal))
            if (auto own = text(own_dimensions(request_, rule.primal)); own != text(given))
                refuse("`%s` has shape %s but must have that of `%s`, %s", name(rule), text(given).c_str(),
                       request_.names[rule.primal], own.c_str());
        return dims;
    }

    [[noreturn]] void refuse_shape(const TensorRule& rule, const Dimensions& wanted) const {
        std::string demand = (rule.is(kBroadcast) ? "broadcast to shape " : "have shape ") + text(wanted),
                    axes;
        if (wanted.empty()) demand = "hold one element";
        for (Piece piece : rule.shape)
            axes += std::string(axes.empty() ? " (" : ", ") +
                    request_.rules().axes[piece.axis].name_of(piece.part) + " = " +
                    text(sources_.dimensions({rule.slot, {piece}, kInput}));
        refuse("`%s` has shape %s but must %s%s%s", name(rule),
               text(own_dimensions(request_, rule.slot)).c_str(), demand.c_str(), axes.c_str(),
               axes.empty() ? "" : ")");
    }

    Dimensions new_dims(const TensorRule& rule) const {
        if (is_over_given(rule)) return checked_dims(declared(rule.updates));
        const TensorRule& primal = primal_of(rule);
        const bool has_primal = is_given(primal.slot);
        if (!has_primal && rule.is(kBroadcast) && !primal.is(kOptional) &&
            contains(results_ & ~query_.unwanted, rule.slot))
            refuse("`%s` takes the shape of `%s`; pass that too (it is not read)", name(rule), name(primal));
        Dimensions dims = has_primal ? checked_dims(primal) : sources_.dimensions(rule);
        const TensorArgument* model = has_primal ? &request_.tensor(primal.slot) : nullptr;
        const TensorArgument* resized = nullptr;
        for (const TensorRule& other : rules_) {
            const TensorArgument& tensor = request_.tensor(other.slot);
            if (rule.is(kBroadcast) && other.primal == rule.slot && request_.described(other.slot))
                return checked_dims(other);
            if (!is_given(other.slot) || other.is(kBroadcast) || tensor.rank != static_cast<int>(dims.size()))
                continue;
            if (!model && same_axes(rule, other, false)) model = &tensor;
            if (!resized && is_resized(rule, other)) resized = &tensor;
        }
        // A tensor that is given for its shape alone may have no strides.
        const bool has_order = model && std::any_of(model->strides, model->strides + model->rank,
                                                    [](int64_t stride) { return stride; });
        set_strides(dims, has_order || !resized ? model : resized);
        return dims;
    }

    // Whether the two differ only where one has a computed axis, as an image and its pooling do.
    bool is_resized(const TensorRule& a, const TensorRule& b) const {
        const auto& axes = request_.rules().axes;
        bool is_computed = false;
        for (int i = 0; i < a.shape.count && i < b.shape.count; ++i)
            is_computed |= axes[a.shape.begin()[i].axis].size || axes[b.shape.begin()[i].axis].size;
        return is_computed && a.shape.count == b.shape.count &&
               a.shape.begin()->axis == b.shape.begin()->axis;
    }

    DType new_type(const TensorRule& rule, DType call_type) const {
        if (is_over_given(rule)) return request_.tensor(rule.updates).dtype;
        const TensorRule& primal = primal_of(rule);
        if (is_given(primal.slot)) return request_.tensor(primal.slot).dtype;
        if (!rule.is(kOrFloat32)) return rule.dtype == DType::none ? call_type : rule.dtype;
        if (primal.is(kResult)) {
            const bool widens = element_bytes(call_type) < 4 && (query_.wide_outputs || primal.is(kSaved));
            return widens ? DType::float32 : call_type;
        }
        // The gradient of a bias that was not passed goes with the weight that was.
        for (const TensorRule& peer : forward().tensors)
            if (!peer.is(kResult) && is_given(peer.slot) && peer.dtype == DType::none &&
                same_axes(peer, rule, true))
                return request_.tensor(peer.slot).dtype;
        return call_type;
    }

    const Request& request_;
    const ShapeQuery& query_;
    Set results_ = 0;
    const std::vector<TensorRule> rules_;
    const Sources sources_;
};

} // namespace

void describe(const Request& request) { Describer(request).answer(); }

} // namespace opsmith
