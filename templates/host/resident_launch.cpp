#include "resident_launch.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "fold_launch.h"

namespace opsmith {
namespace {

constexpr Index kShortestRow = 16;
// Rows, columns and strides are counted in 32 bits, with room to look ahead.
constexpr Index kLongestRow = Index(1) << 28;
constexpr Index kMostRows = Index(1) << 28;
// Rows of any pitch stand alike towards the 16-byte boundaries again after this many.
constexpr Index kLongestPeriod = 8;
constexpr Index kCacheLineBytes = 128;

Index partial_pitch(Index columns) { return round_up(columns, 4); }

Index longest_row(const Facts& facts, DType dtype, const Device& device) {
    return facts.stages ? Index(kResidentThreads) * facts.resident[dtype] * device.max_cluster
                        : kLongestRow;
}

// How many rows of partial sums a launch may leave. It is bounded by the device, not by the tensors.
Index most_partial_rows(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    if (columns < kShortestRow || columns > longest_row(facts, dtype, device)) return 0;
    const Index at_once =
        device.compute_units * (device.threads_per_unit / 2) * facts.resident[dtype] / columns;
    if (facts.stages) return std::min(rows, at_once + (columns % kLongestPeriod ? 4 : 1) * kLongestPeriod);
    // A pointwise kernel has a streamed twin, which is better unless each partial row stands for many.
    const Index affordable = std::min(rows / 8, at_once);
    return affordable < kLongestPeriod ? 0 : affordable;
}

bool is_dense_row(const Geometry& geometry, const Operand& operand) {
    return operand.strides[0] == 1 &&
           (geometry.column_dims == 1 || operand.strides[1] == geometry.dims[0].size);
}

bool has_resident_layout(const Facts& facts, DType dtype, const KernelArguments& arguments) {
    const Geometry& geometry = arguments.geometry;
    if (geometry.row_dims > 1 || geometry.column_dims > 2 || geometry.rows > kMostRows) return false;
    for (int i = 0; i < facts.column_sums; ++i) {
        const Operand& operand = arguments.operands[i];
        if (std::llabs(operand.strides[kInnerRow]) > INT32_MAX) return false;
        if (is_full(facts, i)) {
            if (i >= facts.results && !operand.data) continue;
            if (!operand.data || operand.dtype != dtype || !is_dense_row(geometry, operand)) return false;
            if (!cut_alike(geometry, operand, arguments.operands[0])) return false;
        } else if (i >= facts.indices && i < facts.integers) {
            if (!is_dense_row(geometry, operand)) return false;
        } else if (i < facts.row_integers || i >= facts.results) {
            const Index reach = std::max(std::llabs(operand.strides[0]), std::llabs(operand.strides[1]));
            if (!has_type_or_float32(operand, dtype) || reach > INT32_MAX / 2 / geometry.columns)
                return false;
        }
    }
    return true;
}

// The number of rows after which they are cut alike.
Index period_of(const Operand& operand) {
    const Index width = kChunkBytes / element_bytes(operand.dtype);
    return width / std::gcd(width, operand.strides[kInnerRow]);
}

// Sets lanes, slots and tiles.
void share_rows(const Facts& facts, int elements, const Launch& how, KernelArguments& arguments) {
    const Device& device = how.device;
    const Operand& lead = arguments.operands[0];
    Geometry& geometry = arguments.geometry;
    const int width = kChunkBytes / element_bytes(lead.dtype);
    const bool has_edges =
        period_of(lead) > 1 || geometry.columns % width || reinterpret_cast<uintptr_t>(lead.data) % kChunkBytes;
    const Index chunks = geometry.columns / width;
    Index threads = ceil_div(chunks, elements / width);
    // A row's threads should cover a cache line; and with few rows, more threads are sooner done.
    threads = std::max(threads, std::min<Index>(chunks, how.choice->row_lanes ? how.choice->row_lanes : 8));
    if (geometry.rows <= device.compute_units)
        threads = std::max(threads, std::min<Index>(chunks, kResidentThreads));
    if (has_edges) threads = std::max<Index>(threads, 2 * (width - 1));

    const Index wanted_block =
        std::clamp<Index>(round_up(how.choice->block_threads, device.wave_size), 0, kResidentThreads);
    if (threads <= device.wave_size) {
        geometry.tiles = 1;
        geometry.lanes = int(ceil_power_of_two(threads));
        geometry.slots = int(wanted_block ? wanted_block : 128) / geometry.lanes;
        geometry.adjacent_bits = ceil_log2(geometry.lanes);
        return;
    }
    Index tiles = ceil_div(threads, wanted_block ? wanted_block : facts.stages ? kResidentThreads : 128);
    if (facts.stages) tiles = std::min<Index>(tiles, device.max_cluster);
    geometry.tiles = int(tiles);
    geometry.lanes = int(round_up(ceil_div(threads, tiles), device.wave_size));
    geometry.slots = 1;
    geometry.adjacent_bits = ceil_log2(geometry.lanes);
    geometry.pieces = extent_of(tiles);
}

// A grid that lacks only its number of blocks.
Grid block_shape(const Facts& facts, const Device& device, const Geometry& geometry) {
    const unsigned threads = geometry.lanes * geometry.slots, cluster = facts.stages ? geometry.tiles : 1;
    const Index waves = cluster * geometry.lanes / device.wave_size;
    const Index mailbox_bytes = 2 * facts.terms * round_up(waves, 4) * sizeof(float);
    return {0, threads, unsigned(kChunkBytes + mailbox_bytes), cluster};
}

void add_prefetch_queue(const Facts& facts, DType dtype, const Launch& how, Geometry& geometry, Grid& grid) {
    const Device& device = how.device;
    // A background copy is slower unless its destination lies in its cache line as its source does.
    geometry.prefetch_start = int(round_up(grid.shared_bytes, kCacheLineBytes));
    const int thread_bytes = device.async_copy ? facts.sides * facts.resident[dtype] * element_bytes(dtype) : 0;
    const int row_bytes = grid.threads * thread_bytes;
    int depth = how.choice->prefetch_rows ? how.choice->prefetch_rows : thread_bytes > 64 ? 1 : 2;
    depth = std::clamp(depth, 1, kMaxPrefetchRows);
    while (depth > 1 && geometry.prefetch_start + depth * row_bytes > device.shared_bytes) --depth;
    geometry.prefetch_rows = depth;
    grid.shared_bytes = geometry.prefetch_start + depth * row_bytes;
}

// How many sets of `tiles` blocks to launch.
Index choose_sets(const Geometry& geometry, Index at_once, Index most_groups, Index period) {
    const Index all = ceil_div(geometry.rows, geometry.slots);
    if (all <= at_once && geometry.rows <= most_groups) return all;
    const Index multiple = period / std::gcd<Index>(period, geometry.slots);
    const Index room = most_groups / geometry.slots / multiple * multiple;
    Index most = std::min(at_once / multiple * multiple, room);
    // Few sets fit when they are large clusters, and rounding down would idle many. Several waves then do better.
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

bool sum_alike(const Problem& problem, const View& a, const View& b) {
    return std::equal(a.strides, a.strides + problem.rank, b.strides,
                      [](Index x, Index y) { return !x == !y; });
}

// The partial sums lie as the leading input's rows do.
void fold_sums(const KernelPlan& kernel, const Problem& problem, const View& lead,
               const KernelArguments& arguments, const Launch& how) {
    const Geometry& geometry = arguments.geometry;
    View sources[2], targets[2];
    int count = 0;
    const auto flush = [&] {
        const Index copies = std::min<Index>(geometry.groups, geometry.rows);
        if (count)
            launch_fold(problem, kernel.column_loops, sources, targets, count, copies,
                        partial_pitch(geometry.columns), how);
        count = 0;
    };
    for (int i = kernel.facts.column_sums; i < kernel.facts.end; ++i) {
        const View target =
            half_of(problem, problem.views[kernel.operands[i].which], kernel.operands[i].second_sides);
        if (!target.data) continue;
        if (count == 2 || (count == 1 && !sum_alike(problem, targets[0], target))) flush();
        sources[count] = lead;
        sources[count].data = arguments.operands[i].data;
        sources[count].dtype = DType::float32;
        targets[count++] = target;
    }
    flush();
}

bool sides_lie_as_rows(const Facts& facts, const KernelArguments& arguments) {
    const Operand& lead = arguments.operands[0];
    return std::all_of(arguments.operands + facts.sides, arguments.operands + facts.indices, [&](const Operand& side) {
        return side.data && side.dtype == lead.dtype && is_dense_row(arguments.geometry, side) &&
               cut_alike(arguments.geometry, side, lead);
    });
}

bool try_direct(const KernelPlan& kernel, DType dtype, const Launch& how, KernelArguments& arguments) {
    const Facts& facts = kernel.facts;
    const KernelAddress address = kernel.direct[dtype];
    const bool asks_for_a_walk = how.choice->grid_waves || how.choice->prefetch_rows;
    if (!address || asks_for_a_walk || !sides_lie_as_rows(facts, arguments)) return false;
    Geometry& geometry = arguments.geometry;
    if (geometry.columns > Index(kResidentThreads) * facts.direct[dtype] * how.device.max_cluster) return false;

    share_rows(facts, facts.direct[dtype], how, arguments);
    Grid grid = block_shape(facts, how.device, geometry);
    const Index blocks = ceil_div(geometry.rows, geometry.slots) * geometry.tiles;
    if (blocks * grid.threads > INT32_MAX || resident_blocks(how.device, address, grid) < geometry.tiles)
        return false;
    grid.blocks = unsigned(blocks);
    launch_kernel(how.device, address, grid, &arguments, how.stream);
    return true;
}

} // namespace

size_t resident_scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device) {
    if (!kernel.resident[problem.dtype]) return 0;
    const Index rows = extent_along(problem, kernel.row_loops),
                columns = extent_along(problem, kernel.column_loops);
    const Index sums = kernel.facts.end - kernel.facts.column_sums;
    return sums * most_partial_rows(kernel.facts, problem.dtype, rows, columns, device) *
           partial_pitch(columns) * sizeof(float);
}

bool try_resident(const KernelPlan& kernel, const Problem& problem, const Launch& how, Scratch scratch) {
    const Facts& facts = kernel.facts;
    const KernelAddress address = kernel.resident[problem.dtype];
    if (!address) return false;
    Site site(problem, kernel, nullptr);
    site.count = facts.column_sums;
    KernelArguments arguments;
    Geometry& geometry = arguments.geometry;
    if (!lay_out(site, facts, arguments) || geometry.rows == 0) return false;
    if (geometry.columns < kShortestRow || geometry.columns > longest_row(facts, problem.dtype, how.device))
        return false;
    if (!has_resident_layout(facts, problem.dtype, arguments)) return false;
    set_scalars(problem, kernel, arguments);
    if (try_direct(kernel, problem.dtype, how, arguments)) return true;

    const Index pitch = partial_pitch(geometry.columns);
    const Index partial_rows =
        most_partial_rows(facts, problem.dtype, geometry.rows, geometry.columns, how.device);
    Index most_groups = kMostRows;
    for (int i = facts.column_sums; i < facts.end; ++i) {
        Operand& partials = arguments.operands[i] = {};
        if (!site.views[i].data) continue;
        if (scratch.bytes < resident_scratch_bytes(kernel, problem, how.device)) return false;
        partials.data = scratch.data + (i - facts.column_sums) * partial_rows * pitch * sizeof(float);
        partials.strides[kInnerRow] = pitch;
        most_groups = partial_rows;
    }
    if (most_groups == 0) return false;

    share_rows(facts, facts.resident[problem.dtype], how, arguments);
    Grid grid = block_shape(facts, how.device, geometry);
    add_prefetch_queue(facts, problem.dtype, how, geometry, grid);
    if (grid.shared_bytes > unsigned(how.device.shared_bytes)) return false;
    const Index blocks_at_once = resident_blocks(how.device, address, grid);
    if (blocks_at_once < geometry.tiles && facts.stages) return false;

    const Index waves = std::max(how.choice->grid_waves, 1);
    const Index sets = choose_sets(geometry, std::max<Index>(waves * blocks_at_once / geometry.tiles, 1), most_groups, period_of(arguments.operands[0]));
    if (sets == 0) return false;
    geometry.groups = int(sets * geometry.slots);
    grid.blocks = unsigned(sets * geometry.tiles);
    launch_kernel(how.device, address, grid, &arguments, how.stream);
    fold_sums(kernel, problem, site.views[0], arguments, how);
    return true;
}

} // namespace opsmith
