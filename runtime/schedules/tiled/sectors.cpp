// Keeps a tiled kernel from storing parts of sectors, where its results' runs are not aligned to those.
#include <algorithm>
#include <cstdlib>

#include "tiling.h"

namespace opsmith {
namespace {

// Whether operand i's runs along the first dimension start at different places in their sectors.
bool has_skewed_runs(const Layout& layout, int i, Index sector) {
    return std::any_of(layout.dims + 1, layout.dims + layout.rank,
                       [&](const Layout::Dim& dim) { return dim.strides[i] % sector != 0; });
}

} // namespace

int Tiling::skewed_result() const {
    const int sector = kSectorBytes / element_bytes(job.dtype);
    if (!is_staged || step != 0 || mapping.reads_chunks || mapping.stepping_threads % sector) return -1;
    for (int i = facts.results; i < facts.side_results; ++i) {
        if (!(mapping.in_place >> i & 1) && layout.dims[0].strides[i] == 1 &&
            has_skewed_runs(layout, i, sector))
            return i;
    }
    return -1;
}

// The rows by which tiles side by side must overlap to store whole sectors, or 0 if they need not or cannot.
Index Tiling::overlap_for_sectors() const {
    const Index sector = kSectorBytes / element_bytes(job.dtype);
    if (!is_staged || !layout.dims[0].kept || facts.side_results == facts.results ||
        facts.row_results > facts.side_results)
        return 0;
    bool is_skewed = false, has_chunks = true;
    for (int i = facts.results; i < facts.sums; ++i) {
        const Array& result = layout.arrays[i];
        // A tile would read what its neighbour has written.
        const auto is_overwritten = [&](const Array& input) { return input.data == result.data; };
        if (result.data && std::any_of(layout.arrays, layout.arrays + facts.results, is_overwritten))
            return 0;
        if (!facts.is_full(i)) continue;
        if (layout.dims[0].strides[i] != 1) return 0;
        has_chunks &= layout.lies_alike(i, -1, 1, sector / 2);
        is_skewed |= has_skewed_runs(layout, i, sector);
    }
    return !has_chunks ? sector : is_skewed ? sector / 2 : 0;
}

Index Tiling::run_bytes() const {
    Index run = 1;
    for (int dim = 0; dim < layout.rank && std::llabs(layout.dims[dim].strides[layout.lead]) == run; ++dim) {
        run *= extents[dim];
        if (extents[dim] < layout.dims[dim].size) break;
    }
    return (run - mapping.overlap) * element_bytes(job.dtype);
}

bool Tiling::splits_sectors() const {
    const Index size = element_bytes(job.dtype), run = run_bytes();
    const auto is_skewed = [&](const Layout::Dim& dim) {
        const Index stride = std::llabs(dim.strides[layout.lead]) * size;
        return stride > run && stride % kSectorBytes != 0;
    };
    return facts.side_results > facts.results &&
           (run % kSectorBytes != 0 || std::any_of(layout.dims, layout.dims + layout.rank, is_skewed));
}

} // namespace opsmith
