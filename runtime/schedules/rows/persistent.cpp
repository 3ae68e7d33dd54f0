#include <algorithm>
#include <numeric>

#include "row_call.h"

namespace opsmith {
namespace {

constexpr Index kCacheLineBytes = 128;
// A thread should take so many rows for the weights that it has read.
constexpr Index kFewestTurns = 6;

Grid share_walked_rows(RowCall& call, bool fewest_blocks) {
    const Facts& facts = call.facts;
    const int elements = held_elements(facts, call.job.dtype);
    Grid grid = call.share_rows(elements, 4, fewest_blocks);
    // A background copy is slower unless its destination lies in its cache line as its source does.
    const int start = call.mapping.prefetch_start = int(round_up(grid.shared_bytes, kCacheLineBytes));
    const int thread_bytes = call.device.async_copy ? facts.full_count() * elements * call.bytes : 0;
    const int row_bytes = grid.threads * thread_bytes * (call.mapping.askew ? 2 : 1);
    int depth = std::clamp(call.choice.prefetch_rows ? call.choice.prefetch_rows
                           : thread_bytes > 64       ? 1
                                                     : 2,
                           1, kMaxPrefetchRows);
    while (depth > 1 && start + depth * row_bytes > call.device.shared_bytes) --depth;
    call.mapping.prefetch_rows = depth;
    grid.shared_bytes = start + depth * row_bytes;
    return grid;
}

// How many of the walked rows the grid has in hand at once, if the device runs `at_once` rows of any kind.
Index choose_groups(const RowCall& call, Index at_once) {
    const Index rows = call.mapping.rows, fixed = call.layout.rows / rows;
    if (rows * fixed <= at_once && rows <= call.most_groups) return rows;
    const Index multiple = fixed > 1 ? call.period : std::lcm<Index>(call.period, call.mapping.slots);
    const Index room = std::min(call.most_groups, round_up(rows, multiple)) / multiple * multiple;
    Index most = std::min(at_once / fixed / multiple * multiple, room);
    // Where few groups fit, rounding down would idle much of the device. Several waves then do better, though
    // each group leaves partial sums.
    const auto busy = [&](Index groups) {
        const Index waves = ceil_div(groups * fixed, at_once);
        return groups ? double(groups * fixed) / double(waves * at_once) -
                            0.03 * double(std::min<Index>(waves, 8)) -
                            4.0 * call.facts.sum_count() * groups / rows
                      : -1;
    };
    const Index last = std::min(room, at_once / fixed + 6 * multiple);
    for (Index groups = most + multiple; groups <= last; groups += multiple) {
        if (busy(groups) > busy(most)) most = groups;
    }
    // Of the grids that take equally many turns, the smallest keeps every block busy to the end.
    return most ? std::min(round_up(ceil_div(rows, ceil_div(rows, most)), multiple), rows) : 0;
}

// A cluster lies within one of a card's few groups of units, and may leave almost half of it unused.
bool fills_device_badly(const RowCall& call, Index at_once) {
    const Index sets = choose_groups(call, at_once) * (call.layout.rows / call.mapping.rows);
    const Index room = call.device.compute_units * kRowThreads * held_elements(call.facts, call.job.dtype);
    return 4 * sets * call.columns <= 3 * ceil_div(sets, at_once) * room;
}

// `at_once` counts the rows that the grid should have in hand.
Refusal run_groups(RowCall& call, KernelAddress address, Grid grid, Index at_once) {
    const Index groups = choose_groups(call, at_once);
    if (groups == 0) return "there is no room for the partial sums";
    const Index blocks =
        ceil_div(groups * (call.layout.rows / call.mapping.rows), call.mapping.slots) * grid.cluster;
    if (blocks * grid.threads > INT32_MAX) return "the rows take too many threads";
    call.mapping.groups = extent_of(groups);
    grid.blocks = unsigned(blocks);
    call.run(address, grid, groups);
    return nullptr;
}

Refusal launch_persistent(const Job& job, KernelAddress address) {
    RowCall call(job);
    call.realigns = true;
    if (const Refusal refusal = call.open()) return refusal;
    if (call.has_short_rows()) return "the rows are short";
    if (!call.walks_alike) return "a weight varies along every dimension of the rows";
    const auto clusters = [&](const Grid& grid) {
        return resident_blocks(call.device, address, grid) / int(grid.cluster);
    };
    Grid grid = share_walked_rows(call, false);
    // Blocks that are just too large to share a unit leave much of it idle. Full ones may hold more rows.
    if (grid.cluster > kLargeCluster && !call.choice.block_threads)
        grid = share_walked_rows(call, 4 * clusters(share_walked_rows(call, true)) >= 5 * clusters(grid));
    if (clusters(grid) == 0) return "a row takes too many threads";
    const Index at_once = clusters(grid) * call.mapping.slots;
    if (grid.cluster > 1 && !call.choice.block_threads && fills_device_badly(call, at_once) &&
        suits_cooperative(job))
        return "its clusters would leave much of the device idle";
    const Index most_waves = call.facts.sum_count() || grid.cluster > 1 ? 1
                             : call.facts.side_count() > 1              ? 4
                                                                        : 16;
    const Index waves =
        call.grid_waves(std::clamp<Index>(job.layout.rows / (kFewestTurns * at_once), 1, most_waves));
    return run_groups(call, address, grid, waves * at_once);
}

Refusal launch_long_rows(const Job& job, KernelAddress address) {
    RowCall call(job);
    if (call.fits(Holder::cluster)) return "the rows are short";
    if (const Refusal refusal = call.open(Holder::large_block)) return refusal;
    if (!call.walks_alike) return "a weight varies along every dimension of the rows";
    if (2 * job.layout.rows < call.device.compute_units)
        return "the rows would leave most compute units idle";
    const int elements =
        long_row_elements(call.facts.full_count(), call.facts.side_count() + call.facts.sum_count(),
                          call.facts.row_value_count(), call.bytes);
    const Index lanes =
        round_up(ceil_div(call.columns / call.width, elements / call.width), call.device.wave_size);
    const Grid grid = call.share_among(1, lanes, 1);
    const Index at_once = resident_blocks(call.device, address, grid);
    if (at_once == 0) return "a row takes too many threads";
    return run_groups(call, address, grid, call.grid_waves(1) * at_once);
}

} // namespace

namespace schedules {
extern const Schedule persistent = {"persistent", launch_persistent, row_scratch_bytes};
extern const Schedule long_rows = {"long_rows", launch_long_rows, row_scratch_bytes};
} // namespace schedules

} // namespace opsmith
