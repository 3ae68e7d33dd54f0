// What the launcher hands to a kernel. Every kernel sees its tensors as rows (the axes that it keeps)
// of columns (the axes that it reduces, or all of them if it reduces none).
#pragma once

#include "element_types.h"

namespace opsmith {

constexpr int kChunkBytes = 16;
constexpr int kStreamedThreads = 256;
constexpr int kFlatThreads = 128;
constexpr int kFlatDims = 4;
constexpr int kStripThreads = 128;
constexpr int kResidentThreads = 512;
constexpr int kBanks = 32;         // of shared memory, each four bytes wide
constexpr int kMailboxPlaces = 16; // the most waves in a block, and blocks in a cluster
constexpr int kThinElements = 8;
constexpr int kShortFoldRows = 8;
constexpr int kMaxPrefetchRows = 4;

// Kernel arguments may take 4 KB in all.
constexpr int kMaxDims = 10;
constexpr int kMaxOperands = 28;
constexpr int kMaxScalars = 32;

// Column dimensions fill an array from the front and row dimensions from the back, the innermost first.
constexpr int kInnerColumn = 0;
constexpr int kInnerRow = kMaxDims - 1;

struct Extent {
    Index size;
    unsigned long long reciprocal; // 2^64 / size, rounded up; 0 for the outermost dimension
};

struct Operand {
    char* data;
    DType dtype; // none for an index, whose value is its offset
    float fill;  // what a left-out input reads as, in a kernel that computes in float
    Index strides[kMaxDims];
    double alpha, beta; // of a result; for an input, alpha is `fill` in full precision
};

// A param or a size, in whichever type the maths wants it.
struct Scalar {
    union {
        double real;
        Index integer;
    };
    float single;
};

// Each of the first `blocks` blocks asks for the `share` of bytes that lies `distance` shares after its own.
struct ReadAhead {
    unsigned blocks;
    int distance, share;
};

struct Geometry {
    Index rows, columns;
    int row_dims, column_dims;
    Extent dims[kMaxDims];

    int lanes;         // the threads of one block that share a row
    int slots;         // the rows (or, across, chunks of rows) that a block has in hand at once
    int adjacent_bits; // log2 of `lanes` or of `slots`, whichever neighbouring threads run through

    // Streamed kernels: a job is one piece of the rows of one block.
    Extent row_blocks;
    Index piece_length, jobs;
    int partial_count; // the pieces that earlier phases left partial results for
    int phase;         // the one stage to sweep in this launch, or kAllPhases
    int lane_stride; // the distance between a row's threads: 1, or `slots` where rows lie closer than columns
    bool flat;       // a full tensor's offset in its row is its column

    // Rows in registers: `tiles` blocks share a row, and a resident grid has `groups` rows in hand at once.
    int tiles, groups;                 // the short fold takes `tiles` as its number of arrays
    int prefetch_rows, prefetch_start; // the queue's depth, and its first byte in shared memory
    int first_summing_block;           // of a thin grid; 0 if its column sums are left to a fold

    // Staged kernels write `runs` rows at once, and reduce rows together that lie `spacing` apart.
    int runs, spacing;
    unsigned long long reciprocal; // as in Extent: of `tiles`, or in a staged kernel of `columns`

    ReadAhead read_ahead;
    void* partials;
};

constexpr int kAllPhases = -1;

// The launcher fills the longest form, and a kernel takes the part that it needs.
template <int kOperands> struct Arguments {
    Geometry geometry;
    Scalar scalars[kMaxScalars];
    Operand operands[kOperands];
};

// Reductions along the row that wait for the same earlier ones, with a monoid (reduce.h) for each term.
template <int number, class... Monoid> struct Stage {
    static constexpr int kNumber = number, kTerms = sizeof...(Monoid);
};

template <class... Stage> struct Stages {
    static constexpr int kCount = sizeof...(Stage);
    static constexpr int kTerms = (0 + ... + Stage::kTerms);
};

// What a streamed sweep can sum on behalf of the next (summary.h), and the numbers in which it keeps that.
enum class Shortcut { none, squares, exponentials };
constexpr int kSummaryValues = 4;

// The base of every kernel's maths. It counts its operands by kind, and they are listed in this order.
struct Maths {
    static constexpr int kFull = 0;        // inputs of the call's type that have every axis
    static constexpr int kSides = 0;       // other floating-point inputs that vary along the row
    static constexpr int kIndices = 0;     // indices of column axes
    static constexpr int kIntegers = 0;    // integer and bool inputs that vary along the row
    static constexpr int kRowReals = 0;    // floating-point inputs with one value a row
    static constexpr int kRowIntegers = 0; // integer inputs and indices with one value a row
    static constexpr int kResults = 0;     // results of the call's type that have every axis
    static constexpr int kSideResults = 0; // results of other types that have every axis
    static constexpr int kRowResults = 0;  // results with one value a row
    static constexpr int kColumnSums = 0;  // sums over the rows, which streamed kernels do not take

    static constexpr unsigned kPaired = 0;       // bit i: operands i and i + 1 alternate in memory
    static constexpr bool kBlends = false;       // a result may be blended into what is there
    static constexpr bool kEarlyResults = false; // the last stage's sweep can write the results
    static constexpr bool kEarlySums = false;    // the column sums wait for no stage
    static constexpr Shortcut kShortcut = Shortcut::none;
    static constexpr int kShortcutStage = -2, kShortcutTerm = 0; // the values that it is taken of
    using Rounds = Stages<>;

    // Maths that hide this with a member know, after start(), whether all the first sweep's terms are 0.
    static constexpr bool needs_first_sweep = true;
};

// Where each kind starts among the operands.
template <class M> struct Order {
    static constexpr int kSides = M::kFull;
    static constexpr int kIndices = kSides + M::kSides;
    static constexpr int kIntegers = kIndices + M::kIndices;
    static constexpr int kRowReals = kIntegers + M::kIntegers;
    static constexpr int kRowIntegers = kRowReals + M::kRowReals;
    static constexpr int kResults = kRowIntegers + M::kRowIntegers;
    static constexpr int kSideResults = kResults + M::kResults;
    static constexpr int kRowResults = kSideResults + M::kSideResults;
    static constexpr int kColumnSums = kRowResults + M::kRowResults;
    static constexpr int kEnd = kColumnSums + M::kColumnSums;
};

template <class M> using ArgumentsOf = Arguments<Order<M>::kEnd>;

// C++ has no empty arrays.
template <int count> constexpr int kAtLeastOne = count > 0 ? count : 1;

// The steps of a streamed thread whose loads are in flight together.
template <class M> constexpr int kBatchOf = M::kFull + M::kSides <= 3 ? 4 : 2;

// The columns that a thread of a strip holds.
template <class M> constexpr int kStripColumnsOf = M::kFull + M::kSides <= 2 ? 8 : 4;

// The elements of a row that a resident thread holds: as many as leave it under 128 registers, since the
// cost of a reduction is spread over them. Weights and sums take a register for each.
template <class M, int kBytes, int kRowBytes = M::kFull * kBytes + 4 * (M::kSides + M::kColumnSums)>
constexpr int kResidentElementsOf = kRowBytes <= 10 && M::kFull * kBytes <= 4 ? 32
                                    : kRowBytes <= 22                         ? 16
                                                                              : 8;

// The same for a direct thread, whose weights stay packed: as many as fill 48 of its 64 registers.
template <class M, int kBytes, int kRowBytes = (M::kFull + M::kSides) * kBytes>
constexpr int kDirectElementsOf = kRowBytes <= 6    ? 32
                                  : kRowBytes <= 12 ? 16
                                                    : 8;

// The chunks of each input that a thread copies into a staged tile, which so takes about 32 KB.
template <class M> constexpr int kStagedChunksOf = kAtLeastOne<8 / kAtLeastOne<M::kFull>>;

// What a staged tile keeps of each row's maths.
template <class M> struct alignas(kChunkBytes) RowState {
    M maths;
};

} // namespace opsmith
