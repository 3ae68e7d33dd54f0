#include "streamed_launch.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "one_batch_launch.h"

namespace opsmith {
namespace {

// AMD needs blocks x threads to stay under 2^32; beyond this many, blocks take several jobs.
constexpr Index kMaxBlocks = Index(1) << 23;
// Every block of a later launch adds up its row's partial results, so there must not be too many.
constexpr Index kMaxPieces = 1024;
constexpr Index kShortestPiece = 512;

struct Walk {
    KernelAddress kernel;
    int rows, columns; // in one step of a thread
    bool rows_adjacent;
};

Index blocks_at_once(const Device& device) {
    return device.compute_units * (device.threads_per_unit / kStreamedThreads);
}

// Whether every run of `count` elements along the dimension at `place` can be moved in aligned accesses.
bool is_aligned(const Operand& operand, int place, int count) {
    const int bytes = element_bytes(operand.dtype);
    uintptr_t bits = reinterpret_cast<uintptr_t>(operand.data);
    for (int other = 0; other < kMaxDims; ++other)
        bits |= other == place ? 0 : operand.strides[other] * bytes;
    return (bits & (std::min(count * bytes, kChunkBytes) - 1)) == 0;
}

bool alternate(const Operand& first, const Operand& second) {
    return second.data == first.data + element_bytes(first.dtype) &&
           std::equal(first.strides, first.strides + kMaxDims, second.strides);
}

// Whether a group of dimensions can be taken apart in 32 bits.
bool is_narrow(const Facts& facts, const KernelArguments& arguments, int first, int count, Index extent) {
    if (count <= 1) return true;
    Index bits = extent / 2;
    for (int place = first; place < first + count; ++place) {
        for (int i = 0; i < facts.end; ++i) bits |= std::llabs(arguments.operands[i].strides[place]);
    }
    return bits <= INT32_MAX;
}

bool moves_in_chunks(const Facts& facts, DType dtype, const KernelArguments& arguments, int place) {
    const Geometry& geometry = arguments.geometry;
    const int width = chunk_width(facts, dtype);
    const Operand& lead = arguments.operands[leading_operand(facts)];
    const bool has_edges = place == kInnerColumn && geometry.column_dims == 1 && !facts.paired;
    const Index length = geometry.dims[place].size;
    if (length < width || (length % width != 0 && !has_edges)) return false;
    if (!is_narrow(facts, arguments, kInnerColumn, geometry.column_dims, geometry.columns)) return false;
    if (!is_narrow(facts, arguments, kMaxDims - geometry.row_dims, geometry.row_dims, geometry.rows))
        return false;
    const bool has_head = !is_aligned(lead, place, facts.paired & 1 ? 2 * width : width);
    if (has_head && !has_edges) return false;

    for (int i = 0; i < facts.end; ++i) {
        const Operand& operand = arguments.operands[i];
        const bool is_side = i >= facts.sides && i < facts.indices, leads_pair = facts.paired >> i & 1;
        if (!is_full(facts, i) && !is_side) continue;
        if (i > 0 && facts.paired >> (i - 1) & 1) continue;
        if (i >= facts.results && !operand.data) continue;
        if (is_side && !has_type_or_float32(operand, dtype)) return false;
        if (is_side && !leads_pair && operand.strides[place] == 0) continue;

        if (!operand.data || (!is_side && operand.dtype != dtype)) return false;
        if (operand.strides[place] != (leads_pair ? 2 : 1)) return false;
        if (leads_pair && !alternate(operand, arguments.operands[i + 1])) return false;
        if (has_head ? is_side || !cut_alike(geometry, operand, lead)
                     : !is_aligned(operand, place, leads_pair ? 2 * width : width))
            return false;
    }
    return true;
}

Walk choose_walk(const KernelPlan& kernel, DType dtype, const KernelArguments& arguments) {
    const Facts& facts = kernel.facts;
    if (kernel.along[dtype] && moves_in_chunks(facts, dtype, arguments, kInnerColumn))
        return {kernel.along[dtype], 1, chunk_width(facts, dtype), false};
    if (kernel.across[dtype] && moves_in_chunks(facts, dtype, arguments, kInnerRow))
        return {kernel.across[dtype], chunk_width(facts, dtype), 1, true};
    const Index* const strides = arguments.operands[leading_operand(facts)].strides;
    const bool rows_adjacent =
        strides[kInnerRow] != 0 && std::llabs(strides[kInnerRow]) < std::llabs(strides[kInnerColumn]);
    return {kernel.general[arithmetic_of(dtype)], 1, 1, rows_adjacent};
}

// How many threads share a row.
int choose_lanes(const Facts& facts, const Walk& walk, const Geometry& geometry, const Launch& how,
                 bool can_cut) {
    if (how.choice->row_lanes)
        return int(std::min<Index>(ceil_power_of_two(how.choice->row_lanes), kStreamedThreads));
    const Index steps = geometry.columns / walk.columns, row_steps = geometry.rows / walk.rows;
    const Index most = std::min<Index>(ceil_power_of_two(ceil_div(steps, facts.batch)), kStreamedThreads);
    if (!walk.rows_adjacent) return int(most);

    // Lanes come at the cost of neighbouring rows, of which a block should have a cache line's worth.
    const Index fewest_slots = std::min<Index>(walk.rows > 1 ? 8 : 32, ceil_power_of_two(row_steps));
    const bool sweeps_again = facts.stages + (facts.row_results > facts.results && !facts.early_results) > 1;
    int lanes = 1;
    for (; lanes < most; lanes *= 2) {
        const Index slots = kStreamedThreads / lanes, blocks = ceil_div(row_steps, slots);
        const bool outgrows_cache = sweeps_again && steps > 2 * facts.stages * facts.batch * lanes;
        const bool wants_more = slots > fewest_slots ? outgrows_cache || blocks < blocks_at_once(how.device)
                                                     : !can_cut && blocks < how.device.compute_units / 2;
        if (!wants_more) break;
    }
    return lanes;
}

int partial_values(const Facts& facts) {
    return facts.terms + (facts.spared_stage >= 0 ? kSummaryValues : 0);
}

Index most_pieces(Index rows, Index columns, const Device& device) {
    return std::min(
        {kMaxPieces, columns / kShortestPiece, 128 * blocks_at_once(device) / std::max<Index>(rows, 1)});
}

// The grid, in multiples of what the device runs at once; 0 for a block a batch.
Index usual_waves(const Facts& facts, Index row_blocks, Index at_once) {
    // Finding its place in a weight or a table makes a block too slow to start for just one batch.
    if (facts.stages == 0) return facts.paired ? 16 : facts.indices > facts.sides ? 32 : 0;
    if (facts.early_results) return 16;
    // Where nothing is written, the order of addresses matters less than what each block's reduction costs.
    return facts.row_results == facts.results && 4 * row_blocks <= at_once ? 1 : 8;
}

Index choose_pieces(const Facts& facts, Index row_blocks, Index batches, Index room, Index at_once,
                    const Launch& how) {
    const Index waves =
        how.choice->grid_waves > 0 ? how.choice->grid_waves : usual_waves(facts, row_blocks, at_once);
    const Index wanted = waves ? std::min(waves * at_once / row_blocks, batches) : batches;
    if (facts.stages == 0) return wanted;
    // More launches only pay where one would leave much of the device idle for long.
    if (row_blocks >= blocks_at_once(how.device) || batches <= 4) return 1;
    return std::min(wanted, room);
}

bool is_flat(const Facts& facts, const KernelArguments& arguments) {
    const Geometry& geometry = arguments.geometry;
    for (int i = 0; i < facts.end; ++i) {
        const Operand& operand = arguments.operands[i];
        if (!is_full(facts, i) || !operand.data) continue;
        for (int place = 1; place < geometry.column_dims; ++place) {
            if (operand.strides[place] != operand.strides[place - 1] * geometry.dims[place - 1].size)
                return false;
        }
    }
    return true;
}

} // namespace

size_t streamed_scratch_bytes(const KernelPlan& kernel, const Problem& problem, const Device& device) {
    const Index rows = extent_along(problem, kernel.row_loops);
    const Index pieces = most_pieces(rows, extent_along(problem, kernel.column_loops), device);
    return pieces < 2
               ? 0
               : rows * pieces * partial_values(kernel.facts) * element_bytes(arithmetic_of(problem.dtype));
}

bool streams_in_chunks(const KernelPlan& kernel, DType dtype, const KernelArguments& arguments) {
    return choose_walk(kernel, dtype, arguments).kernel != kernel.general[arithmetic_of(dtype)];
}

void launch_streamed(const KernelPlan& kernel, DType dtype, KernelArguments& arguments, const Launch& how,
                     Scratch scratch) {
    const Facts& facts = kernel.facts;
    Geometry& geometry = arguments.geometry;
    if (geometry.rows == 0) return;
    const Walk walk = choose_walk(kernel, dtype, arguments);
    geometry.flat = is_flat(facts, arguments);
    if (walk.kernel == kernel.along[dtype] && try_flat(kernel, dtype, arguments, how)) return;
    if (walk.kernel == kernel.across[dtype] && try_strip(kernel, dtype, arguments, how)) return;

    const int real_bytes = element_bytes(arithmetic_of(dtype));
    const Index piece_bytes = geometry.rows * partial_values(facts) * real_bytes;
    const Index room = std::min<Index>(facts.terms ? scratch.bytes / piece_bytes : 0,
                                       most_pieces(geometry.rows, geometry.columns, how.device));

    geometry.lanes = choose_lanes(facts, walk, geometry, how, room > 1);
    geometry.slots = kStreamedThreads / geometry.lanes;
    geometry.lane_stride = walk.rows_adjacent ? geometry.slots : 1;
    geometry.adjacent_bits =
        ceil_log2(geometry.lane_stride == 1 && geometry.lanes > 1 ? geometry.lanes : geometry.slots);

    const Index row_blocks = ceil_div(geometry.rows / walk.rows, geometry.slots);
    const Index batch_length = geometry.lanes * facts.batch * walk.columns;
    const unsigned shared_bytes = facts.stages ? walk.rows * kStreamedThreads * real_bytes : 0;
    const Index at_once = resident_blocks(how.device, walk.kernel, {0, kStreamedThreads, shared_bytes, 1});
    const Index batches = ceil_div(geometry.columns, batch_length);
    const Index wanted = std::max<Index>(choose_pieces(facts, row_blocks, batches, room, at_once, how), 1);
    geometry.piece_length =
        std::max(round_up(ceil_div(geometry.columns, wanted), batch_length), batch_length);
    const Index pieces = std::max<Index>(ceil_div(geometry.columns, geometry.piece_length), 1);
    geometry.row_blocks = extent_of(row_blocks);
    geometry.partials = scratch.data;
    geometry.partial_count = int(facts.stages ? pieces : 0);

    const auto launch_phase = [&](int phase, Index pieces_a_row) {
        geometry.phase = phase;
        geometry.jobs = row_blocks * pieces_a_row;
        const Grid grid = {unsigned(std::min(geometry.jobs, kMaxBlocks)), kStreamedThreads, shared_bytes, 1};
        launch_kernel(how.device, walk.kernel, grid, &arguments, how.stream);
    };
    if (pieces == 1 || facts.stages == 0) return launch_phase(kAllPhases, pieces);
    for (int stage = 0; stage < facts.stages; ++stage) {
        if (stage != facts.spared_stage || walk.rows > 1) launch_phase(stage, pieces);
    }
    launch_phase(facts.stages, facts.row_results > facts.results && !facts.early_results ? pieces : 1);
}

} // namespace opsmith
