#include "steps.h"

#include <math.h>

#include "descriptors.h"
#include "host/launch/problem.h"

namespace opsmith {
namespace {

template <class T> T read_host(const void* pointer) {
    T number;
    memcpy(&number, pointer, sizeof number);
    return number;
}

// The value of a 16-bit float with so many bits of fraction.
double from_bits(uint16_t bits, int fraction_bits) {
    const int top_exponent = 0x7fff >> fraction_bits, unit = 1 << fraction_bits;
    const int exponent = bits >> fraction_bits & top_exponent, fraction = bits & (unit - 1);
    const int scale = (exponent ? exponent : 1) - top_exponent / 2 - fraction_bits;
    const double magnitude = exponent < top_exponent ? ldexp(fraction + (exponent ? unit : 0), scale)
                             : fraction              ? NAN
                                                     : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

GivenTensor bare(const void* data, int dtype, const char* name) {
    return {{const_cast<void*>(data), static_cast<DType>(dtype), 0, nullptr, nullptr, 1, 0}, name, false};
}

int position_of(const GivenTensor& tensor, int64_t dim) {
    if (dim < -rank(tensor) || dim >= rank(tensor))
        refuse("%s has rank %d, and so no dimension %lld", tensor.name, tensor.argument.rank, Index(dim));
    return int(dim < 0 ? dim + rank(tensor) : dim);
}

} // namespace

int64_t length(const GivenTensor& tensor, int64_t dim) {
    return tensor.argument.dims[position_of(tensor, dim)];
}

bool is_contiguous(const GivenTensor& tensor) {
    int64_t stride = 1;
    for (int i = tensor.argument.rank - 1; i >= 0; --i) {
        if (tensor.argument.dims[i] != 1 && tensor.argument.strides[i] != stride) return false;
        stride = multiply(stride, tensor.argument.dims[i]);
    }
    return true;
}

bool same_lengths(const GivenTensor& a, const GivenTensor& b) {
    bool same = rank(a) == rank(b);
    for (int i = 0; same && i < rank(a); ++i) same = length(a, i) == length(b, i);
    return same;
}

double value(const void* pointer, int dtype, const char* name) {
    if (!pointer) refuse("%s is null", name);
    switch (dtype) {
    case miopenHalf: return from_bits(read_host<uint16_t>(pointer), 10);
    case miopenBFloat16: return from_bits(read_host<uint16_t>(pointer), 7);
    case miopenFloat: return read_host<float>(pointer);
    case miopenDouble: return read_host<double>(pointer);
    case miopenInt8: return read_host<int8_t>(pointer);
    case miopenInt32: return read_host<int32_t>(pointer);
    case int(DType::none): refuse("%s has the type of a tensor whose descriptor has not been set", name);
    }
    fail(miopenStatusNotImplemented, "%s cannot be %s", name, type_name(static_cast<DType>(dtype)));
}

int64_t multiply(int64_t a, int64_t b) {
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result))
        refuse("%lld times %lld does not fit 64 bits", Index(a), Index(b));
    return result;
}

int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0) refuse("%lld is divided by 0", Index(a));
    if (b == -1) return multiply(a, b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

void store(miopenTensorDescriptor_t descriptor, const GivenTensor& tensor, const char* name) {
    const TensorArgument& from = tensor.argument;
    deref(descriptor, name) = {
        dtype(tensor), 1, {from.dims, from.dims + from.rank}, {from.strides, from.strides + from.rank}};
}

GivenTensor Views::without_dimensions(const GivenTensor& tensor) {
    GivenTensor view = tensor;
    view.argument.rank = 0;
    view.argument.dims = dims_ + used_;
    view.argument.strides = strides_ + used_;
    return view;
}

void Views::append(GivenTensor& view, int64_t length, int64_t stride) {
    if (used_ == kDims)
        fail(miopenStatusNotImplemented, "the views of one call may have %d dimensions in all", kDims);
    dims_[used_] = length;
    strides_[used_++] = stride;
    ++view.argument.rank;
}

GivenTensor Views::select(const GivenTensor& tensor, std::initializer_list<Subscript> subscripts) {
    const TensorArgument& whole = tensor.argument;
    if (whole.rank != static_cast<int>(subscripts.size()))
        refuse("%s has rank %d, but must have rank %zu", tensor.name, whole.rank, subscripts.size());
    GivenTensor view = without_dimensions(tensor);
    int64_t offset = 0;
    for (int i = 0; i < whole.rank; ++i) {
        const Subscript subscript = subscripts.begin()[i];
        if (subscript.all) {
            append(view, whole.dims[i], whole.strides[i]);
            continue;
        }
        if (subscript.index < 0 || subscript.index >= whole.dims[i])
            refuse("index %lld lies outside dimension %d of %s, which has length %lld",
                   Index(subscript.index), i, tensor.name, Index(whole.dims[i]));
        offset += subscript.index * whole.strides[i];
    }
    if (whole.data) view.argument.data = static_cast<char*>(whole.data) + offset * element_bytes(whole.dtype);
    return view;
}

GivenTensor Views::squeeze(const GivenTensor& tensor) {
    GivenTensor view = without_dimensions(tensor);
    for (int i = 0; i < rank(tensor); ++i)
        if (length(tensor, i) != 1) append(view, length(tensor, i), tensor.argument.strides[i]);
    return view;
}

GivenTensor Views::keep(const GivenTensor& tensor, int64_t start, int64_t stop) {
    GivenTensor view = without_dimensions(tensor);
    for (int i = 0; i < rank(tensor); ++i)
        append(view, start <= i && i < stop ? length(tensor, i) : 1, tensor.argument.strides[i]);
    return view;
}

GivenTensor Views::reduced_last(const GivenTensor& tensor, const GivenTensor& result) {
    GivenTensor view = without_dimensions(tensor);
    for (bool reduced : {false, true})
        for (int i = 0; i < rank(tensor); ++i)
            if ((length(result, i) == 1) == reduced)
                append(view, length(tensor, i), tensor.argument.strides[i]);
    return view;
}

GivenTensor Views::dim_last(const GivenTensor& tensor, int64_t dim) {
    GivenTensor view = without_dimensions(tensor);
    const int last = position_of(tensor, dim);
    for (int i = 0; i < rank(tensor); ++i)
        if (i != last) append(view, length(tensor, i), tensor.argument.strides[i]);
    append(view, length(tensor, last), tensor.argument.strides[last]);
    return view;
}

GivenTensor Views::slice(const GivenTensor& tensor, int64_t dim, int64_t start, int64_t stop, int64_t step) {
    if (step < 1) refuse("a slice of %s has the step %lld, which must be positive", tensor.name, Index(step));
    const int cut = position_of(tensor, dim);
    const int64_t whole = length(tensor, cut), *strides = tensor.argument.strides;
    for (int64_t* bound : {&start, &stop}) *bound = max(0, min(*bound < 0 ? *bound + whole : *bound, whole));
    GivenTensor view = without_dimensions(tensor);
    for (int i = 0; i < rank(tensor); ++i) {
        if (i != cut)
            append(view, length(tensor, i), strides[i]);
        else
            append(view, stop > start ? (stop - start - 1) / step + 1 : 0, multiply(strides[i], step));
    }
    if (char* data = static_cast<char*>(view.argument.data); data && start < stop)
        view.argument.data = data + start * strides[cut] * size_of(dtype(tensor));
    return view;
}

GivenTensor Views::packed(const GivenTensor& like, const void* data, int dtype, const char* name) {
    GivenTensor view = without_dimensions(bare(data, dtype, name));
    int64_t stride = count(like);
    for (int i = 0; i < rank(like); ++i) append(view, length(like, i), stride /= length(like, i));
    return view;
}

GivenTensor Views::packed_like(const GivenTensor& like, const void* data, int dtype, const char* name) {
    GivenTensor view = without_dimensions(bare(data, dtype, name));
    const int64_t* order = like.argument.strides;
    for (int i = 0; i < rank(like); ++i) {
        int64_t stride = 1;
        for (int inner = 0; inner < rank(like); ++inner)
            if (order[inner] < order[i] || (order[inner] == order[i] && inner > i))
                stride = multiply(stride, length(like, inner));
        append(view, length(like, i), stride);
    }
    return view;
}

} // namespace opsmith
