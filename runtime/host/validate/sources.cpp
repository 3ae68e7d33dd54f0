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
        if (axis.size || !shapes_.try_emplace(axis.tensor).second) continue;
        const Set alike = request.described(axis.tensor) ? set_of({axis.tensor}) : axis.same_shape;
        auto found = std::find_if(rules.begin(), rules.end(), [&](const TensorRule& rule) {
            return contains(alike, rule.slot) && request.described(rule.slot);
        });
        if (found == rules.end())
            unknown.push_back(axis.tensor);
        else
            shapes_[axis.tensor] = own_dimensions(request, found->slot);
    }
    if (!unknown.empty()) find_unknown(unknown);
    compute_sizes();
}

void Sources::compute_sizes() {
    for (int position = 0; position < request_.rules().axes.count; ++position) {
        const AxisRule& axis = request_.rules().axes[position];
        if (!axis.size) continue;
        for (int earlier = 0; earlier < position; ++earlier) {
            if (!contains(axis.size->axes, earlier)) continue;
            Index length = 1;
            for (const Dimension& dim : run(earlier)) length = times(length, dim.length);
            lengths_[earlier] = length;
        }
        lengths_[position] = computed_size(request_, axis, lengths_);
    }
}

void Sources::find_unknown(const std::vector<int>& unknown) {
    std::vector<ShapeBySlot> readings;
    try_ranks(unknown, 0, readings);
    bool is_fixed = readings.size() == 1;
    std::string names;
    for (int slot : unknown) {
        names += std::string(names.empty() ? "`" : " and `") + request_.names[slot] + "`";
        if (is_fixed)
            for (const Dimension& dim : readings[0][slot]) is_fixed &= dim.slot != slot;
    }
    if (!is_fixed)
        refuse("the tensors given do not fix the shape of %s; pass it too (it is not read)", names.c_str());
    shapes_ = readings[0];
}

Dimensions Sources::run(int position) const {
    const AxisRule& axis = request_.rules().axes[position];
    if (axis.size) return {{lengths_[position], 0, 1, 1, position, kComputed, 0}};
    const Dimensions& source = shapes_.at(axis.tensor);
    const auto [start, stop] = run_of(request_, axis, axis.tensor, static_cast<int>(source.size()));
    Dimensions dims(source.begin() + start, source.begin() + stop);
    for (Dimension& dim : dims) dim.axis = position;
    return dims;
}

Dimensions Sources::dimensions(const TensorRule& rule) const {
    Dimensions dims;
    for (Piece piece : rule.shape) {
        const AxisRule& axis = request_.rules().axes[piece.axis];
        const Dimensions whole = run(piece.axis);
        const Part sized = axis.split.sized;
        const size_t divided = sized == Part::outer ? 0 : whole.size() - 1;
        const Index length = whole.empty() ? 1 : whole[divided].length;
        const Index size = sized == Part::whole ? 1 : part_size(request_, axis, length);
        if (piece.part != Part::whole && piece.part == sized) {
            dims.push_back(constant_dimension(size));
            continue;
        }
        for (size_t position = 0; position < whole.size(); ++position) {
            Dimension& dim = dims.emplace_back(whole[position]);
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
