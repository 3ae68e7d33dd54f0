#include <algorithm>

#include "host/launch/specialise.h"
#include "row_call.h"

namespace opsmith {
namespace {

// For each compute unit: about twice what memory delivers while one request is under way.
constexpr Index kReadAheadBytes = 32 << 10;

// Where the inputs have no gaps, the grid takes them in equal shares, in the order of their addresses.
ReadAhead plan_read_ahead(const RowCall& call, Index blocks) {
    // With one reduction and no weights, a thread has its own loads under way for most of its life.
    if (call.facts.stages + call.facts.side_count() < 2) return {};
    const Index ahead = call.device.compute_units * kReadAheadBytes / call.facts.full_count();
    const Index bytes = call.layout.rows * call.columns * call.bytes;
    if (bytes <= ahead || !call.rows_adjoin()) return {};
    const Index share = round_up(ceil_div(bytes, blocks), kChunkBytes), distance = ceil_div(ahead, share);
    return {unsigned(std::max<Index>(bytes / share - distance, 0)), int(distance), int(share)};
}

// A held row pays for its edges and for each term's shuffles once in 32 elements, and a specialised tile less
// often. But a tile computes again in each sweep what registers keep.
bool is_quicker_in_tiles(const RowCall& call) {
    const Facts& facts = call.facts;
    const Array* const arrays = call.layout.arrays;
    const auto is_written = [](const Array& result) { return result.data; };
    if (!may_specialise(call.job) || facts.side_count() > 0 || facts.repeats_work ||
        !std::all_of(arrays + facts.results, arrays + facts.side_results, is_written))
        return false;
    if (facts.terms < 3) return call.has_edges && call.columns <= 256;
    return call.columns <= (call.has_edges ? 1024 : 8192);
}

Refusal launch_row_registers(const Job& job, KernelAddress address) {
    RowCall call(job);
    if (const Refusal refusal = call.open()) return refusal;
    const bool could_persist = call.facts.side_count() > 0 && call.walks_alike;
    if (could_persist && (call.choice.grid_waves || call.choice.prefetch_rows))
        return "the tuning asks for persistent blocks";
    if (could_persist && call.facts.row_results > call.facts.side_results && !call.has_few_rows())
        return "weights and results of one byte leave too few registers";
    if (is_quicker_in_tiles(call)) return "a specialised tile is quicker";
    // A large cluster is slow to start and to read its weights, so it had better stay for many rows.
    const int most_tiles = could_persist ? kLargeCluster : call.device.max_cluster;
    Grid grid;
    if (const Refusal refusal =
            call.cover_rows(address, register_elements(call.facts.indices, call.bytes), most_tiles, grid))
        return refusal;
    call.mapping.read_ahead = plan_read_ahead(call, grid.blocks);
    call.run(address, grid, call.mapping.rows);
    return nullptr;
}

} // namespace

namespace schedules {
extern const Schedule row_registers = {"row_registers", launch_row_registers, row_scratch_bytes};
}

} // namespace opsmith
