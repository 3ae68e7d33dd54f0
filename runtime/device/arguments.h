// What the launcher hands to a kernel. A kernel sees its tensors as rows (the axes that it keeps) of
// columns (the axes that it reduces, or all of them if it reduces none).
#pragma once

#include "element_types.h"

// For a constant that both a kernel and its launcher work out.
#if defined(__CUDACC__)
#define OPSMITH_BOTH __host__ __device__
#else
#define OPSMITH_BOTH
#endif

namespace opsmith {

constexpr int kChunkBytes = 16;
constexpr int kCounterBytes = 8; // of a mailbox in a cluster (cluster.h)

// A specialised kernel's arguments are fixed word by word (specialised.h).
using Word = unsigned long long;

// Kernel arguments may take 4 KB in all.
constexpr int kMaxDims = 10;
constexpr int kMaxOperands = 28;
constexpr int kMaxScalars = 32;

// A number to divide by without a division instruction.
struct Extent {
    Index size;
    unsigned long long reciprocal; // 2^64 / size, rounded up; 0 makes every quotient 0
};

// The same for numbers whose product with it is below 2^31, such as places within a block.
struct Divisor {
    int size;
    unsigned reciprocal; // 2^31 / size, rounded up
};

struct Operand {
    char* data;
    DType dtype;             // none for an index, whose value is its offset
    float fill;              // what a left-out input reads as, in a kernel that computes in float
    Index strides[kMaxDims]; // in the order that the schedule's mapping gives the dimensions
    double alpha, beta;      // of a result; for an input, alpha is `fill` in full precision
};

// How a specialised kernel may read a table.
struct TableAccess {
    unsigned char batch; // so many of a thread's neighbouring reads lie in aligned pieces; or 0
    unsigned char along; // the index that those run along, counted from 1; 0 for the table's offset
    bool is_within_32_bits, padding;
};

// A param or a size, in whichever type the maths wants it; the array of a table; or one of its strides.
struct Scalar {
    union {
        double real;
        Index integer;
        char* data;
    };
    union {
        float single;
        DType dtype; // none for an array that is left out, and reads as `real`
        int span;    // the indices that a stride serves, before that of the next level takes over
    };
    union {
        int next_level;     // how many scalars further on that is; 0 if there is none
        TableAccess access; // of an array
    };
};

// A schedule's Mapping says which elements each thread takes. The launcher fills the longest form, and a
// kernel takes the operands that it has.
template <class Mapping, int kOperands = kMaxOperands> struct Arguments {
    Scalar scalars[kMaxScalars]; // first, where fixed() finds them
    Mapping mapping;
    Operand operands[kOperands];
};

template <class... Stage> struct StageList {
    static constexpr int kCount = sizeof...(Stage);
    static constexpr int kTerms = (0 + ... + Stage::kTerms);
};

// A stage that the one before it can stand in for. It sums (e - c)^2 and terms w (e - c), or else only terms
// w exp(e - c).
enum class Shortcut { none, squares, exponentials };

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
    static constexpr int kSums = 0;        // sums over other axes, which a fold completes

    static constexpr unsigned kPaired = 0;       // bit i: operands i and i + 1 alternate in memory
    static constexpr unsigned kResultsRead = 0;  // bit i: results() reads floating-point input i
    static constexpr bool kBlends = false;       // a result may be blended into what is there
    static constexpr bool kEarlyResults = false; // the last stage's sweep can write the results
    static constexpr bool kEarlySums = false;    // the sums wait for no stage
    static constexpr bool kRepeatsWork = false;  // later sweeps need costly functions' values again
    static constexpr Shortcut kShortcut = Shortcut::none;
    static constexpr int kShortcutStage = -2, kShortcutTerm = 0; // the values that it is taken of
    static constexpr int kSparedTerms = 0, kSquaredTerm = 0;
    using Stages = StageList<>;
    using ByteFloats = Formats<>; // the 8-bit floats among its tensors

    // Bit s: stage s takes one value from each row of a family. Bit k: row result k is the family's.
    static constexpr Word kAcrossRows = 0, kFamilyResults = 0;

    static constexpr int kScans = 0;
    static constexpr unsigned kCumSums = 0, kIntegerScans = 0; // bit j: scan j has no factor; is of integers
    static constexpr bool kBackwards = false;                  // the scans start at the last column

    static constexpr int kPlace = -1, kMostPlaces = 1; // the row integer that counts a team's places
    static constexpr int kSharedValues = 0;            // the slots through which those meet
    static constexpr bool kRanks = false;              // a term is Ranked

    // Such maths know after start(), in `needs_first_sweep`, whether any of the first stage's terms is not 0.
    static constexpr bool kMaySkipFirstSweep = false;
    static constexpr bool kHasTables = false; // such maths have enter(), as in device/table.h
};

// A summary for a shortcut (schedules/tiled/summary.h) has a count, a centre and so many sums.
template <class M> constexpr int kSummarySums = M::kSparedTerms * (M::kShortcut == Shortcut::squares ? 2 : 1);
template <class M> constexpr int kSummaryValues = M::kShortcut == Shortcut::none ? 0 : 2 + kSummarySums<M>;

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
    static constexpr int kSums = kRowResults + M::kRowResults;
    static constexpr int kEnd = kSums + M::kSums;
};

template <class M, class Mapping> using ArgumentsOf = Arguments<Mapping, Order<M>::kEnd>;

// In a table of kernels, it stands for one that exists only specialised.
struct NoGeneralKernel {
    const char* name;
};

// C++ has no empty arrays.
template <int count> constexpr int kAtLeastOne = count > 0 ? count : 1;

} // namespace opsmith
