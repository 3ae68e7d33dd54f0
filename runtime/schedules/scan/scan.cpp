// Shares a scan's rows among lanes and blocks, and its columns among members and shares (mapping.h).
#include <algorithm>

#include "host/launch/specialise.h"
#include "mapping.h"

namespace opsmith {
namespace {

// AMD needs blocks x threads to stay under 2^32.
constexpr Index kMostScanBlocks = Index(1) << 22;
// Shares cost a second read, and each reads the summaries of all before it.
constexpr Index kShortestScanShare = 512, kMostScanShares = 1024;

Index threads_of(const Device& device) { return device.compute_units * device.threads_per_unit; }

Index most_scan_shares(Index rows, Index columns, const Device& device) {
    return std::min(
        {kMostScanShares, columns / kShortestScanShare, threads_of(device) / std::max<Index>(rows, 1)});
}

Index stretch_bytes(DType dtype) {
    return dtype == DType::float64 ? sizeof(Stretch<double>) : sizeof(Stretch<float>);
}

size_t summary_bytes(const Facts& facts, DType dtype, Index rows, Index shares) {
    return shares > 1 ? round_up(facts.scans * shares * rows * stretch_bytes(dtype), kWorkspaceAlignment) : 0;
}

size_t scan_scratch_bytes(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    return summary_bytes(facts, dtype, rows, most_scan_shares(rows, columns, device));
}

// The columns' dimensions go in the order of the scan, which the kernel's first index counts.
void order_dimensions(const Job& job, Arguments<ScanMapping>& arguments) {
    const Layout& layout = job.layout;
    ScanMapping& mapping = arguments.mapping;
    const Layout::Dim one_column = {1, false, {}}, *dims[kMaxDims];
    for (const bool kept : {false, true}) {
        for (int dim = 0; dim < layout.rank; ++dim) {
            if (layout.dims[dim].kept == kept) dims[mapping.rank++] = layout.dims + dim;
        }
        if (mapping.rank == 0) dims[mapping.rank++] = &one_column;
        if (!kept) mapping.column_rank = mapping.rank;
    }
    const int position = job.kernel.facts.indices;
    std::sort(dims, dims + mapping.column_rank,
              [&](const auto* a, const auto* b) { return a->strides[position] < b->strides[position]; });
    for (int dim = 0; dim < mapping.rank; ++dim) {
        mapping.dims[dim] = extent_of(dims[dim]->size);
        for (int i = 0; i < layout.count; ++i) arguments.operands[i].strides[dim] = dims[dim]->strides[i];
    }
}

// Neighbouring threads take what is adjacent in memory. Where that is rows, a row gets further threads only
// while the device is short of work.
void shape_block(const Layout& layout, const Device& device, ScanMapping& mapping) {
    const Index rows = ceil_power_of_two(layout.rows);
    Index members =
        std::min<Index>(ceil_power_of_two(ceil_div(layout.columns, kLongestScanBatch)), kScanThreads);
    if ((mapping.lanes_first = layout.dims[0].kept)) {
        const Index room = kScanThreads / std::min<Index>(rows, 32);
        members = std::min({members, room, ceil_power_of_two(ceil_div(threads_of(device) / 2, layout.rows))});
    }
    mapping.member_bits = ceil_log2(members);
    mapping.lane_bits =
        ceil_log2(std::clamp<Index>(rows * members, device.wave_size, kScanThreads) / members);
}

Refusal launch_scan(const Job& job, KernelAddress address) {
    const Layout& layout = job.layout;
    const Device& device = job.how.device;
    if (layout.columns == 0) return nullptr;
    Arguments<ScanMapping> arguments;
    ScanMapping& mapping = arguments.mapping;
    job.prepare(arguments);
    order_dimensions(job, arguments);
    shape_block(layout, device, mapping);
    mapping.rows = layout.rows, mapping.columns = layout.columns;

    const Index threads = 1 << (mapping.lane_bits + mapping.member_bits),
                row_blocks = ceil_div(layout.rows, 1 << mapping.lane_bits);
    Index shares = std::min(threads_of(device) / 2 / (row_blocks * threads),
                            most_scan_shares(layout.rows, layout.columns, device));
    mapping.summaries =
        Scratch(job.scratch).take(summary_bytes(job.kernel.facts, job.dtype, layout.rows, shares));
    if (shares < 2 || !mapping.summaries) shares = 1;
    mapping.longest_batch = kLongestScanBatch * (mapping.lanes_first && may_specialise(job) ? 2 : 1);
    mapping.share_columns =
        round_up(ceil_div(layout.columns, shares), mapping.longest_batch << mapping.member_bits);
    mapping.shares = extent_of(ceil_div(layout.columns, mapping.share_columns));

    const Index blocks = row_blocks * mapping.shares.size;
    for (const bool summarises : {true, false}) {
        if (summarises && mapping.shares.size == 1) continue;
        mapping.summarises = summarises;
        for (mapping.first_block = 0; mapping.first_block < blocks; mapping.first_block += kMostScanBlocks) {
            const Grid grid = {unsigned(std::min(blocks - mapping.first_block, kMostScanBlocks)),
                               unsigned(threads), unsigned(threads * stretch_bytes(job.dtype)), 1};
            start_either(job, address, grid, arguments, mapping.summaries, mapping.shares.size == 1);
        }
    }
    return nullptr;
}

} // namespace

namespace schedules {
extern const Schedule scan = {"scan", launch_scan, scan_scratch_bytes};
}

} // namespace opsmith
