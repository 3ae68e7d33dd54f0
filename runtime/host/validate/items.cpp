#include "items.h"

#include <algorithm>

#include "overlap.h"
#include "shapes.h"

namespace opsmith {

Items::Items(const Request& list)
    : list_(list), tensors_(list.tensors_of(0), list.tensors_of(list.call.list_length)) {
    std::vector<const TensorRule*> joined;
    for (const TensorRule& rule : list.rules().tensors) {
        if (rule.joins < 0) continue;
        if (tensors_.empty()) refuse("the lists are empty, so there is nothing to join");
        if (list.described(rule.slot) && !list.present(rule.slot)) continue;
        joined.push_back(&rule);
        // It must not tell an item the size of an axis.
        for (size_t item = 0; item < list.call.list_length; ++item)
            tensors_[item * list.op.slots.count + rule.slot].dtype = DType::none;
    }
    for (const TensorRule* rule : joined)
        if (list.described(rule->slot)) share_out(*rule);
}

void Items::share_out(const TensorRule& rule) {
    const TensorArgument& whole = list_.tensor(rule.slot);
    const char *name = list_.names[rule.slot], *axis = list_.rules().axes[rule.joins].name;
    if (whole.data) check_whole(whole, name, rule.is(kResult));
    Index start = 0, length = 0;
    for (size_t item = 0; item < list_.call.list_length; ++item) {
        visit(item, nullptr, [&](const Request& own) {
            Problem problem;
            const Shapes shapes(own, problem);
            const int dim = shapes.dimension_of(rule, rule.joins);
            const std::vector<int64_t>& dims = stretches_.emplace_back(shapes.lengths_of(rule));
            const int rank = static_cast<int>(dims.size());
            bool fits = whole.rank == rank && dims[dim] <= whole.dims[dim] - start;
            for (int i = 0; fits && i < rank; ++i) fits = i == dim || dims[i] == whole.dims[i];
            if (!fits)
                refuse("its part of %s, of shape %s, does not fit into %s from index %lld of the axis %s",
                       name, shape_text(own, rank, [&](int i) { return dims[i]; }).c_str(),
                       shape_text(own, whole.rank, [&](int i) { return whole.dims[i]; }).c_str(), start,
                       axis);

            TensorArgument& stretch = tensors_[item * list_.op.slots.count + rule.slot] = whole;
            stretch.dims = dims.data();
            if (whole.data && std::find(dims.begin(), dims.end(), 0) == dims.end())
                stretch.data =
                    static_cast<char*>(whole.data) + start * whole.strides[dim] * element_bytes(whole.dtype);
            start += dims[dim], length = whole.dims[dim];
        });
    }
    if (start != length)
        refuse("%s has length %lld along the axis %s, but the items have %lld in all", name, length, axis,
               start);
}

} // namespace opsmith
