// What an op asks of its arguments, as constant tables. Each <op>_api.cpp fills them in from its spec.
#pragma once

#include <initializer_list>
#include <optional>

#include "host/api/call.h"
#include "host/launch/list.h"
#include "sizes.h"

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

// `size` is that of the `sized` part. Where that is the whole, the axis is not split.
struct Split {
    const char *outer_name, *inner_name;
    Part sized;
    Bound size;
};

struct Clip {
    Bound start, length;
};

// A length that is computed from these params and from the lengths of these earlier axes.
struct SizeRule {
    const char* text;
    Set params, axes;
    Checked (*compute)(SizeTerms of);
};

// An axis is the run `tensor.shape[start:stop]`, or else one dimension of a computed size.
struct AxisRule {
    const char* name;
    int tensor = -1;
    Bound start = {}, stop = {};
    Set same_shape = 0; // tensors that stand in where that one is not given
    Set sole_axis = 0;  // tensors with this axis alone, which stand in after those
    Split split = {};
    std::optional<Clip> clip = {};
    std::optional<SizeRule> size = {};

    constexpr const char* name_of(Part part) const {
        return part == Part::whole ? name : part == Part::outer ? split.outer_name : split.inner_name;
    }
};

// One entry of a tensor's list of axes: an axis, by its position, or a part of a split one.
struct Piece {
    int8_t axis;
    Part part;

    constexpr Piece(int axis = 0, Part part = Part::whole) : axis(static_cast<int8_t>(axis)), part(part) {}
};

constexpr Piece outer(int axis) { return {axis, Part::outer}; }
constexpr Piece inner(int axis) { return {axis, Part::inner}; }

struct Pieces {
    Piece items[kMaxLoops] = {};
    int count = 0;

    constexpr Pieces(std::initializer_list<Piece> pieces) {
        for (Piece piece : pieces) items[count++] = piece;
    }
    constexpr const Piece* begin() const { return items; }
    constexpr const Piece* end() const { return items + count; }
};

enum Trait : unsigned {
    kInput = 0,
    kResult = 1,
    kOptional = 2,  // an input that may be left out, and then reads as `fill`
    kOrFloat32 = 4, // it may be float32 in a call of any type
    kBroadcast = 8, // it may lack dimensions
    kBlended = 16,  // its alpha and beta count
    kSaved = 32,    // a result that is kept for the backward
};

struct TensorRule {
    int slot;
    Pieces shape;
    unsigned traits;
    DType dtype = DType::none; // none for the type of the call
    double fill = 0;
    int primal = -1;  // for a gradient, the slot of its tensor
    int updates = -1; // for a result, the slot of the input that it is written over
    int joins = -1;   // the axis along which the items of a call over lists lie end to end in it

    constexpr bool is(Trait trait) const { return traits & trait; }
};

enum class Assume { nothing, positive, nonnegative };

struct ParamRule {
    const char* name;
    DType type;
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
