#include "layout.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace opsmith {
namespace {

// The part of an array that is at index 1 along `second_sides`, and at index 0 along its other pair loops.
View half_of(const Problem& problem, View view, Loops second_sides) {
    if (!view.data) return {nullptr, DType::float32, {}, view.fill, 1, 0};
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (second_sides >> problem.dims[dim].loop & 1)
            view.data += view.strides[dim] * element_bytes(view.dtype);
    }
    return view;
}

// The first of the arrays that vary along the most dimensions. Results go first, since scattered writes cost
// more than scattered reads.
int leading_operand(const Layout& layout, const Facts& facts) {
    int lead = 0, most = 0;
    const auto consider = [&](int i) {
        const auto varies = [&](const Layout::Dim& dim) { return dim.strides[i] != 0; };
        const int count = int(std::count_if(layout.dims, layout.dims + layout.rank, varies));
        if (layout.arrays[i].data && count > most) lead = i, most = count;
    };
    for (int i = facts.results; i < facts.side_results; ++i) consider(i);
    for (int i = 0; i < facts.sums; ++i) consider(i);
    return lead;
}

bool merges(const Layout::Dim& inner, const Layout::Dim& outer, int count) {
    return inner.kept == outer.kept && inner.in_family == outer.in_family &&
           std::equal(inner.strides, inner.strides + count, outer.strides,
                      [&](Index a, Index b) { return a * inner.size == b; });
}

} // namespace

Index extent_along(const Problem& problem, Loops loops) {
    Index extent = 1;
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (loops >> problem.dims[dim].loop & 1) extent *= problem.dims[dim].size;
    }
    return extent;
}

View dense_view(const Problem& problem, Loops loops, char* data, DType dtype, Loops innermost) {
    View view = {data, dtype, {}, 0, 1, 0};
    Index stride = 1;
    for (const Loops part : {loops & innermost, loops & ~innermost}) {
        for (int dim = problem.rank - 1; dim >= 0 && part; --dim) {
            if (!(part >> problem.dims[dim].loop & 1)) continue;
            view.strides[dim] = stride;
            stride *= problem.dims[dim].size;
        }
    }
    return view;
}

View view_of(const Problem& problem, const Source& source, const View* temporaries) {
    if (source.kind == Source::index) return dense_view(problem, 1u << source.which, nullptr, DType::none);
    if (source.kind == Source::flat_index) return dense_view(problem, source.which, nullptr, DType::none);
    const View* const views = source.kind == Source::tensor ? problem.views : temporaries;
    View view = half_of(problem, views[source.which], source.second_sides);
    if (!source.indexed) return view;
    view.data = nullptr, view.dtype = DType::none;
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (source.indexed >> problem.dims[dim].loop & 1) view.strides[dim] = 0;
    }
    return view;
}

Layout::Layout(const Problem& problem, const KernelPlan& kernel, const View* temporaries) {
    int sources[kMaxProblemDims];
    for (int dim = problem.rank - 1; dim >= 0; --dim) {
        const Loops loop = 1u << problem.dims[dim].loop;
        if (!(loop & (kernel.row_loops | kernel.column_loops))) continue;
        dims[rank].size = problem.dims[dim].size;
        dims[rank].kept = loop & kernel.row_loops, dims[rank].in_family = loop & kernel.family_loops;
        sources[rank++] = dim;
    }
    for (const Source& source : kernel.operands) {
        const View view = view_of(problem, source, temporaries);
        for (int dim = 0; dim < rank; ++dim) dims[dim].strides[count] = view.strides[sources[dim]];
        arrays[count++] = {view.data, view.dtype, view.fill, view.alpha, view.beta};
    }
    lead = leading_operand(*this, kernel.facts);
    arrange();
}

void Layout::arrange() {
    // A dimension that the lead is constant along goes last, as nothing is gained by walking it first.
    const auto distance = [&](const Dim& dim) { return uint64_t(std::llabs(dim.strides[lead])) - 1; };
    for (int dim = 0; dim < rank; ++dim) {
        (dims[dim].kept ? rows : columns) *= dims[dim].size;
        for (int at = dim; at > 0 && distance(dims[at - 1]) > distance(dims[at]); --at)
            std::swap(dims[at - 1], dims[at]);
    }
    int merged = 0;
    for (int dim = 0; dim < rank; ++dim) {
        if (dims[dim].size == 1 || (columns == 0 && !dims[dim].kept)) continue;
        if (merged > 0 && merges(dims[merged - 1], dims[dim], count))
            dims[merged - 1].size *= dims[dim].size;
        else
            dims[merged++] = dims[dim];
    }
    if (merged == 0) dims[merged++] = {1, true, {}};
    rank = merged;
    // A schedule may need a dimension of columns even where there is none.
    if (rank + (columns <= 1) > kMaxDims) {
        throw Failure(Failure::not_implemented, "the tensors' strides leave more than " +
                                                    std::to_string(kMaxDims) +
                                                    " dimensions that cannot be merged");
    }
}

Operand Layout::operand(int i, const Facts& facts) const {
    const Array& array = arrays[i];
    return {array.data, array.dtype, float(array.fill), {}, i < facts.results ? array.fill : array.alpha,
            array.beta};
}

bool Layout::lies_alike(int i, int other, int first_dim, int elements) const {
    Index differences = arrays[i].element_address() - (other < 0 ? 0 : arrays[other].element_address());
    for (int dim = first_dim; dim < rank; ++dim)
        differences |= dims[dim].strides[i] - (other < 0 ? 0 : dims[dim].strides[other]);
    return differences % elements == 0;
}

} // namespace opsmith
