#include "sources.h"

#include <algorithm>
#include <string>

#include "host/api/status.h"
#include "shapes.h"

namespace opsmith {

Dimensions own_dimensions(const Request& request, int slot) {
    const TensorArgument& tensor = request.tensor(slot);
    Dimensions dims;
    for (int i = 0; i < tensor.rank; ++i)
        dims.push_back({tensor.dims[i], tensor.strides[i], 1, 1, -1, slot, i});
    return dims;
}

Sources::Sources(const Request& request, const std::vector<TensorRule>& rules)
    : request_(request), rules_(rules) {
    std::vector<int> unknown;
    for (const AxisRule& axis : request.rules().axes) {
        if (!shapes_.try_emplace(axis.tensor).second) continue;
        const Set alike = request.described(axis.tensor) ? set_of({axis.tensor}) : axis.same_shape;
        auto found = std::find_if(rules.begin(), rules.end(), [&](const TensorRule& rule) {
            return contains(alike, rule.slot) && request.described(rule.slot);
        });
        if (found == rules.end())
            unknown.push_back(axis.tensor);
        else
            shapes_[axis.tensor] = own_dimensions(request, found->slot);
    }
    if (unknown.empty()) return;

    std::vector<ShapeBySlot> readings;
    try_ranks(unknown, 0, readings);
    bool is_fixed = readings.size() == 1;
    std::string names;
    for (int slot : unknown) {
        names += std::string(names.empty() ? "`" : " and `") + request.names[slot] + "`";
        if (is_fixed)
            for (const Dimension& dim : readings[0][slot]) is_fixed &= dim.slot != slot;
    }
    if (!is_fixed)
        refuse("the tensors given do not fix the shape of %s; pass it too (it is not read)", names.c_str());
    shapes_ = readings[0];
}

Dimensions Sources::dimensions(const TensorRule& rule) const {
    Dimensions dims;
    for (Piece piece : rule.shape) {
        const AxisRule& axis = request_.rules().axes[piece.axis];
        const Dimensions& source = shapes_.at(axis.tensor);
        const auto [start, stop] = run_of(request_, axis, axis.tensor, static_cast<int>(source.size()));
        const Part sized = axis.split.sized;
        const int divided = sized == Part::outer ? start : stop - 1;
        const Index length = start < stop ? source[divided].length : 1;
        const Index size = sized == Part::whole ? 1 : part_size(request_, axis, length);
        if (piece.part != Part::whole && piece.part == sized) {
            dims.push_back(constant_dimension(size));
            continue;
        }
        for (int position = start; position < stop; ++position) {
            Dimension& dim = dims.emplace_back(source[position]);
            dim.axis = piece.axis;
            if (piece.part != Part::whole && position == divided) dim.length /= dim.over = size;
        }
    }
    return dims;
}

// A length that is not known yet is 0, which any part divides, and has its own tensor as its origin.
void Sources::try_ranks(const std::vector<int>& unknown, size_t next, std::vector<ShapeBySlot>& readings) {
    if (next == unknown.size()) {
        if (ShapeBySlot reading = shapes_; read(reading)) readings.push_back(reading);
        return;
    }
    constexpr int kHiddenDims = 4; // ranks are tried up to this much above the largest given one
    int largest = 0;
    for (const TensorRule& rule : rules_)
        if (!rule.is(kBroadcast)) largest = std::max(largest, request_.tensor(rule.slot).rank);
    Dimensions& shape = shapes_[unknown[next]] = {};
    for (int rank = 0; rank <= largest + kHiddenDims; ++rank) {
        try_ranks(unknown, next + 1, readings);
        shape.push_back({0, 0, 1, 1, -1, unknown[next], rank});
    }
}

// Whether the tensors fit the ranks that are being tried. If so, `reading` gets the lengths that they show.
bool Sources::read(ShapeBySlot& reading) const try {
    for (const TensorRule& rule : rules_) {
        const Dimensions dims = dimensions(rule);
        if (!request_.described(rule.slot)) {
            if (shapes_.count(rule.slot) && shapes_.at(rule.slot).size() != dims.size()) return false;
            continue;
        }
        if (rule.is(kBroadcast) || rule.shape.count == 0) continue;
        Dimensions given = own_dimensions(request_, rule.slot);
        if (given.size() != dims.size()) return false;
        for (size_t i = 0; i < dims.size(); ++i) {
            if (dims[i].slot < 0 || request_.described(dims[i].slot)) continue;
            given[i].times = dims[i].over;
            if (__builtin_mul_overflow(given[i].length, given[i].times, &given[i].length)) return false;
            reading[dims[i].slot][dims[i].dim] = given[i];
        }
    }
    return true;
} catch (const Failure&) {
    return false;
}

} // namespace opsmith
