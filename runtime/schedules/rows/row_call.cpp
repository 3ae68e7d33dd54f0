#include "row_call.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

namespace opsmith {
namespace {

// Rows and strides are counted in 32 bits, with room to look ahead.
constexpr Index kMostRows = Index(1) << 28;
constexpr Index kSmallBlock = 256;

const Layout::Dim kNoDim = {1, true, {}};

Index longest_row(const Facts& facts, DType dtype, const Device& device, Holder holder) {
    if (holder == Holder::team) {
        return device.cooperates * std::min(device.compute_units, kLargestTeam) * kRowThreads *
               cooperative_elements(facts.full_count(), facts.side_count() + facts.sum_count(),
                                    element_bytes(dtype));
    }
    if (holder == Holder::cluster || device.max_cluster > 1)
        return kRowThreads * held_elements(facts, dtype) * device.max_cluster;
    return std::min(kLongRowThreads, kMailboxPlaces * device.wave_size) *
           long_row_elements(facts.full_count(), facts.side_count() + facts.sum_count(),
                             facts.row_value_count(), element_bytes(dtype));
}

// Rows of partial sums stand towards the 16-byte boundaries as the input's rows do, which takes some slack.
Index partial_pitch(Index columns) { return round_up(columns, 4) + 24; }

// As many as the device has in hand at once, or more where weights keep many rows apart.
Index most_partial_rows(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    const bool is_long = columns > longest_row(facts, dtype, device, Holder::cluster);
    if (columns == 0) return 0;
    if (is_long && columns > longest_row(facts, dtype, device, Holder::large_block))
        return columns > longest_row(facts, dtype, device, Holder::team) ? 0 : rows / kElementsPerPartialSum;
    const Index at_once = device.compute_units *
                          (is_long ? longest_row(facts, dtype, device, Holder::large_block)
                                   : device.threads_per_unit / 2 * held_elements(facts, dtype)) /
                          columns;
    return std::min(rows, std::max(at_once + (columns % kLongestPeriod ? 4 : 1) * kLongestPeriod,
                                   rows * columns / kElementsPerPartialSum / partial_pitch(columns)));
}

} // namespace

bool fits_small_clusters(const Facts& facts, DType dtype, Index columns, const Device& device) {
    const Index threads = device.max_cluster > 1 ? kLargeCluster * kSmallBlock : kRowThreads;
    const Index width = kChunkBytes / element_bytes(dtype);
    return columns / width * width <= threads * held_elements(facts, dtype);
}

size_t row_scratch_bytes(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    return partial_sum_bytes(facts.sum_count(),
                             most_partial_rows(facts, dtype, rows, columns, device) * partial_pitch(columns));
}

RowCall::RowCall(const Job& job)
    : job(job), facts(job.kernel.facts), layout(job.layout), device(job.how.device), choice(*job.how.choice),
      bytes(element_bytes(job.dtype)), width(kChunkBytes / bytes), columns(layout.columns),
      mapping(arguments.mapping), scratch(job.scratch) {}

bool RowCall::fits(Holder holder) const { return columns <= longest_row(facts, job.dtype, device, holder); }

Refusal RowCall::open(Holder holder) {
    const Layout::Dim& along = layout.dims[0];
    if (along.kept || along.size != columns) return "a row is not one run of memory";
    if (!fits(holder))
        return holder == Holder::team ? "a row does not fit on chip" : "a row does not fit in registers";
    if (layout.rank > kOuterRows + 1 || layout.rows == 0 || layout.rows > kMostRows)
        return "the rows are too many, or have too many dimensions";
    int lead = 0;
    unsigned askew = 0;
    for (int i = facts.results; i < facts.side_results && realigns; ++i)
        lead = layout.arrays[i].data ? i : lead;
    for (int i = 0; i < facts.sums; ++i) {
        const Array& array = layout.arrays[i];
        for (int dim = 0; dim < layout.rank; ++dim) {
            if (std::llabs(layout.dims[dim].strides[i]) > INT32_MAX / (dim ? 1 : width))
                return "a stride has over 32 bits";
        }
        if (facts.is_full(i)) {
            if (i >= facts.results && !array.data) continue;
            if (!array.data || array.dtype != job.dtype || along.strides[i] != 1)
                return "a row is not one run of memory";
            if (layout.lies_alike(i, lead, 1, width)) continue;
            if (!realigns || i >= facts.results)
                return "the tensors' rows are not cut alike by 16-byte boundaries";
            askew |= 1u << i;
        } else if (i >= facts.indices && i < facts.integers) {
            if (along.strides[i] != 1) return "an index does not count along the row";
        } else if (i >= facts.side_results && i < facts.row_results) {
            if (array.data &&
                (array.is_blended() || along.strides[i] != 1 || !layout.lies_alike(i, lead, 1, width)))
                return "a result of one byte an element is blended, or does not lie as the input does";
        } else if (i >= facts.row_results && array.is_byte_float()) {
            continue;
        } else if ((i < facts.row_integers || i >= facts.results) && !array.has_type_or_float32(job.dtype)) {
            return "a tensor has neither the call's type nor float32";
        }
    }

    const auto merit = [&](const Layout::Dim& dim) {
        const auto is_zero = [](Index stride) { return stride == 0; };
        return std::pair(std::all_of(dim.strides + facts.sides, dim.strides + facts.indices, is_zero) &&
                             std::all_of(dim.strides + facts.sums, dim.strides + facts.end, is_zero),
                         dim.size);
    };
    const Layout::Dim* const end = layout.dims + layout.rank;
    const Layout::Dim* walked =
        std::max_element(&along + 1, end, [&](const auto& a, const auto& b) { return merit(a) < merit(b); });
    dims[kColumns] = &along, dims[kWalkedRows] = walked == end ? &kNoDim : walked,
    dims[kInnerRows] = dims[kOuterRows] = &kNoDim;
    for (const Layout::Dim* dim = &along + 1; dim < end; ++dim) {
        if (dim == walked) continue;
        if (dims[kOuterRows] != &kNoDim) dims[kInnerRows] = dims[kOuterRows];
        dims[dim < walked && dims[kInnerRows] == &kNoDim ? kInnerRows : kOuterRows] = dim;
    }
    walks_alike = merit(*dims[kWalkedRows]).first;
    has_edges = columns % width || !layout.lies_alike(lead, -1, 1, width);
    period = width / std::gcd<Index>(width, dims[kWalkedRows]->strides[lead]);

    job.prepare(arguments);
    for (int i = 0; i < facts.sums; ++i) {
        for (int dim = kColumns; dim <= kOuterRows; ++dim)
            arguments.operands[i].strides[dim] = dims[dim]->strides[i];
    }
    mapping.lead = lead, mapping.askew = askew;
    mapping.columns = extent_of(columns);
    mapping.inner_rows = extent_of(dims[kInnerRows]->size);
    mapping.rows = int(dims[kWalkedRows]->size), mapping.outer_rows = int(dims[kOuterRows]->size);
    mapping.has_fixed_rows = layout.rank > 2;

    most_groups = kMostRows;
    const Index partial_rows = most_partial_rows(facts, job.dtype, layout.rows, columns, device);
    for (int i = facts.sums; i < facts.end; ++i) {
        if (!layout.arrays[i].data) continue;
        arguments.operands[i].data = scratch.take(partial_rows * partial_pitch(columns) * sizeof(float));
        if (!arguments.operands[i].data) return "there is no workspace for partial sums";
        most_groups = partial_rows / (layout.rows / mapping.rows);
    }
    return nullptr;
}

bool RowCall::rows_adjoin() const {
    for (int i = 0; i < facts.row_results; ++i) {
        if (facts.is_full(i) && layout.arrays[i].data && dims[kWalkedRows]->strides[i] != columns)
            return false;
    }
    return !mapping.has_fixed_rows && layout.arrays[0].element_address() % width == 0;
}

bool RowCall::sides_lie_in_chunks() const {
    for (int i = facts.sides; i < facts.indices; ++i) {
        const Array& side = layout.arrays[i];
        if (has_edges || !side.data || side.dtype != job.dtype || dims[kColumns]->strides[i] != 1 ||
            !layout.lies_alike(i, -1, 1, width))
            return false;
    }
    return true;
}

Grid RowCall::share_rows(int elements, int fewest_lanes, bool fewest_blocks) {
    const auto block_threads = [&](Index usual) {
        return choice.block_threads > 0
                   ? std::min<Index>(round_up(choice.block_threads, device.wave_size), kRowThreads)
                   : usual;
    };
    const Index chunks = columns / width;
    if (choice.row_lanes > 0) fewest_lanes = choice.row_lanes;
    if (has_few_rows()) fewest_lanes = kRowThreads;
    Index threads = std::max(ceil_div(chunks, elements / width), std::min<Index>(chunks, fewest_lanes));
    if (has_edges) threads = std::max<Index>(threads, 2 * (width - 1));

    // Small blocks fill a unit better than large ones, and a long row does best in the largest cluster.
    Index tiles = ceil_div(threads, block_threads(kSmallBlock));
    if (tiles > (choice.block_threads ? device.max_cluster : std::min(kLargeCluster, device.max_cluster)))
        tiles = device.max_cluster;
    if (threads <= block_threads(has_few_rows() ? kRowThreads : kSmallBlock)) tiles = 1;
    if (fewest_blocks) tiles = ceil_div(threads, kRowThreads);

    const bool fits_a_wave = threads <= device.wave_size;
    const int lanes =
        int(fits_a_wave ? ceil_power_of_two(threads) : round_up(ceil_div(threads, tiles), device.wave_size));
    return share_among(tiles, lanes, fits_a_wave ? block_threads(128) / lanes : 1);
}

Grid RowCall::share_among(Index tiles, Index lanes, Index slots) {
    mapping.tiles = extent_of(tiles), mapping.lanes = int(lanes), mapping.slots = int(slots);
    mapping.adjacent_bits = ceil_log2(mapping.lanes);
    const Index mailbox_bytes = 4 * facts.terms * kMailboxPlaces * sizeof(float);
    return {0, unsigned(mapping.lanes * mapping.slots), unsigned(kChunkBytes + mailbox_bytes),
            unsigned(tiles)};
}

Refusal RowCall::cover_rows(KernelAddress address, int elements, int most_tiles, Grid& grid) {
    if (has_short_rows()) return "the rows are short";
    if (!sides_lie_in_chunks()) return "a weight does not lie in chunks of the call's type";
    if (mapping.rows > most_groups) return "there is no room for each row's partial sums";
    grid = share_rows(elements, columns > 4 * width ? 4 : 2);
    const Index blocks = ceil_div(layout.rows, mapping.slots) * grid.cluster;
    if (int(grid.cluster) > most_tiles || mapping.lanes > kRowThreads ||
        resident_blocks(device, address, grid) < int(grid.cluster))
        return "a row takes too many threads";
    if (blocks * grid.threads > INT32_MAX) return "the rows take too many threads";
    grid.blocks = unsigned(blocks);
    mapping.groups = extent_of(mapping.rows);
    return nullptr;
}

void RowCall::run(KernelAddress address, const Grid& grid, Index groups) {
    Addends folds[kMaxOperands];
    int count = 0;
    for (int i = facts.sums; i < facts.end; ++i) {
        Operand& partials = arguments.operands[i];
        if (!partials.data) continue;
        partials.data += layout.arrays[mapping.lead].element_address() % 4 * sizeof(float);
        Addends& fold = folds[count++];
        fold.source = {partials.data, DType::float32, 0, 1, 0}, fold.target = layout.arrays[i];
        fold.add({columns, 1, dims[kColumns]->strides[i]});
        Index reach = columns;
        for (const RowDim dim : {kInnerRows, kWalkedRows, kOuterRows}) {
            const Index size = dim == kWalkedRows ? groups : dims[dim]->size;
            partials.strides[dim] = round_up(reach, 4) + (dims[dim]->strides[mapping.lead] & 3);
            fold.add({size, partials.strides[dim], dims[dim]->strides[i]});
            reach = size * partials.strides[dim];
        }
    }
    job.start(address, grid, &arguments);
    launch_folds(folds, count, DType::float32, job.how, scratch);
}

} // namespace opsmith
