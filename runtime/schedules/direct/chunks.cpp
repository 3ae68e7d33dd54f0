#include "chunks.h"

#include <algorithm>

namespace opsmith {
namespace {

constexpr Index kShortestChunkedBatch = 4;
constexpr int kNoIndex = -1;

} // namespace

bool Batch::may_move_whole(int i) const {
    const Array& array = job.layout.arrays[i];
    const bool is_input = i < job.kernel.facts.results;
    return array.data && (is_input || (!array.is_blended() && element_bytes(array.dtype) <= 4));
}

bool Batch::is_aligned(int i, Index offsets) const {
    const Array& array = job.layout.arrays[i];
    return (offsets | array.element_address()) %
               std::min<Index>(length, kChunkBytes / element_bytes(array.dtype)) ==
           0;
}

Index Batch::other_strides(int i) const {
    Index bits = 0;
    for (const Layout::Dim* dim = job.layout.dims; dim < job.layout.dims + job.layout.rank; ++dim)
        bits |= dim == &along ? 0 : dim->strides[i];
    return bits;
}

bool Batch::is_chunked(int i) const {
    return may_move_whole(i) && along.strides[i] == 1 && is_aligned(i, other_strides(i));
}

bool Batch::follows(int loop) const {
    for (int i = 0; i < job.layout.count; ++i) {
        const Source& source = job.kernel.operands[i];
        if (source.kind == Source::index && source.which == loop && along.strides[i] == 1) return true;
    }
    return false;
}

// Of the table at scalar `first`: the index along which a batch reads aligned pieces, as in TableAccess.
int Batch::index_in_chunks(int first) const {
    const List<ScalarSource>& sources = job.kernel.scalars;
    const ScalarSource& table = sources[first];
    const Scalar* const scalars = job.scalars.values;
    if (length < kShortestChunkedBatch || along.size % length || scalars[first].dtype == DType::none)
        return kNoIndex;
    const auto is_offset = [&](const Source& source) {
        return source.indexed == Loops(table.which) && source.kind == table.array.kind &&
               source.which == table.array.which && source.second_sides == table.array.second_sides;
    };
    const int i = int(std::find_if(job.kernel.operands.begin(), job.kernel.operands.end(), is_offset) -
                      job.kernel.operands.begin());
    const bool has_offset = i < job.layout.count;
    int found = has_offset && along.strides[i] == 1 ? 0 : kNoIndex;
    Index offsets = reinterpret_cast<Index>(scalars[first].data) % kChunkBytes != 0;
    if (has_offset) offsets |= other_strides(i) | (found == 0 ? 0 : along.strides[i]);
    for (int n = first + 1; n < sources.count && sources[n].kind == ScalarSource::stride; ++n) {
        const bool is_run = found == kNoIndex && scalars[n].integer == 1 && follows(sources[n].place);
        if (is_run) found = n - first;
        offsets |= scalars[n].next_level ? 1 : is_run ? job.scalars.sizes[n] : scalars[n].integer;
    }
    return offsets % length == 0 ? found : kNoIndex;
}

bool Batch::set_access(Scalar* scalars, bool& any_shifted) const {
    bool all = true;
    any_shifted = false;
    for (int n = 0; n < job.kernel.scalars.count; ++n) {
        if (job.kernel.scalars[n].kind != ScalarSource::table) continue;
        const int index = index_in_chunks(n);
        scalars[n].access.batch = index == kNoIndex ? 0 : length;
        scalars[n].access.along = std::max(index, 0), all &= index != kNoIndex, any_shifted |= index > 0;
    }
    return all;
}

} // namespace opsmith
