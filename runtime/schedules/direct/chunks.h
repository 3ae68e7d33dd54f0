// Finds the operands and tables whose batches lie in aligned chunks (batches.h).
#pragma once

#include "host/launch/schedule.h"
#include "mapping.h"

namespace opsmith {

// So many neighbours along one dimension.
struct Batch {
    const Job& job;
    const Layout::Dim& along;
    Index length;

    // Whether operand i can be moved in pieces of so many elements. `offsets` has the bits of the pieces'.
    bool is_aligned(int i, Index offsets, Index elements) const;

    // Also tells the tables among a launch's scalars how they are read.
    BatchMapping mapping(Scalar* scalars) const;
    bool reads_all_tables_in_chunks() const;

  private:
    Index other_strides(int i) const;
    bool lies_in_runs(int i, Index step, Index elements) const;
    bool leads_pair(int i) const;
    bool follows(int loop) const;
    int index_in_chunks(int first) const;
};

} // namespace opsmith
