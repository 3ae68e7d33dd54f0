// A cost is the time that tiles add to that of a copy, as a share of it. The figures are fitted to an H100.
#include "holding.h"

#include <algorithm>
#include <cmath>

#include "host/launch/fold.h"

namespace opsmith {
namespace {

constexpr double kCostOfGoodTiles = 0.16, kCostOfSecondRead = 0.62;
// docs/architecture.md promises that so much is read once.
constexpr Index kPromisedBytes = 320 << 10;
// A call of fewer elements takes a card less time than the host's search for its tiles.
constexpr Index kWorthSearching = Index(1) << 21;

double cost_of_runs(Index bytes) { return 14.0 / std::min(bytes, kLineBytes); }

} // namespace

Index SizedTiling::bytes_of_thread() const {
    const Index threads =
        resident_blocks(device, address, {0, kUsualThreads, 0, 1}) * kUsualThreads / device.compute_units;
    return std::clamp<Index>(device.shared_bytes / 8 * 7 / std::max<Index>(threads, 1) / 32 * 32,
                             most_bytes_of_thread() * 5 / 8, most_bytes_of_thread());
}

TileGoal SizedTiling::goal(Index bytes_of_one, Index threads, Index run_bytes, bool whole_rows) const {
    const Index size = element_bytes(job.dtype), column_bytes = size * std::max(facts.full_count(), 1);
    const Index batch = is_staged ? kChunkBytes / size : kScalarBatch,
                fewest = facts.sum_count() ? 2 * kElementsPerPartialSum : batch;
    // Of many tiles along the steps, one that is cut short does not make the partial sums too many.
    const Index in_small_call = facts.sum_count() && step_count() >= 4 * fewest ? 2 * fewest / 3 : fewest;
    const Index filling = layout.rows * layout.columns / (device.compute_units * device.threads_per_unit / 2);
    const Index usual = is_staged ? std::max(bytes_of_one / column_bytes, fewest) : kScalarSteps,
                steps = std::clamp(filling, in_small_call, usual);
    return {(is_staged ? std::min(threads * usual, 2 * kUsualThreads * steps) : threads * steps) *
                column_bytes,
            steps, run_bytes / size, whole_rows};
}

// Several tiles share a unit, so that some are read while others are computed. With fewer than these it waits
// so much that a second read is quicker.
Index SizedTiling::fewest_held_tiles() const { return device.async_copy ? 3 : 2; }

// NVIDIA's driver keeps 1 KB of each block's shared memory.
Index SizedTiling::room_for_one_of(Index tiles) const {
    return device.shared_bytes / tiles - (device.async_copy ? 1 << 10 : 0);
}

// Cuts whole rows into tiles, and says whether a block or a cluster can hold them in so much room each. The
// goal shrinks once, by what the first cut took beside its inputs.
bool SizedTiling::try_holding(TileGoal& wanted, Index room) {
    const Index row_bytes = layout.columns * element_bytes(job.dtype) * facts.full_count();
    for (int tries = 0; tries < 2 && row_bytes <= wanted.bytes * device.max_cluster; ++tries) {
        cut(wanted);
        if (pieces > device.max_cluster || splits_rows_of_family()) break;
        share(pieces, true);
        if (grid.shared_bytes <= room) return at_once() > 0;
        wanted.bytes = std::min(wanted.bytes, tile_bytes) * room / grid.shared_bytes;
    }
    return false;
}

bool SizedTiling::holds_promised_rows() const {
    const Index run = run_bytes() + mapping.overlap * element_bytes(job.dtype);
    return grid.cluster == 1 || (run >= kLineBytes && tile_bytes * grid.cluster <= kPromisedBytes);
}

double SizedTiling::cost_of_size(Index tiles) const {
    const Index lacking = std::max<Index>(fewest_held_tiles() + 3 - tiles, 0);
    return (facts.repeats_work ? 0.023 : 0.015) * lacking * lacking;
}

// Rows in an overlap are computed twice. Without one, each run ends in parts of sectors.
double SizedTiling::cost_of_cuts() const {
    const double shared = mapping.overlap * element_bytes(job.dtype);
    return (shared ? 0.75 * shared : splits_sectors() ? 80 : 0) / run_bytes();
}

double SizedTiling::cost_of_holding() const {
    Index tiles = fewest_held_tiles();
    while (cost_of_size(tiles) > 0 && grid.shared_bytes <= room_for_one_of(tiles + 1)) ++tiles;
    const double of_cluster = grid.cluster > 1 ? 0.04 + 0.003 * (1 + facts.stages) * grid.cluster : 0;
    const double of_weights = 0.15 * (swelling - 1);
    return cost_of_runs(run_bytes()) + cost_of_cuts() + cost_of_size(tiles) + of_cluster + of_weights;
}

bool SizedTiling::hold_rows() {
    const Index fewest = fewest_held_tiles(), most_room = room_for_one_of(fewest);
    TileGoal best = goal(bytes_of_thread(), kUsualThreads, kLineBytes, true);
    const bool takes_first = layout.rows * layout.columns < kWorthSearching;
    if (try_holding(best, most_room) && (takes_first || cost_of_holding() < kCostOfGoodTiles)) return true;

    double least = INFINITY;
    bool is_promised = false, cuts_cost = false;
    for (const Index run : {kLineBytes, kLineBytes / 2, 2 * kLineBytes, 3 * kLineBytes}) {
        if (run > kLineBytes && !cuts_cost) break;
        for (Index tiles = fewest + 3; tiles >= fewest && cost_of_runs(run) + cost_of_size(tiles) < least;
             --tiles) {
            // A tile with few neighbours on its unit needs more threads of its own.
            TileGoal wanted =
                goal(most_bytes_of_thread() * (tiles > fewest ? 4 : 3) / 4, kUsualThreads, run, true);
            wanted.bytes = room_for_one_of(tiles) * 31 / 32;
            if (!try_holding(wanted, room_for_one_of(tiles))) continue;
            if (takes_first) return true;
            is_promised |= holds_promised_rows(), cuts_cost |= cost_of_cuts() > 0;
            if (const double cost = cost_of_holding(); cost < least) least = cost, best = wanted;
        }
    }
    // A kernel that is bound by its arithmetic hides part of a second read.
    const bool pays = least < (facts.repeats_work ? 0.8 : 1) * kCostOfSecondRead;
    return (pays || is_promised) && try_holding(best, most_room);
}

} // namespace opsmith
