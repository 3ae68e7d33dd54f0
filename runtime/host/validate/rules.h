// What an op asks of its arguments, as constant tables. Each <op>_api.cpp fills them in from its spec.
#pragma once

#include <initializer_list>

#include "host/api/call.h"
#include "host/launch/list.h"

namespace opsmith {

struct PassPlan;

constexpr int kMaxLoops = 16;
constexpr int kMaxParams = 16;

// A set of slots or of params, a bit for each.
using Set = uint64_t;

constexpr Set set_of(std::initializer_list<int> members) {
    Set set = 0;
    for (int member : members) set |= Set{1} << member;
    return set;
}

constexpr bool contains(Set set, int member) { return set >> member & 1; }

// A param's value plus an offset, or the offset alone.
struct Bound {
    int param; // -1 for none
    Index offset;
};

constexpr Bound at(Index offset) { return {-1, offset}; }
constexpr Bound at_param(int param, Index offset = 0) { return {param, offset}; }
constexpr Bound kEnd = at(INT32_MAX);

enum class Part : int8_t { whole, outer, inner };

// An axis is the run `tensor.shape[start:stop]`. The methods return a copy with one more property.
struct AxisRule {
    const char* name;
    int tensor;
    Bound start, stop;
    Set twins = 0;            // tensors of the same shape, which stand in where that one is not given
    Set spans = 0;            // tensors with this axis alone, which stand in after those
    Part sized = Part::whole; // of a split axis, the part whose size is given
    Bound size = {};
    const char *outer_name = nullptr, *inner_name = nullptr;
    bool clipped = false;
    Bound clip_start = {}, clip_length = {};

    constexpr const char* name_of(Part part) const {
        return part == Part::whole ? name : part == Part::outer ? outer_name : inner_name;
    }
    constexpr AxisRule or_from(std::initializer_list<int> slots) const {
        AxisRule rule = *this;
        rule.twins = set_of(slots);
        return rule;
    }
    constexpr AxisRule or_all_of(std::initializer_list<int> slots) const {
        AxisRule rule = *this;
        rule.spans = set_of(slots);
        return rule;
    }
    constexpr AxisRule split(const char* outer, const char* inner, Part part, Bound part_size) const {
        AxisRule rule = *this;
        rule.outer_name = outer;
        rule.inner_name = inner;
        rule.sized = part;
        rule.size = part_size;
        return rule;
    }
    constexpr AxisRule clip(Bound first, Bound length) const {
        AxisRule rule = *this;
        rule.clipped = true;
        rule.clip_start = first;
        rule.clip_length = length;
        return rule;
    }
};

constexpr AxisRule run(const char* name, int tensor, Bound start, Bound stop) {
    return {name, tensor, start, stop};
}

// One entry of a tensor's list of axes: an axis, by its position, or a part of a split one.
struct Piece {
    int8_t axis;
    Part part;

    constexpr Piece(int axis = 0, Part part = Part::whole) : axis(static_cast<int8_t>(axis)), part(part) {}
};

constexpr Piece outer(int axis) { return {axis, Part::outer}; }
constexpr Piece inner(int axis) { return {axis, Part::inner}; }

enum Trait : unsigned {
    kInput = 0,
    kResult = 1,
    kOptional = 2,   // an input that may be left out, and then reads as `fill`
    kOrFloat32 = 4,  // it may be float32 in a call of any type
    kBroadcast = 8,  // it may lack dimensions
    kBlended = 16,   // its alpha and beta count
    kSaved = 32,     // a result that is kept for the backward
};

struct TensorRule {
    int slot;
    unsigned traits;
    Piece shape[kMaxLoops] = {};
    int pieces = 0;
    DType dtype = DType::none; // none for the type of the call
    double fill = 0;
    int primal = -1; // for a gradient, the slot of its tensor

    constexpr bool is(Trait trait) const { return traits & trait; }

    constexpr TensorRule of_type(DType fixed) const {
        TensorRule rule = *this;
        rule.dtype = fixed;
        return rule;
    }
    constexpr TensorRule filled_with(double value) const {
        TensorRule rule = *this;
        rule.fill = value;
        return rule;
    }
    constexpr TensorRule gradient_of(int slot) const {
        TensorRule rule = *this;
        rule.primal = slot;
        return rule;
    }
};

constexpr TensorRule tensor(int slot, std::initializer_list<Piece> shape, unsigned traits) {
    TensorRule rule = {slot, traits};
    for (Piece piece : shape) rule.shape[rule.pieces++] = piece;
    return rule;
}

enum class ParamType { float32, float64, int32, int64, boolean };
enum class Assume { nothing, positive, nonnegative };

struct ParamRule {
    const char* name;
    ParamType type;
    Assume assume;
};

// One pass of one variant. Its tensors list the inputs first.
struct PassRules {
    List<AxisRule> axes;
    List<TensorRule> tensors;
    Set params; // those that it uses
};

struct OpRules {
    List<const char*> slots;
    List<ParamRule> params;
    List<PassRules> passes; // for each variant, its forward and then its backward
    const PassPlan& (*plan)(int variant, Pass pass);
};

} // namespace opsmith
