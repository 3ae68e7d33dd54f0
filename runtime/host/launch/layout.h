// Turns a problem's dimensions into the rows and columns of one kernel.
#pragma once

#include "launch.h"
#include "plan.h"

namespace opsmith {

using KernelArguments = Arguments<kMaxOperands>;
static_assert(sizeof(KernelArguments) <= 4096);

constexpr size_t kWorkspaceAlignment = 256;

inline Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
inline int ceil_log2(Index n) { return n <= 1 ? 0 : 64 - __builtin_clzll(n - 1); }
inline Index ceil_power_of_two(Index n) { return Index(1) << ceil_log2(n); }
inline Extent extent_of(Index size) { return {size, size > 1 ? ~0ull / size + 1 : 0}; }

inline DType arithmetic_of(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

// The number of elements that some loops span.
Index extent_along(const Problem& problem, Loops loops);

// A dense, row-major array over some loops.
View dense_view(const Problem& problem, Loops loops, char* data, DType dtype);

// A kernel's operands over a list of dimensions, before these are sorted and merged.
struct Site {
    enum Role { absent, row, column };
    struct Entry {
        Index size;
        Role role;
    };

    int rank, count;
    Entry dims[kMaxProblemDims];
    View views[kMaxOperands];

    Site(const Problem& problem, Loops row_loops, Loops column_loops);

    // `temporaries` holds the pass's temporaries, and may be null for a kernel that has none.
    Site(const Problem& problem, const KernelPlan& kernel, const View* temporaries);

    void add(const View& view);
};

// The part of an array that is at index 1 along `second_sides`, and at index 0 along its other pair loops.
View half_of(const Problem& problem, View view, Loops second_sides);

// Sets the dimensions and the operands. Dimensions are ordered as the leading operand has them in memory,
// and merged wherever every operand allows. Returns false if more than kMaxDims are left.
bool lay_out(const Site& site, const Facts& facts, KernelArguments& arguments);

void set_scalars(const Problem& problem, const KernelPlan& kernel, KernelArguments& arguments);

// The operand whose layout a kernel follows.
int leading_operand(const Facts& facts);

inline bool is_full(const Facts& facts, int i) {
    return i < facts.sides || (i >= facts.results && i < facts.side_results);
}

// The columns, or rows, that one step of a sweep takes.
inline int chunk_width(const Facts& facts, DType dtype) {
    return kChunkBytes / element_bytes(dtype) / (facts.paired ? 2 : 1);
}

inline bool starts_on_a_chunk(const Operand& operand) {
    return reinterpret_cast<size_t>(operand.data) % kChunkBytes == 0;
}

inline bool has_type_or_float32(const Operand& operand, DType dtype) {
    return !operand.data || operand.dtype == dtype || operand.dtype == DType::float32;
}

// Whether two operands of one type stand alike towards the 16-byte boundaries, in every row.
bool cut_alike(const Geometry& geometry, const Operand& a, const Operand& b);

} // namespace opsmith
