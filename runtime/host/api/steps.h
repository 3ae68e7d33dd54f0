// What the statements of a spec's `with` are translated to.
#pragma once

#include <type_traits>

#include "entry.h"
#include "type_info.h"

namespace opsmith {

int64_t length(const GivenTensor& tensor, int64_t dim);
bool is_contiguous(const GivenTensor& tensor);
bool same_lengths(const GivenTensor& a, const GivenTensor& b);

// The number of a type that a host pointer leads to.
double value(const void* pointer, int dtype, const char* name);

int64_t multiply(int64_t a, int64_t b);
int64_t floor_divide(int64_t a, int64_t b);
inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
inline int64_t size_of(int dtype) { return element_bytes(static_cast<DType>(dtype)); }

template <class T> T* not_null(T* pointer, const char* name) {
    if (!pointer) refuse("%s is null", name);
    return pointer;
}

// An element of a caller's array, or of an array whose length is known.
template <class T> T& item(T* array, int64_t index, const char* name, int64_t length = INT64_MAX) {
    if (index < 0 || index >= length) refuse("%s has no element %lld", name, static_cast<long long>(index));
    return (&deref(array, name))[index];
}

// Writes to an output or to a descriptor's field.
template <class Place, class Value> void store(Place& place, Value value, const char* name) {
    if constexpr (std::is_enum_v<Place>) {
        const int number = value;
        memcpy(&place, &number, sizeof place);
    } else if constexpr (std::is_pointer_v<Place>) {
        place = const_cast<void*>(static_cast<const void*>(value));
    } else {
        if constexpr (std::is_integral_v<Place> && !std::is_same_v<Place, bool> && sizeof(Place) < 8)
            if (static_cast<int64_t>(static_cast<Place>(value)) != static_cast<int64_t>(value))
                refuse("%s cannot hold %lld", name, static_cast<long long>(value));
        place = static_cast<Place>(value);
    }
}

void store(miopenTensorDescriptor_t descriptor, const GivenTensor& tensor, const char* name);

// One subscript of a tensor: an index, or with no index the whole dimension.
struct Subscript {
    bool all = true;
    int64_t index = 0;
};

inline Subscript index(int64_t position) { return {false, position}; }

// Makes tensors from others. They live as long as it does.
class Views {
  public:
    // Without the dimensions that have an index.
    GivenTensor select(const GivenTensor& tensor, std::initializer_list<Subscript> subscripts);

    // Without the dimensions of length 1.
    GivenTensor squeeze(const GivenTensor& tensor);

    // With length 1 in all dimensions but [start, stop).
    GivenTensor keep(const GivenTensor& tensor, int64_t start, int64_t stop);

    // With those dimensions last in which `result` has length 1.
    GivenTensor reduced_last(const GivenTensor& tensor, const GivenTensor& result);

    // With this dimension last.
    GivenTensor dim_last(const GivenTensor& tensor, int64_t dim);

    // As start:stop:step does in Python, for a step above 0.
    GivenTensor slice(const GivenTensor& tensor, int64_t dim, int64_t start, int64_t stop, int64_t step);

    // Bare memory, with the lengths of another tensor and no gaps: row-major, or in that one's order.
    GivenTensor packed(const GivenTensor& like, const void* data, int dtype, const char* name);
    GivenTensor packed_like(const GivenTensor& like, const void* data, int dtype, const char* name);

  private:
    static constexpr int kDims = 256;

    GivenTensor without_dimensions(const GivenTensor& tensor);
    void append(GivenTensor& view, int64_t length, int64_t stride);

    int used_ = 0;
    int64_t dims_[kDims], strides_[kDims];
};

} // namespace opsmith
