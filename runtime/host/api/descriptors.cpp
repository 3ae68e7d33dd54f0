#include "descriptors.h"

#include <limits.h>

#include <algorithm>

#include "host/launch/problem.h"
#include "status.h"

using namespace opsmith;

namespace {

struct MemoryOrder {
    int rank;
    int inside_out[5]; // positions in N, C, (D,) H, W order, the fastest first
    int vector_length;
};

// By miopenTensorLayout_t.
constexpr MemoryOrder kLayouts[] = {
    {4, {3, 2, 1, 0}, 1}, {4, {1, 3, 2, 0}, 1},    {4, {0, 3, 2, 1}, 1},
    {4, {3, 2, 1, 0}, 4}, {4, {3, 2, 1, 0}, 8},    {4, {0, 3, 2, 1}, 4},
    {4, {0, 3, 2, 1}, 8}, {5, {4, 3, 2, 1, 0}, 1}, {5, {1, 4, 3, 2, 0}, 1},
};

int known_type(const miopenDataType_t& type) {
    constexpr int kRetiredType = 4;
    int number = number_of(type);
    if (number < miopenHalf || number > miopenInt64 || number == kRetiredType)
        refuse("%d is not a miopenDataType_t", number);
    return number;
}

int64_t product(int64_t a, int64_t b) {
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result)) refuse("the tensor is too large for 64-bit offsets");
    return result;
}

int64_t span_bytes(const miopenTensorDescriptor& tensor) {
    int64_t span = tensor.vector_length;
    for (size_t i = 0; i < tensor.dims.size(); ++i)
        if (__builtin_add_overflow(span, product(tensor.dims[i] - 1, tensor.strides[i]), &span))
            span = INT64_MAX;
    return product(span, element_bytes(static_cast<DType>(tensor.dtype)));
}

template <class Int> std::vector<int64_t> positive(const Int* values, int count, const char* what) {
    if (!values || count <= 0) fail(miopenStatusInvalidValue, "a tensor needs at least one %s", what);
    std::vector<int64_t> checked(values, values + count);
    for (int i = 0; i < count; ++i)
        if (checked[i] <= 0) refuse("%s %d is %lld, and must be positive", what, i, Index(checked[i]));
    return checked;
}

// `inside_out` lists the dimensions, the fastest first; null means row-major.
void pack(miopenTensorDescriptor& tensor, const int* inside_out) {
    int rank = static_cast<int>(tensor.dims.size());
    tensor.strides.resize(rank);
    int64_t stride = tensor.vector_length;
    for (int i = 0; i < rank; ++i) {
        int dim = inside_out ? inside_out[i] : rank - 1 - i;
        tensor.strides[dim] = stride;
        stride = product(stride, tensor.dims[dim]);
    }
}

// A descriptor changes only once the whole of its new value has passed.
void store(miopenTensorDescriptor_t descriptor, miopenTensorDescriptor&& tensor) {
    span_bytes(tensor);
    deref(descriptor, "tensorDesc") = std::move(tensor);
}

template <class Int>
void describe(miopenTensorDescriptor_t descriptor, const miopenDataType_t& type, int rank, const Int* dims,
              const Int* strides) {
    miopenTensorDescriptor tensor;
    tensor.dims = positive(dims, rank, "length");
    tensor.dtype = known_type(type);
    if (strides)
        tensor.strides = positive(strides, rank, "stride");
    else
        pack(tensor, nullptr);
    store(descriptor, std::move(tensor));
}

void require_ints(const std::vector<int64_t>& values) {
    for (int64_t value : values)
        if (value > INT_MAX) refuse("the length or stride %lld does not fit an int", Index(value));
}

} // namespace

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t* tensorDesc) {
    return guarded(__func__, [&] { create(tensorDesc, "tensorDesc"); });
}

miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc) {
    delete tensorDesc;
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType,
                                         int nbDims, const int* dimsA, const int* stridesA) {
    return guarded(__func__, [&] { describe(tensorDesc, dataType, nbDims, dimsA, stridesA); });
}

miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType,
                                           int nbDims, const size_t* dimsA, const size_t* stridesA) {
    return guarded(__func__, [&] { describe(tensorDesc, dataType, nbDims, dimsA, stridesA); });
}

miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType,
                                           int n, int c, int h, int w) {
    const int dims[] = {n, c, h, w};
    return guarded(__func__, [&] { describe<int>(tensorDesc, dataType, 4, dims, nullptr); });
}

miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensorDesc, miopenDataType_t dataType,
                                             int n, int c, int h, int w, int nStride, int cStride,
                                             int hStride, int wStride) {
    const int dims[] = {n, c, h, w}, strides[] = {nStride, cStride, hStride, wStride};
    return guarded(__func__, [&] { describe(tensorDesc, dataType, 4, dims, strides); });
}

miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensorDesc,
                                                     miopenDataType_t dataType,
                                                     miopenTensorLayout_t tensorLayout, const int* lens,
                                                     int num_lens) {
    return guarded(__func__, [&] {
        int number = number_of(tensorLayout);
        if (number < miopenTensorNCHW || number > miopenTensorNDHWC)
            refuse("%d is not a miopenTensorLayout_t", number);
        const MemoryOrder& layout = kLayouts[number];
        if (num_lens != layout.rank) refuse("this layout has %d lengths, not %d", layout.rank, num_lens);
        miopenTensorDescriptor tensor;
        tensor.dims = positive(lens, num_lens, "length");
        tensor.dtype = known_type(dataType);
        tensor.vector_length = layout.vector_length;
        if (lens[1] % layout.vector_length)
            refuse("%d channels do not make vectors of %d", lens[1], layout.vector_length);
        tensor.dims[1] /= layout.vector_length;
        pack(tensor, layout.inside_out);
        store(tensorDesc, std::move(tensor));
    });
}

miopenStatus_t miopenSetTensorCastType(miopenTensorDescriptor_t tensorDesc, miopenDataType_t cast_type) {
    return guarded(__func__, [&] {
        deref(tensorDesc, "tensorDesc");
        known_type(cast_type);
    });
}

miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int* size) {
    return guarded(__func__, [&] {
        deref(size, "size") = static_cast<int>(deref(tensorDesc, "tensorDesc").dims.size());
    });
}

miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t* dataType,
                                         int* dimsA, int* stridesA) {
    return guarded(__func__, [&] {
        const miopenTensorDescriptor& tensor = deref(tensorDesc, "tensorDesc");
        if (dimsA) require_ints(tensor.dims);
        if (stridesA) require_ints(tensor.strides);
        if (dataType) *dataType = static_cast<miopenDataType_t>(tensor.dtype);
        if (dimsA) std::copy(tensor.dims.begin(), tensor.dims.end(), dimsA);
        if (stridesA) std::copy(tensor.strides.begin(), tensor.strides.end(), stridesA);
    });
}

miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc, miopenDataType_t* dataType,
                                           int* n, int* c, int* h, int* w, int* nStride, int* cStride,
                                           int* hStride, int* wStride) {
    return guarded(__func__, [&] {
        const miopenTensorDescriptor& tensor = deref(tensorDesc, "tensorDesc");
        int *dims[] = {n, c, h, w}, *strides[] = {nStride, cStride, hStride, wStride};
        if (tensor.dims.size() != 4) refuse("the tensor has rank %zu, not 4", tensor.dims.size());
        for (int i = 0; i < 4; ++i)
            if (!dims[i] || !strides[i]) refuse("an output for dimension %d is null", i);
        require_ints(tensor.dims);
        require_ints(tensor.strides);
        deref(dataType, "dataType") = static_cast<miopenDataType_t>(tensor.dtype);
        for (int i = 0; i < 4; ++i) {
            *dims[i] = static_cast<int>(tensor.dims[i]);
            *strides[i] = static_cast<int>(tensor.strides[i]);
        }
    });
}

miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t* numBytes) {
    return guarded(__func__,
                   [&] { deref(numBytes, "numBytes") = span_bytes(deref(tensorDesc, "tensorDesc")); });
}
