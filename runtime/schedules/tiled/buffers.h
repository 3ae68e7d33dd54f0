// Lays a tile's operands out in shared memory, and shares their copies among a block's threads.
#pragma once

#include "host/launch/schedule.h"
#include "mapping.h"

namespace opsmith {

class Buffers {
    const Job& job;
    const Facts& facts;
    const Layout& layout;
    const Layout::Dim* const* const dims; // in the mapping's order
    StagedMapping& mapping;
    int end; // of what is laid out so far

    bool leads_pair(int i) const;
    bool is_aligned(int i, const Buffer& buffer) const;
    void lay_input(int i);
    bool lies_as(int i, int input) const;
    void place_result(int i, unsigned& free_inputs);
    void follow_pair(int i);

  public:
    Buffers(const Job& job, const Layout::Dim* const* dims, StagedMapping& mapping);

    // Bit i of `operands` says that operand i is used.
    void lay_out(unsigned operands);

    int bytes() const { return end; }

    // Returns where the last buffer ends.
    int share_copies(int threads);
};

} // namespace opsmith
