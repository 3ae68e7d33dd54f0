#include "scalars.h"

#include <cstdint>

#include "layout.h"

namespace opsmith {
namespace {

bool is_within_32_bits(const Problem& problem, const View& array) {
    Index last = 0;
    for (int dim = 0; dim < problem.rank; ++dim) {
        if (array.strides[dim] < 0) return false;
        last += (problem.dims[dim].size - 1) * array.strides[dim];
    }
    return last <= UINT32_MAX;
}

} // namespace

Scalars::Scalars(const Problem& problem, const KernelPlan& kernel, const View* temporaries)
    : count(kernel.scalars.count) {
    Scalar* scalar = values;
    for (const ScalarSource& source : kernel.scalars) {
        *scalar = {};
        switch (source.kind) {
        case ScalarSource::real_param:
            scalar->single = float(scalar->real = problem.params[source.which].real);
            break;
        case ScalarSource::fixed_param:
        case ScalarSource::integer_param: scalar->integer = problem.params[source.which].integer; break;
        case ScalarSource::size: scalar->integer = extent_along(problem, 1u << source.which); break;
        case ScalarSource::count:
            scalar->integer = extent_along(problem, source.which);
            if (scalar->integer > INT32_MAX && problem.dtype != DType::float64)
                throw Failure(Failure::not_implemented,
                              "an axis of 2^31 or more elements can be ranked or scattered only in float64");
            break;
        case ScalarSource::type: scalar->integer = Index(problem.views[source.which].dtype); break;
        case ScalarSource::table:
            // One that is empty along its indices has no element to read, and so counts as left out.
            if (const View array = view_of(problem, source.array, temporaries);
                array.data && extent_along(problem, source.which) > 0)
                scalar->data = array.data, scalar->dtype = array.dtype,
                scalar->access = {0, 0, is_within_32_bits(problem, array), false};
            else
                scalar->real = array.fill, scalar->dtype = DType::none;
            break;
        case ScalarSource::stride:
            sizes[scalar - values] = extent_along(problem, source.which);
            set_strides(scalar, problem, view_of(problem, source.array, temporaries), source.which);
            break;
        }
        ++scalar;
    }
}

// An index that counts along several dimensions needs a further level for each that does not merge.
void Scalars::set_strides(Scalar* level, const Problem& problem, const View& array, Loops loops) {
    Index span = 1;
    for (int dim = problem.rank - 1; dim >= 0; --dim) {
        if (!(loops >> problem.dims[dim].loop & 1)) continue;
        if (span > 1 && array.strides[dim] != span * level->integer) {
            if (count == kMaxScalars || span > INT32_MAX)
                throw Failure(Failure::not_implemented,
                              "a tensor that is read by index has too many or too long dimensions that its "
                              "strides do not let merge; make it contiguous");
            level->span = int(span), level->next_level = int(values + count - level);
            *(level = values + count++) = {}, span = 1;
        }
        if (span == 1) level->integer = array.strides[dim];
        span *= problem.dims[dim].size;
    }
}

} // namespace opsmith
