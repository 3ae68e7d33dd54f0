// Reads the sizes of an op's axes off its arguments, and lays each tensor out along them.
#pragma once

#include <vector>

#include "host/api/request.h"
#include "host/launch/problem.h"

namespace opsmith {

// The part of a clipped axis that the op sees.
struct Window {
    int dim; // in Problem.dims; -1 where the whole axis has length 1
    int loop;
    Index start, length;
};

// A number of elements times a length, which must not overflow.
Index times(Index count, Index length);

// The positions [start, stop) of an axis's dimensions in a tensor of that rank.
struct Positions {
    int start, stop;
};
Positions run_of(const Request& request, const AxisRule& rule, int slot, int rank);

// The given size of a split axis's part, which must divide the length that is split.
Index part_size(const Request& request, const AxisRule& rule, Index length);

// The length of a computed axis. `lengths` has those of the earlier axes that it depends on.
Index computed_size(const Request& request, const AxisRule& rule, const Index* lengths);

// A shape as "(2, 3)", for a message. A very long one is cut short.
template <class Length> std::string shape_text(const Request& request, int rank, Length length) {
    std::string text = "(";
    for (int i = 0; i < rank; ++i) {
        if (text.size() > 220) return text + ", ...)";
        text += (i ? ", " : "") + std::to_string(length(i));
    }
    return text + (rank == 1 ? request.wording(")", ",)") : ")");
}

class Shapes {
  public:
    // Sets problem.rank and problem.dims, with clipped axes at their whole length.
    Shapes(const Request& request, Problem& problem);

    // Checks a tensor's shape and sets view.strides. Gives the set of dimensions that the tensor has.
    Set lay_out(const TensorRule& rule, View& view) const;

    // The shape that a tensor should have, and the position in it of an axis that must be one dimension.
    std::vector<int64_t> lengths_of(const TensorRule& rule) const;
    int dimension_of(const TensorRule& rule, int axis) const;

    // The set of a tensor's loops.
    unsigned loops_of(const TensorRule& rule) const;

    // The windows that are less than their whole axis, in the order of their loops.
    int window_count = 0;
    Window windows[kMaxLoops];

  private:
    static constexpr int kMaxFactors = 128;

    // A dimension of one loop. Unlike a Dim, it may have length 1, which broadcasting counts.
    struct Factor {
        Index size;
        int dim; // in Problem.dims, or -1
    };

    // An axis's factors are [first, end). Those of an inner part start at `middle`.
    struct Axis {
        int first, middle, end, loop;
    };

    // A dimension that a tensor should have: one factor, or the two into which a split divides it.
    struct Extent {
        Index size;
        int first, count;
    };

    struct Shape {
        int rank = 0;
        Extent extents[kMaxFactors];
    };

    void add_axis(int position, int& loop);
    bool fits_indices(unsigned loops) const;
    void check_counts() const;
    void add_factor(Index size, int loop);
    void add_window(const AxisRule& rule, const Axis& axis);
    void shape_of(const TensorRule& rule, Shape& shape) const;
    void step(const Extent& extent, Index stride, View& view, Set& dims) const;
    bool match_exactly(const Shape& shape, const TensorArgument& tensor, View& view, Set& dims) const;
    bool match_broadcast(const Shape& shape, const TensorArgument& tensor, View& view, Set& dims) const;
    bool match_flat(const Shape& shape, const TensorArgument& tensor, bool whole, View& view,
                    Set& dims) const;

    const Request& request_;
    Problem& problem_;
    Set in_use_ = 0;
    int factor_count_ = 0;
    Factor factors_[kMaxFactors];
    Axis axes_[kMaxLoops];
    Index lengths_[kMaxLoops]; // of the whole axes
};

} // namespace opsmith
