#include <algorithm>

#include "row_call.h"

namespace opsmith {
namespace {

Refusal launch_shared_tile(const Job& job, KernelAddress address) {
    const Facts& facts = job.kernel.facts;
    const Index columns = job.layout.columns;
    // Up to here a held row's edges cost more than a tile does.
    if (columns > (facts.sum_count() ? 127 : facts.side_count() ? 255 : 176)) return "the rows are long";
    RowCall call(job);
    if (const Refusal refusal = call.open()) return refusal;
    if (columns >= kShortestHeldRow && !call.has_edges) return "the rows lie in whole chunks";
    if (!call.rows_adjoin() || !call.walks_alike) return "the rows have gaps, or weights of their own";
    const Index lanes = ceil_power_of_two(std::max<Index>(
        ceil_div(columns, tile_chunks(facts.full_count()) * call.width), call.choice.row_lanes));
    if (lanes * kLongestPeriod > kTileThreads) return "a tile has room for too few rows";

    RowMapping& mapping = call.mapping;
    mapping.lanes = int(lanes);
    mapping.slots = kTileThreads / mapping.lanes;
    mapping.adjacent_bits = ceil_log2(lanes);
    // The rows of one wave lie as far apart as puts each of them in banks of its own.
    mapping.spacing =
        int(std::clamp<Index>(4 * lanes / ((columns & -columns) * call.bytes), 1, kTileThreads / kBanks));
    mapping.runs = int(kTileThreads / columns);

    const Index row_bytes =
        facts.full_count() * columns * call.bytes + round_up(facts.state_bytes, kChunkBytes);
    const Index bytes = mapping.slots * row_bytes + facts.side_count() * columns * sizeof(float);
    Grid grid = {0, kTileThreads, unsigned(std::max<Index>(bytes, kTileThreads * sizeof(float))), 1};
    const Index wanted =
        call.grid_waves(facts.sum_count() ? 8 : 32) * resident_blocks(call.device, address, grid);
    grid.blocks = unsigned(std::min({ceil_div(mapping.rows, mapping.slots), wanted, call.most_groups}));
    if (!grid.blocks) return "a tile does not fit in shared memory";
    call.run(address, grid, grid.blocks);
    return nullptr;
}

} // namespace

namespace schedules {
extern const Schedule shared_tile = {"shared_tile", launch_shared_tile, row_scratch_bytes};
}

} // namespace opsmith
