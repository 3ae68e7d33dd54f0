// One kernel's operands over the dimensions of a call, in the order of memory.
#pragma once

#include "launch.h"
#include "plan.h"

namespace opsmith {

inline Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
inline int ceil_log2(Index n) { return n <= 1 ? 0 : 64 - __builtin_clzll(n - 1); }
inline Index ceil_power_of_two(Index n) { return Index(1) << ceil_log2(n); }
inline Extent extent_of(Index size) { return {size, size > 1 ? ~0ull / size + 1 : 0}; }
inline Divisor divisor_of(Index size) { return {int(size), unsigned(ceil_div(Index(1) << 31, size))}; }

inline DType arithmetic_of(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

// The number of elements that some loops span.
Index extent_along(const Problem& problem, Loops loops);

// A dense array over some loops: row-major, but with those of `innermost` last.
View dense_view(const Problem& problem, Loops loops, char* data, DType dtype, Loops innermost = 0);

// An index or an offset has no data and no type: its offsets are its values.
View view_of(const Problem& problem, const Source& source, const View* temporaries);

struct Array {
    char* data;
    DType dtype;
    double fill, alpha, beta;

    Index element_address() const { return reinterpret_cast<Index>(data) / element_bytes(dtype); }
    bool has_type_or_float32(DType call) const { return !data || dtype == call || dtype == DType::float32; }
    bool has_bytes() const { return data && element_bytes(dtype) == 1; }
#define OPSMITH_OR_IS(type, name, bytes, Format) || dtype == DType::type
    bool is_byte_float() const { return false OPSMITH_BYTE_FLOAT_TYPES(OPSMITH_OR_IS); }
#undef OPSMITH_OR_IS
    bool is_blended() const { return alpha != 1 || beta != 0; }
};

struct Layout {
    struct Dim {
        Index size;
        bool kept; // one of the rows', and not of the columns'
        Index strides[kMaxOperands];
        bool in_family = false;
    };

    int rank = 0, count = 0;
    Dim dims[kMaxProblemDims + 1];
    Array arrays[kMaxOperands];
    Index rows = 1, columns = 1;
    int lead = 0; // the operand whose order the dimensions have

    Layout() {}
    Layout(const Problem& problem, const KernelPlan& kernel, const View* temporaries);

    // Sorts the dimensions, the innermost first, and merges them wherever every operand allows. There is then
    // at least one, and none of the columns if those are empty.
    void arrange();

    // An operand without its strides.
    Operand operand(int i, const Facts& facts) const;

    // Whether operand i lies as `other` does modulo `elements`, in its address and in its strides from
    // `first_dim` on. An `other` of -1 stands for an aligned array.
    bool lies_alike(int i, int other, int first_dim, int elements) const;
};

} // namespace opsmith
