#include "chunks.h"

#include <algorithm>

namespace opsmith {
namespace {

constexpr int kNoIndex = -1;

} // namespace

bool Batch::is_aligned(int i, Index offsets, Index elements) const {
    const Array& array = job.layout.arrays[i];
    if (!array.data) return false;
    const Index size = element_bytes(array.dtype);
    if (i >= job.kernel.facts.results && (array.is_blended() || size > 4)) return false;
    return (offsets | array.element_address()) % std::min(elements, kChunkBytes / size) == 0;
}

Index Batch::other_strides(int i) const {
    Index bits = 0;
    for (const Layout::Dim* dim = job.layout.dims; dim < job.layout.dims + job.layout.rank; ++dim)
        bits |= dim == &along ? 0 : dim->strides[i];
    return bits;
}

// Whether so many neighbours, `step` apart, are always one aligned piece.
bool Batch::lies_in_runs(int i, Index step, Index elements) const {
    return along.strides[i] == step && along.size % elements == 0 &&
           is_aligned(i, other_strides(i), step * elements);
}

bool Batch::leads_pair(int i) const {
    const Layout& layout = job.layout;
    const Array &first = layout.arrays[i], &second = layout.arrays[i + 1];
    const auto is_alike = [&](const Layout::Dim& dim) { return dim.strides[i] == dim.strides[i + 1]; };
    return job.kernel.facts.paired >> i & 1 && lies_in_runs(i, 2, length) && !first.has_bytes() &&
           second.data == first.data + element_bytes(first.dtype) &&
           std::all_of(layout.dims, layout.dims + layout.rank, is_alike);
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

BatchMapping Batch::mapping(Scalar* scalars) const {
    const Facts& facts = job.kernel.facts;
    BatchMapping own = {int(length)};
    for (int i = 0; i < facts.sums; ++i) {
        const bool is_chunked = lies_in_runs(i, 1, length), is_real_input = i < facts.indices;
        own.chunked |= unsigned(is_chunked) << i;
        own.paired |= unsigned(is_real_input && leads_pair(i)) << i;
        own.twos |= unsigned(is_real_input && !is_chunked && lies_in_runs(i, 1, 2)) << i;
        own.indices |= unsigned(job.kernel.operands[i].kind == Source::index) << i;
    }
    for (int n = 0; n < job.kernel.scalars.count; ++n) {
        if (job.kernel.scalars[n].kind != ScalarSource::table) continue;
        const int index = index_in_chunks(n);
        scalars[n].access.batch = index == kNoIndex ? 0 : length;
        scalars[n].access.along = std::max(index, 0), own.shifted |= index > 0;
    }
    return own;
}

bool Batch::reads_all_tables_in_chunks() const {
    for (int n = 0; n < job.kernel.scalars.count; ++n) {
        if (job.kernel.scalars[n].kind == ScalarSource::table && index_in_chunks(n) == kNoIndex) return false;
    }
    return true;
}

} // namespace opsmith
