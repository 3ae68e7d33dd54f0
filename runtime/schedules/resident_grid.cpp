#include "resident_grid.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace opsmith {
namespace {

// Columns are counted in 32 bits, with room to look ahead.
constexpr Index kLongestRow = Index(1) << 28;
constexpr int kLargeCluster = 8;
constexpr Index kCacheLineBytes = 128;
// For each compute unit: about twice what memory delivers while one request is under way.
constexpr Index kReadAheadBytes = 32 << 10;

class GridChooser {
    const KernelPlan& kernel;
    const Facts& facts;
    const Device& device;
    const LaunchChoice& choice;
    const Index most_partial_rows;
    Geometry& geometry;
    const Operand* const operands;
    const DType dtype;
    const int width;    // of a chunk
    const Index period; // the number of rows after which they are cut alike

    bool has_few_rows() const { return geometry.rows <= device.compute_units; }
    bool has_edges() const {
        return period > 1 || geometry.columns % width || !starts_on_a_chunk(operands[0]);
    }
    bool keeps_sums() const { return facts.end > facts.column_sums; }
    int sides() const { return facts.indices - facts.sides; }

    // A grid of many waves, whose blocks end early, keeps the addresses in order, and memory serves that
    // faster. But each block has its weights to read and its sums to leave.
    Index grid_waves(Index usual) const { return choice.grid_waves > 0 ? choice.grid_waves : usual; }

    Index block_threads(Index usual) const {
        if (choice.block_threads <= 0) return usual;
        return std::min<Index>(round_up(choice.block_threads, device.wave_size), kResidentThreads);
    }

    bool sides_lie_in_chunks() const {
        if (sides() && has_edges()) return false;
        return std::all_of(operands + facts.sides, operands + facts.indices, [&](const Operand& side) {
            return side.data && side.dtype == dtype && is_dense_row(geometry, side) &&
                   starts_on_a_chunk(side);
        });
    }

    bool rows_adjoin() const {
        for (int i = 0; i < facts.row_results; ++i) {
            if (is_full(facts, i) && operands[i].data && operands[i].strides[kInnerRow] != geometry.columns)
                return false;
        }
        return starts_on_a_chunk(operands[0]);
    }

    // Small blocks fill a unit better than large ones, and a long row does best in the largest cluster.
    Index tiles_for(Index threads) const {
        if (!facts.stages) return ceil_div(threads, block_threads(keeps_sums() ? 256 : 128));
        if (threads <= block_threads(has_few_rows() ? kResidentThreads : 256)) return 1;
        const Index tiles = ceil_div(threads, block_threads(256));
        return !choice.block_threads && tiles > kLargeCluster ? device.max_cluster
                                                              : std::min<Index>(tiles, device.max_cluster);
    }

    // Shares each row among threads that hold up to `elements`. The grid lacks its number of blocks.
    Grid share_rows(int elements, int fewest_lanes, bool fewest_blocks = false) {
        const Index chunks = geometry.columns / width;
        if (choice.row_lanes > 0) fewest_lanes = choice.row_lanes;
        if (has_few_rows()) fewest_lanes = kResidentThreads;
        Index threads = std::max(ceil_div(chunks, elements / width), std::min<Index>(chunks, fewest_lanes));
        if (has_edges()) threads = std::max<Index>(threads, 2 * (width - 1));

        if (threads <= device.wave_size) {
            geometry.tiles = 1;
            geometry.lanes = int(ceil_power_of_two(threads));
            geometry.slots = int(block_threads(128)) / geometry.lanes;
        } else {
            geometry.tiles = int(fewest_blocks ? ceil_div(threads, kResidentThreads) : tiles_for(threads));
            geometry.lanes = int(round_up(ceil_div(threads, geometry.tiles), device.wave_size));
            geometry.slots = 1;
        }
        geometry.adjacent_bits = ceil_log2(geometry.lanes);
        geometry.reciprocal = extent_of(geometry.tiles).reciprocal;

        const unsigned cluster = facts.stages ? geometry.tiles : 1;
        const Index mailbox_bytes = 4 * facts.terms * kMailboxPlaces * sizeof(float);
        return {0, unsigned(geometry.lanes * geometry.slots), unsigned(kChunkBytes + mailbox_bytes), cluster};
    }

    void add_prefetch_queue(Grid& grid) {
        // A background copy is slower unless its destination lies in its cache line as its source does.
        geometry.prefetch_start = int(round_up(grid.shared_bytes, kCacheLineBytes));
        const int thread_bytes =
            device.async_copy ? facts.sides * facts.resident[dtype] * element_bytes(dtype) : 0;
        const int row_bytes = grid.threads * thread_bytes;
        int depth = choice.prefetch_rows ? choice.prefetch_rows : thread_bytes > 64 ? 1 : 2;
        depth = std::clamp(depth, 1, kMaxPrefetchRows);
        while (depth > 1 && geometry.prefetch_start + depth * row_bytes > device.shared_bytes) --depth;
        geometry.prefetch_rows = depth;
        grid.shared_bytes = geometry.prefetch_start + depth * row_bytes;
    }

    // How many sets of `tiles` blocks to launch.
    Index choose_sets(Index at_once) const {
        const Index all = ceil_div(geometry.rows, geometry.slots);
        if (all <= at_once && geometry.rows <= most_partial_rows) return all;
        const Index multiple = period / std::gcd<Index>(period, geometry.slots);
        const Index room = most_partial_rows / geometry.slots / multiple * multiple;
        Index most = std::min(at_once / multiple * multiple, room);
        // Few large clusters fit, and rounding down would idle many. Several waves then do better.
        const auto busy = [&](Index sets) {
            const Index waves = ceil_div(sets, at_once);
            return sets ? double(sets) / double(waves * at_once) - 0.03 * double(waves) : -1;
        };
        for (Index sets = most + multiple; sets <= std::min(room, at_once + 6 * multiple); sets += multiple) {
            if (busy(sets) > busy(most)) most = sets;
        }
        // Of the grids that take equally many turns, the smallest keeps every block busy to the end.
        return most ? round_up(ceil_div(all, ceil_div(all, most)), multiple) : 0;
    }

    // Where the inputs have no gaps, a direct grid takes them in equal shares, in the order of their
    // addresses.
    void plan_read_ahead(Index blocks) {
        // With one reduction and no weights, a thread has its own loads under way for most of its life.
        if (facts.stages + sides() < 2) return;
        const Index ahead = device.compute_units * kReadAheadBytes / facts.sides;
        const Index bytes = geometry.rows * geometry.columns * element_bytes(dtype);
        if (bytes <= ahead || !rows_adjoin()) return;
        const Index share = round_up(ceil_div(bytes, blocks), kChunkBytes), distance = ceil_div(ahead, share);
        geometry.read_ahead = {unsigned(std::max<Index>(bytes / share - distance, 0)), int(distance),
                               int(share)};
    }

    ResidentGrid staged() {
        const KernelAddress address = kernel.staged[dtype];
        // Up to here a held row's edges cost more than staging does.
        const Index longest = keeps_sums() ? 127 : sides() ? 255 : 176;
        const bool is_short =
            geometry.columns < kShortestHeldRow || (has_edges() && geometry.columns <= longest);
        if (!address || !is_short || geometry.columns < 2 || !rows_adjoin()) return {};
        const Index lanes = ceil_power_of_two(
            std::max<Index>(ceil_div(geometry.columns, facts.staged_chunks * width), choice.row_lanes));
        if (lanes * kLongestPeriod > kStreamedThreads) return {};
        geometry.lanes = int(lanes);
        geometry.slots = kStreamedThreads / geometry.lanes;
        geometry.adjacent_bits = ceil_log2(lanes);
        // The rows of one wave lie as far apart as puts each of them in banks of its own.
        const Index alignment = (geometry.columns & -geometry.columns) * element_bytes(dtype);
        geometry.spacing = int(std::clamp<Index>(4 * lanes / alignment, 1, kStreamedThreads / kBanks));
        geometry.reciprocal = extent_of(geometry.columns).reciprocal;
        geometry.runs = int(kStreamedThreads / geometry.columns);

        const Index row_bytes = facts.sides * geometry.columns * element_bytes(dtype) + facts.row_state_bytes;
        const Index side_bytes = sides() * geometry.columns * sizeof(float);
        const Index bytes =
            std::max<Index>(geometry.slots * row_bytes + side_bytes, kStreamedThreads * sizeof(float));
        Grid grid = {0, kStreamedThreads, unsigned(bytes), 1};
        const Index at_once = resident_blocks(device, address, grid);
        grid.blocks = unsigned(std::min({ceil_div(geometry.rows, geometry.slots),
                                         grid_waves(keeps_sums() ? 8 : 32) * at_once, most_partial_rows}));
        return {grid.blocks ? address : nullptr, grid, grid.blocks};
    }

    ResidentGrid direct(KernelAddress address, int elements, int most_tiles) {
        if (!address || !sides_lie_in_chunks() || geometry.rows > most_partial_rows) return {};
        Grid grid = share_rows(elements, geometry.columns > 4 * width ? 4 : 2);
        if (geometry.tiles > most_tiles || geometry.lanes > kResidentThreads) return {};
        const Index blocks = ceil_div(geometry.rows, geometry.slots) * geometry.tiles;
        if (blocks * grid.threads > UINT32_MAX || resident_blocks(device, address, grid) < geometry.tiles)
            return {};
        grid.blocks = unsigned(blocks);
        plan_read_ahead(blocks);
        return {address, grid, geometry.rows};
    }

    Grid share_walked_rows(bool fewest_blocks) {
        Grid grid = share_rows(facts.resident[dtype], 8, fewest_blocks);
        add_prefetch_queue(grid);
        return grid;
    }

    // Blocks that are just too large to share a unit leave much of it idle. Full ones may hold more rows.
    bool wants_fewest_blocks(KernelAddress address, const Grid& usual) {
        const Grid fewest = share_walked_rows(true);
        const auto clusters = [&](const Grid& grid) {
            return resident_blocks(device, address, grid) / grid.cluster;
        };
        return 4 * clusters(fewest) >= 5 * clusters(usual);
    }

    ResidentGrid resident() {
        const KernelAddress address = kernel.resident[dtype];
        if (!address) return {};
        Grid grid = share_walked_rows(false);
        if (grid.cluster > kLargeCluster && !choice.block_threads)
            grid = share_walked_rows(wants_fewest_blocks(address, grid));
        const Index at_once = resident_blocks(device, address, grid);
        if (at_once < grid.cluster) return {};
        const Index waves = grid_waves(keeps_sums() || grid.cluster > 1 ? 1 : sides() > 1 ? 4 : 16);
        const Index sets = choose_sets(std::max<Index>(waves * at_once / geometry.tiles, 1));
        geometry.groups = int(sets * geometry.slots);
        grid.blocks = unsigned(sets * geometry.tiles);
        return {sets ? address : nullptr, grid, std::min<Index>(geometry.groups, geometry.rows)};
    }

  public:
    GridChooser(const KernelPlan& kernel, Index most_partial_rows, const Launch& how,
                KernelArguments& arguments)
        : kernel(kernel), facts(kernel.facts), device(how.device), choice(*how.choice),
          most_partial_rows(most_partial_rows), geometry(arguments.geometry), operands(arguments.operands),
          dtype(operands[0].dtype), width(kChunkBytes / element_bytes(dtype)),
          period(width / std::gcd<Index>(width, operands[0].strides[kInnerRow])) {}

    ResidentGrid choose() {
        ResidentGrid found = staged();
        if (found.kernel || geometry.columns < kShortestHeldRow) return found;
        if (has_few_rows() && !has_edges()) found = direct(kernel.thin[dtype], kThinElements, 1);
        const bool asks_for_a_walk = kernel.resident[dtype] && (choice.grid_waves || choice.prefetch_rows);
        // A large cluster is slow to start and to read its weights, so it had better stay for many rows.
        const int most_tiles = kernel.resident[dtype] ? kLargeCluster : device.max_cluster;
        if (!found.kernel && !asks_for_a_walk)
            found = direct(kernel.direct[dtype], facts.direct[dtype], most_tiles);
        return found.kernel ? found : resident();
    }
};

} // namespace

Index longest_resident_row(const Facts& facts, DType dtype, const Device& device) {
    return facts.stages ? Index(kResidentThreads) * facts.resident[dtype] * device.max_cluster : kLongestRow;
}

bool is_dense_row(const Geometry& geometry, const Operand& operand) {
    return operand.strides[0] == 1 &&
           (geometry.column_dims == 1 || operand.strides[1] == geometry.dims[0].size);
}

ResidentGrid choose_resident_grid(const KernelPlan& kernel, Index most_partial_rows, const Launch& how,
                                  KernelArguments& arguments) {
    return GridChooser(kernel, most_partial_rows, how, arguments).choose();
}

} // namespace opsmith
