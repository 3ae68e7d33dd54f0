// Finds the operands and tables whose batches lie in aligned chunks (batches.h).
#pragma once

#include "host/launch/schedule.h"

namespace opsmith {

// So many neighbours along one dimension, whose size they divide.
struct Batch {
    const Job& job;
    const Layout::Dim& along;
    Index length;

    // Whether a chunk of operand i could be moved as it lies, if it is aligned.
    bool may_move_whole(int i) const;
    // `offsets` has a bit for each that is set in the offset of some batch.
    bool is_aligned(int i, Index offsets) const;
    bool is_chunked(int i) const;

    // Tells the tables among a launch's scalars. Returns whether all are read in chunks.
    bool set_access(Scalar* scalars, bool& any_shifted) const;

  private:
    Index other_strides(int i) const;
    bool follows(int loop) const;
    int index_in_chunks(int first) const;
};

} // namespace opsmith
