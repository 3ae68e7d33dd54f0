#include "shapes.h"

#include <algorithm>

#include "host/api/status.h"
#include "host/launch/plan.h"

namespace opsmith {
namespace {

// Wide enough that no sum of a param and an offset overflows.
using Wide = __int128;

struct Run {
    const int64_t* dims;
    int count;
};

Index clamped(Wide value, Index low, Index high) { return Index(std::clamp<Wide>(value, low, high)); }

Wide value_of(const Request& request, Bound bound) {
    return Wide{bound.offset} + (bound.param < 0 ? 0 : request.call.params[bound.param].integer);
}

int position_in(const Request& request, int slot, int rank, Bound bound) {
    if (bound.param < 0) return clamped(bound.offset < 0 ? bound.offset + rank : bound.offset, 0, rank);
    Index value = request.call.params[bound.param].integer;
    Wide position = Wide{value} + (value < 0 ? rank : 0) + bound.offset;
    if (value < -rank || value > rank || position < 0 || position > rank)
        refuse(request.wording("%s is %lld, which is out of range for %s, of rank %d",
                               "%s=%lld is out of range, as `%s` has rank %d"),
               request.op.params[bound.param].name, value, request.names[slot], rank);
    return static_cast<int>(position);
}

Run run_in(const Request& request, int slot, const AxisRule& rule) {
    const auto [start, stop] = run_of(request, rule, slot, request.tensor(slot).rank);
    return {request.tensor(slot).dims + start, stop - start};
}

// A tensor that the pass leaves out or does not use is asked last, since its descriptor may hold anything.
Run find_run(const Request& request, const AxisRule& rule, Set in_use) {
    for (Set usable : {in_use, ~in_use}) {
        auto tells = [&](int slot) { return contains(usable, slot) && request.described(slot); };
        if (tells(rule.tensor)) return run_in(request, rule.tensor, rule);
        for (int slot = 0; slot < request.op.slots.count; ++slot)
            if (contains(rule.same_shape, slot) && tells(slot)) return run_in(request, slot, rule);
        for (int slot = 0; slot < request.op.slots.count; ++slot)
            if (contains(rule.sole_axis, slot) && tells(slot))
                return {request.tensor(slot).dims, request.tensor(slot).rank};
    }
    refuse("the shape of %s is needed, for the size of the axis %s", request.names[rule.tensor], rule.name);
}

// The number of elements if they lie in row-major order without gaps, and otherwise -1.
Index contiguous_count(const TensorArgument& tensor) {
    Index count = 1;
    bool contiguous = true;
    for (int i = tensor.rank - 1; i >= 0; --i) {
        if (tensor.dims[i] == 0) return 0;
        contiguous &= tensor.dims[i] == 1 || tensor.strides[i] == count;
        contiguous &= !__builtin_mul_overflow(count, tensor.dims[i], &count);
    }
    return contiguous ? count : -1;
}

} // namespace

Index times(Index count, Index length) {
    if (__builtin_mul_overflow(count, length, &count))
        refuse("the axes have too many elements for 64-bit indices");
    return count;
}

Positions run_of(const Request& request, const AxisRule& rule, int slot, int rank) {
    int start = position_in(request, slot, rank, rule.start),
        stop = position_in(request, slot, rank, rule.stop);
    return {start, stop > start ? stop : start};
}

Index part_size(const Request& request, const AxisRule& rule, Index length) {
    Index size = clamped(value_of(request, rule.split.size), INT64_MIN, INT64_MAX);
    if (size > 0 && length % size == 0) return size;
    const std::string param = rule.split.size.param < 0 ? "" : request.op.params[rule.split.size.param].name;
    if (request.call.shape_query && rule.tensor >= 0)
        refuse("axis `%s` of `%s` has length %lld, which %lld%s does not divide", rule.name,
               request.names[rule.tensor], length, size, param.empty() ? "" : (" (" + param + ")").c_str());
    refuse("the axis %s has length %lld, which is not a multiple of %s%s%lld", rule.name, length,
           param.c_str(), param.empty() ? "" : ", ", size);
}

Index computed_size(const Request& request, const AxisRule& rule, const Index* lengths) {
    std::string fault, values;
    try {
        const Index size = rule.size->compute({request.call.params, lengths}).value;
        if (size >= 0 && size <= kLargestSize) return size;
        fault = "is " + std::to_string(size) + ", which is " +
                (size < 0 ? "negative" : "too large: the limit is 2^40");
    } catch (const SizeFault& thrown) {
        fault = thrown.cause;
    }
    auto add = [&](const char* name, const char* verb, Index value) {
        values += (values.empty() ? "; " : ", ") + (name + (verb + std::to_string(value)));
    };
    for (int axis = 0; axis < request.rules().axes.count; ++axis)
        if (contains(rule.size->axes, axis))
            add(request.rules().axes[axis].name, " has length ", lengths[axis]);
    for (int param = 0; param < request.op.params.count; ++param)
        if (contains(rule.size->params, param))
            add(request.op.params[param].name, " is ", request.call.params[param].integer);
    refuse(request.wording("the size of the axis %s, %.200s, %s%s", "the size of axis `%s`, `%.200s`, %s%s"),
           rule.name, rule.size->text, fault.c_str(), values.c_str());
}

Shapes::Shapes(const Request& request, Problem& problem) : request_(request), problem_(problem) {
    for (const TensorRule& rule : request.rules().tensors)
        in_use_ |= Set{request.present(rule.slot)} << rule.slot;
    problem.rank = 0;
    int loop = 0;
    for (int position = 0; position < request.rules().axes.count; ++position) add_axis(position, loop);
    if (!fits_indices(~0u)) check_counts();
}

bool Shapes::fits_indices(unsigned loops) const {
    Index count = 1;
    for (int i = 0; i < problem_.rank; ++i) {
        const auto [size, loop] = problem_.dims[i];
        if (size && contains(loops, loop) && __builtin_mul_overflow(count, size, &count)) return false;
    }
    return true;
}

// An op that reads by index has axes that never meet in one tensor or one kernel.
void Shapes::check_counts() const {
    const PassPlan& plan = request_.op.plan(request_.call.variant, request_.call.pass);
    bool fits = !plan.fused || fits_indices(plan.fused->row_loops | plan.fused->column_loops);
    for (const KernelPlan* kernel : plan.steps)
        fits &= fits_indices(kernel->row_loops | kernel->column_loops);
    for (const TensorRule& rule : request_.rules().tensors) fits &= fits_indices(loops_of(rule));
    if (!fits) refuse("the axes have too many elements for 64-bit indices");
}

void Shapes::add_axis(int position, int& loop) {
    const AxisRule& rule = request_.rules().axes[position];
    Axis& axis = axes_[position];
    const int64_t computed = rule.size ? computed_size(request_, rule, lengths_) : 0;
    Run run = rule.size ? Run{&computed, 1} : find_run(request_, rule, in_use_);
    lengths_[position] = 1;
    for (int i = 0; i < run.count; ++i) lengths_[position] = times(lengths_[position], run.dims[i]);
    axis.first = factor_count_;
    axis.loop = loop;
    if (rule.split.sized == Part::whole) {
        for (int i = 0; i < run.count; ++i) add_factor(run.dims[i], loop);
        axis.middle = axis.end = factor_count_;
        if (rule.clip) add_window(rule, axis);
        loop += 1;
        return;
    }

    static constexpr int64_t kOne = 1;
    if (run.count == 0) run = {&kOne, 1};
    int divided = rule.split.sized == Part::outer ? 0 : run.count - 1;
    Index length = run.dims[divided], size = part_size(request_, rule, length);
    bool sized_outer = rule.split.sized == Part::outer;
    if (sized_outer) add_factor(size, loop);
    for (int i = 0; i < run.count; ++i)
        add_factor(i == divided ? length / size : run.dims[i], loop + sized_outer);
    if (!sized_outer) add_factor(size, loop + 1);
    axis.end = factor_count_;
    axis.middle = sized_outer ? axis.first + 1 : axis.end - 1;
    loop += 2;
}

void Shapes::add_factor(Index size, int loop) {
    if (size < 0) refuse("a tensor has the length %lld", size);
    if (factor_count_ == kMaxFactors || (size != 1 && problem_.rank == kMaxProblemDims))
        fail(miopenStatusNotImplemented, "an op may have %d dimensions, of which %d are not of length 1",
             kMaxFactors, kMaxProblemDims);
    factors_[factor_count_++] = {size, size == 1 ? -1 : problem_.rank};
    if (size != 1) problem_.dims[problem_.rank++] = {size, loop};
}

void Shapes::add_window(const AxisRule& rule, const Axis& axis) {
    if (axis.end - axis.first > 1) refuse("the axis %s is clipped, so it must be one dimension", rule.name);
    Factor whole = axis.end > axis.first ? factors_[axis.first] : Factor{1, -1};
    Wide first = value_of(request_, rule.clip->start), length = value_of(request_, rule.clip->length);
    if (length < 0) refuse("the window on the axis %s has a negative length", rule.name);
    Index start = clamped(first, 0, whole.size), stop = clamped(first + length, 0, whole.size);
    if (stop - start < whole.size)
        windows[window_count++] = {whole.dim, axis.loop, stop > start ? start : 0, stop - start};
}

unsigned Shapes::loops_of(const TensorRule& rule) const {
    unsigned loops = 0;
    for (Piece piece : rule.shape) {
        bool split = request_.rules().axes[piece.axis].split.sized != Part::whole;
        if (piece.part != Part::inner) loops |= 1u << axes_[piece.axis].loop;
        if (piece.part != Part::outer && split) loops |= 2u << axes_[piece.axis].loop;
    }
    return loops;
}

inline void Shapes::shape_of(const TensorRule& rule, Shape& shape) const {
    for (Piece piece : rule.shape) {
        const Axis& axis = axes_[piece.axis];
        int end = piece.part == Part::outer ? axis.middle : axis.end;
        for (int at = piece.part == Part::inner ? axis.middle : axis.first; at < end;) {
            bool divided = at + 1 == axis.middle && axis.middle < end;
            Index size = factors_[at].size * (divided ? factors_[at + 1].size : 1);
            shape.extents[shape.rank++] = {size, at, 1 + divided};
            at += 1 + divided;
        }
    }
}

std::vector<int64_t> Shapes::lengths_of(const TensorRule& rule) const {
    Shape shape;
    shape_of(rule, shape);
    std::vector<int64_t> lengths;
    for (int i = 0; i < shape.rank; ++i) lengths.push_back(shape.extents[i].size);
    return lengths;
}

int Shapes::dimension_of(const TensorRule& rule, int axis) const {
    const auto [first, middle, end, loop] = axes_[axis];
    if (end - first != 1)
        refuse("%s joins the axis %s, which must then be one dimension", request_.names[rule.slot],
               request_.rules().axes[axis].name);
    Shape shape;
    shape_of(rule, shape);
    int dim = 0;
    while (shape.extents[dim].first != first) ++dim;
    return dim;
}

inline void Shapes::step(const Extent& extent, Index stride, View& view, Set& dims) const {
    for (int at = extent.first + extent.count - 1; at >= extent.first; --at) {
        const Factor& factor = factors_[at];
        if (factor.dim < 0) continue;
        view.strides[factor.dim] = stride;
        dims |= Set{1} << factor.dim;
        if (at > extent.first) stride *= factor.size;
    }
}

// The same lengths, once those of 1 are dropped from both sides.
inline bool Shapes::match_exactly(const Shape& shape, const TensorArgument& tensor, View& view,
                                  Set& dims) const {
    int given = 0;
    for (int i = 0; i < shape.rank; ++i) {
        if (shape.extents[i].size == 1) continue;
        while (given < tensor.rank && tensor.dims[given] == 1) ++given;
        if (given == tensor.rank || tensor.dims[given] != shape.extents[i].size) return false;
        step(shape.extents[i], tensor.strides[given++], view, dims);
    }
    while (given < tensor.rank && tensor.dims[given] == 1) ++given;
    return given == tensor.rank;
}

// NumPy's rule: the shapes line up from the right, and a length of 1 stretches.
bool Shapes::match_broadcast(const Shape& shape, const TensorArgument& tensor, View& view, Set& dims) const {
    for (int given = tensor.rank - 1, i = shape.rank - 1; given >= 0; --given, --i) {
        if (tensor.dims[given] == 1) continue;
        if (i < 0 || tensor.dims[given] != shape.extents[i].size) return false;
        step(shape.extents[i], tensor.strides[given], view, dims);
    }
    return true;
}

// A contiguous tensor of any shape, with as many elements as the last dimensions have, or as all have.
bool Shapes::match_flat(const Shape& shape, const TensorArgument& tensor, bool whole, View& view,
                        Set& dims) const {
    Index count = contiguous_count(tensor), covered = 1;
    for (int i = shape.rank - 1; i >= 0 && (whole || covered != count); --i) {
        step(shape.extents[i], covered, view, dims);
        covered *= shape.extents[i].size;
    }
    return covered == count;
}

Set Shapes::lay_out(const TensorRule& rule, View& view) const {
    const TensorArgument& tensor = request_.tensor(rule.slot);
    Shape shape;
    shape_of(rule, shape);
    Set dims;
    auto afresh = [&] {
        for (int i = 0; i < problem_.rank; ++i) view.strides[i] = 0;
        dims = 0;
        return true;
    };
    bool broadcast = rule.is(kBroadcast);
    bool may_be_flat = broadcast || rule.shape.count == 1;
    if ((broadcast && afresh() && match_broadcast(shape, tensor, view, dims)) ||
        (afresh() && match_exactly(shape, tensor, view, dims)) ||
        (may_be_flat && afresh() && match_flat(shape, tensor, !broadcast, view, dims)))
        return dims;
    refuse("%s has the shape %s, but must %s %s", request_.names[rule.slot],
           shape_text(request_, tensor.rank, [&](int i) { return tensor.dims[i]; }).c_str(),
           broadcast ? "broadcast to" : "have the shape",
           shape_text(request_, shape.rank, [&](int i) { return shape.extents[i].size; }).c_str());
}

} // namespace opsmith
