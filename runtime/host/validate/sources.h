// The shapes of the inputs that define an op's axes, and the dimensions that they give its other tensors.
#pragma once

#include <map>
#include <vector>

#include "host/api/request.h"

namespace opsmith {

using Dimensions = std::vector<Dimension>;

constexpr Dimension constant_dimension(int64_t length) { return {length, 0, length, 1, -1, -1, 0}; }

// Those of a described tensor, each as its own origin.
Dimensions own_dimensions(const Request& request, int slot);

class Sources {
  public:
    // Where a backward is not given a defining input, finds its shape from the tensors that it is given.
    Sources(const Request& request, const std::vector<TensorRule>& rules);

    Dimensions dimensions(const TensorRule& rule) const;

    // Those of a whole axis, by its position.
    Dimensions run(int axis) const;

  private:
    using ShapeBySlot = std::map<int, Dimensions>;

    void find_unknown(const std::vector<int>& unknown);
    void compute_sizes();
    void try_ranks(const std::vector<int>& unknown, size_t next, std::vector<ShapeBySlot>& readings);
    bool read(ShapeBySlot& reading) const;

    const Request& request_;
    const std::vector<TensorRule>& rules_;
    ShapeBySlot shapes_;
    Index lengths_[kMaxLoops] = {}; // of the computed axes, and of those that they depend on
};

} // namespace opsmith
