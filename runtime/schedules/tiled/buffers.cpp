#include "buffers.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace opsmith {
namespace {

// A background copy is slower unless its destination lies in its cache line as its source does.
constexpr int kBufferAlignment = 128;

} // namespace

Buffers::Buffers(const Job& job, const Layout::Dim* const* dims, StagedMapping& mapping)
    : job(job), facts(job.kernel.facts), layout(job.layout), dims(dims), mapping(mapping),
      end(int(round_up(sizeof(TileTable), kBufferAlignment))) {
    mapping.copied = mapping.in_place = mapping.seconds = 0;
}

// Whether operand i and the next alternate in memory, with no gaps between their pairs.
bool Buffers::leads_pair(int i) const {
    const Array &first = layout.arrays[i], &second = layout.arrays[i + 1];
    const auto strides_alike = [&](const Layout::Dim& dim) {
        return dim.strides[i] == dim.strides[i + 1] && std::llabs(dim.strides[i]) != 1;
    };
    return facts.paired >> i & 1 && first.data && dims[0]->strides[i] == 2 &&
           second.data == first.data + element_bytes(first.dtype) &&
           std::all_of(layout.dims, layout.dims + layout.rank, strides_alike);
}

// Whether every run of every tile starts at a 16-byte boundary.
bool Buffers::is_aligned(int i, const Buffer& buffer) const {
    Index offsets = layout.arrays[i].element_address();
    for (int place = 0; place < mapping.rank; ++place) {
        const bool is_in_run =
            place < kTileDims && std::count(buffer.run_dims, buffer.run_dims + kTileDims, place);
        if (!is_in_run || mapping.tiles[place].size > 1)
            offsets |= dims[place]->strides[i] * (is_in_run ? mapping.pitch(place) : 1);
    }
    return offsets * buffer.element_bytes % kChunkBytes == 0;
}

void Buffers::lay_input(int i) {
    const Index size = element_bytes(layout.arrays[i].dtype), width = kChunkBytes / size,
                unit = 1 + leads_pair(i);
    const auto stride = [&](int place) { return dims[place]->strides[i]; };
    int places[kTileDims], count = 0;
    for (int place = 0; place < kTileDims; ++place) {
        if (mapping.extents[place] > 1 && stride(place)) places[count++] = place;
    }
    for (int k = 1; k < count; ++k) {
        for (int at = k; at > 0 && std::llabs(stride(places[at])) < std::llabs(stride(places[at - 1])); --at)
            std::swap(places[at], places[at - 1]);
    }

    Buffer& buffer = mapping.buffers[i];
    buffer.element_bytes = size, buffer.unit_bytes = size * unit;
    // One pair alone is a run too.
    const bool starts_dense = count > 0 && stride(places[0]) == unit;
    buffer.has_gaps = count > 0 && !starts_dense && unit == 1;
    Index reach = unit;
    int joined = 0;
    for (; joined < count; ++joined) {
        const int place = places[joined];
        const bool adjoins = joined == 0 ? starts_dense || buffer.has_gaps
                                         : !buffer.has_gaps && stride(place) == reach &&
                                               mapping.tiles[places[joined - 1]].size == 1;
        if (!adjoins) break;
        buffer.run_dims[joined] = place, buffer.strides[place] = int(reach * size);
        reach *= mapping.extents[place];
    }
    // No two runs may share a chunk.
    const Index slack = is_aligned(i, buffer) ? 0 : width - 1;
    for (int k = joined; k < count; ++k) {
        const int place = places[k];
        const Index pitch = reach + slack + ((stride(place) - reach - slack) & (width - 1));
        buffer.strides[place] = int(pitch * size);
        reach += (mapping.extents[place] - 1) * pitch;
        buffer.plane_dim = place;
        if (k == joined || mapping.extents[place] > mapping.extents[buffer.copy_dim])
            std::swap(buffer.plane_dim, buffer.copy_dim);
    }
    buffer.start = end, buffer.step_stride = buffer.strides[mapping.step_dim];
    end += int(round_up((reach + slack) * size, kBufferAlignment));
    mapping.copied |= 1u << i;
}

bool Buffers::lies_as(int i, int input) const {
    const Buffer& home = mapping.buffers[input];
    for (int place = 0; place < kTileDims; ++place) {
        const bool is_in_run = std::count(home.run_dims, home.run_dims + kTileDims, place);
        if (mapping.extents[place] > 1 &&
            (!home.strides[place] || (is_in_run && dims[place]->strides[i] != dims[place]->strides[input])))
            return false;
    }
    return !home.has_gaps && leads_pair(i) == leads_pair(input) &&
           layout.lies_alike(i, input, 0, kChunkBytes / home.element_bytes);
}

// A result that is not written in chunks takes the place of an input that lies as it does, if there is one.
void Buffers::place_result(int i, unsigned& free_inputs) {
    if (mapping.reads_chunks || layout.arrays[i].is_blended()) return;
    for (int input = 0; input < facts.full_count(); ++input) {
        if (!(free_inputs >> input & 1) || !lies_as(i, input)) continue;
        mapping.buffers[i] = mapping.buffers[input];
        mapping.in_place |= (leads_pair(i) ? 3u : 1u) << i, free_inputs ^= 1u << input;
        return;
    }
}

void Buffers::follow_pair(int i) {
    mapping.buffers[i] = mapping.buffers[i - 1];
    mapping.buffers[i].lead = mapping.buffers[i].element_bytes;
    mapping.seconds |= 1u << i;
}

void Buffers::lay_out(unsigned operands) {
    unsigned free_inputs = 0;
    for (int i = 0; i < facts.end; ++i) {
        Buffer& buffer = mapping.buffers[i] = {};
        std::fill_n(buffer.run_dims, kTileDims, buffer.copy_dim = buffer.plane_dim = kTileDims);
        if (!(operands >> i & 1) || !layout.arrays[i].data || i >= facts.side_results) continue;
        if (i == facts.results) free_inputs = mapping.copied;
        if (i > 0 && leads_pair(i - 1))
            follow_pair(i);
        else if (i < facts.results)
            lay_input(i);
        else
            place_result(i, free_inputs);
    }
}

int Buffers::share_copies(int threads) {
    for (unsigned left = (mapping.copied | mapping.in_place) & ~mapping.seconds; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        Buffer& buffer = mapping.buffers[i];
        const auto extent = [&](int place) { return place < kTileDims ? mapping.extents[place] : 1; };
        Index bytes = buffer.unit_bytes;
        for (const int place : buffer.run_dims) bytes *= extent(place);
        const Index moves =
            buffer.has_gaps ? bytes / buffer.element_bytes
                            : ceil_div(bytes + (is_aligned(i, buffer) ? 0 : kChunkBytes - 1), kChunkBytes);
        const Index runs = extent(buffer.copy_dim),
                    stride = buffer.copy_dim < kTileDims ? dims[buffer.copy_dim]->strides[i] : 0;
        const Index cut_bytes = mapping.overlap && i >= facts.results ? kSectorBytes : kChunkBytes;
        const Index period = cut_bytes / std::gcd(cut_bytes, stride * buffer.element_bytes);
        buffer.has_edges = !is_aligned(i, buffer) || bytes % kChunkBytes != 0;
        for (const int place : buffer.run_dims)
            buffer.has_edges |= place < kTileDims &&
                                mapping.last_extents[place] * buffer.strides[place] % kChunkBytes != 0 &&
                                mapping.tiles[place].size > 1;

        // A thread should make many moves for each range that it works out, with its neighbours on whole
        // lines.
        const Index fewest = std::min<Index>(moves, 16);
        const Index across = std::min(round_up(std::max<Index>(threads / moves, 1), period),
                                      threads / std::min<Index>(moves, 8) / period * period);
        buffer.goes_across = across > 0 && runs / across > ceil_div(moves, std::max(threads / runs, fewest));
        const Index lanes = buffer.goes_across ? threads / across : std::max(threads / runs, fewest);
        buffer.lanes = divisor_of(std::min({lanes, moves, Index(threads)}));
        buffer.groups =
            short(buffer.goes_across ? across : std::min<Index>(threads / buffer.lanes.size, runs));
        buffer.is_one_pass = buffer.lanes.size >= moves;
        buffer.turns =
            short(buffer.goes_across ? ceil_div(runs, buffer.groups) : ceil_div(moves, buffer.lanes.size));
        buffer.gap = mapping.gap * buffer.step_stride;
        if (mapping.seconds >> i & 2) mapping.buffers[i + 1].gap = buffer.gap;
    }
    return end;
}

} // namespace opsmith
