#include "layout.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace opsmith {
namespace {

bool merges(const Site& site, const KernelArguments& arguments, int place, int dim) {
    const Index inner_size = arguments.geometry.dims[place].size;
    for (int i = 0; i < site.count; ++i) {
        if (site.views[i].strides[dim] != arguments.operands[i].strides[place] * inner_size) return false;
    }
    return true;
}

// Fills places from `first` on, in steps of `outward`, and returns how many it took (over `room`: too many).
int place_dims(const Site& site, Site::Role role, const View& lead, int first, int outward, int room,
               KernelArguments& arguments, Index& extent) {
    // A dimension that the lead is constant along goes last, as nothing is gained by walking it first.
    const auto distance = [&](int dim) { return uint64_t(std::llabs(lead.strides[dim])) - 1; };
    int order[kMaxProblemDims], count = 0;
    for (int dim = site.rank - 1; dim >= 0; --dim) {
        if (site.dims[dim].role != role) continue;
        int position = count++;
        for (; position > 0 && distance(order[position - 1]) > distance(dim); --position)
            order[position] = order[position - 1];
        order[position] = dim;
    }

    Extent* const dims = arguments.geometry.dims;
    int taken = 0;
    extent = 1;
    for (int position = 0; position < count; ++position) {
        const int dim = order[position], place = first + outward * taken;
        const Index size = site.dims[dim].size;
        extent *= size;
        if (taken > 0 && merges(site, arguments, place - outward, dim)) {
            dims[place - outward].size *= size;
            continue;
        }
        if (++taken > room) return taken;
        dims[place].size = size;
        for (int i = 0; i < site.count; ++i)
            arguments.operands[i].strides[place] = site.views[i].strides[dim];
    }
    for (int inner = 0; inner < taken - 1; ++inner) {
        dims[first + outward * inner] = extent_of(dims[first + outward * inner].size);
    }
    return taken;
}

} // namespace

Index extent_along(const Problem& problem, Loops loops) {
    Index extent = 1;
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (loops >> problem.dims[dim].loop & 1) extent *= problem.dims[dim].size;
    }
    return extent;
}

View dense_view(const Problem& problem, Loops loops, char* data, DType dtype) {
    View view = {data, dtype, {}, 0, 1, 0};
    Index stride = 1;
    for (int dim = problem.rank - 1; dim >= 0; --dim) {
        if (!(loops >> problem.dims[dim].loop & 1)) continue;
        view.strides[dim] = stride;
        stride *= problem.dims[dim].size;
    }
    return view;
}

View half_of(const Problem& problem, View view, Loops second_sides) {
    if (!view.data) return {nullptr, DType::float32, {}, view.fill, 1, 0};
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (second_sides >> problem.dims[dim].loop & 1)
            view.data += view.strides[dim] * element_bytes(view.dtype);
    }
    return view;
}

Site::Site(const Problem& problem, Loops row_loops, Loops column_loops) : rank(problem.rank), count(0) {
    for (int dim = 0; dim < rank; ++dim) {
        const Loops loop = 1u << problem.dims[dim].loop;
        dims[dim] = {problem.dims[dim].size, loop & row_loops ? row : loop & column_loops ? column : absent};
    }
}

Site::Site(const Problem& problem, const KernelPlan& kernel, const View* temporaries)
    : Site(problem, kernel.row_loops, kernel.column_loops) {
    for (const Source& source : kernel.operands) {
        const View* const arrays = source.kind == Source::tensor ? problem.views : temporaries;
        add(source.kind == Source::index ? dense_view(problem, 1u << source.which, nullptr, DType::none)
                                         : half_of(problem, arrays[source.which], source.second_sides));
    }
}

void Site::add(const View& view) { views[count++] = view; }

int leading_operand(const Facts& facts) {
    return facts.sides == 0 && facts.row_results > facts.results ? facts.results : 0;
}

bool lay_out(const Site& site, const Facts& facts, KernelArguments& arguments) {
    Geometry& geometry = arguments.geometry;
    geometry = {};
    for (int i = 0; i < site.count; ++i) {
        const View& view = site.views[i];
        const bool is_input = i < facts.results;
        arguments.operands[i] = {
            view.data, view.dtype, float(view.fill), {}, is_input ? view.fill : view.alpha, view.beta};
    }
    // Each group keeps its innermost place even when it is empty, with strides of 0.
    const View& lead = site.views[leading_operand(facts)];
    geometry.column_dims =
        place_dims(site, Site::column, lead, kInnerColumn, 1, kMaxDims - 1, arguments, geometry.columns);
    const int room = kMaxDims - std::max(geometry.column_dims, 1);
    geometry.row_dims = place_dims(site, Site::row, lead, kInnerRow, -1, room, arguments, geometry.rows);
    return room > 0 && geometry.row_dims <= room;
}

void set_scalars(const Problem& problem, const KernelPlan& kernel, KernelArguments& arguments) {
    Scalar* scalar = arguments.scalars;
    for (const ScalarSource& source : kernel.scalars) {
        if (source.kind == ScalarSource::real_param) {
            scalar->real = problem.params[source.which].real;
            scalar->single = float(scalar->real);
        } else {
            const bool is_size = source.kind == ScalarSource::size;
            scalar->integer =
                is_size ? extent_along(problem, 1u << source.which) : problem.params[source.which].integer;
        }
        ++scalar;
    }
}

bool cut_alike(const Geometry& geometry, const Operand& a, const Operand& b) {
    uintptr_t differences = reinterpret_cast<uintptr_t>(a.data) - reinterpret_cast<uintptr_t>(b.data);
    for (int place = kMaxDims - geometry.row_dims; place < kMaxDims; ++place) {
        differences |= (a.strides[place] - b.strides[place]) * element_bytes(a.dtype);
    }
    return differences % kChunkBytes == 0;
}

} // namespace opsmith
