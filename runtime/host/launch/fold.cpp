#include "fold.h"

#include <algorithm>
#include <cstdlib>

#include "fold_mapping.h"

namespace opsmith {

KernelAddress fold_kernel(DType dtype, bool is_long);

namespace {

// Lets a fold into few results share each among blocks.
constexpr size_t kFoldScratchBytes = 256 << 10;
// So many are added up by one block, in a second launch.
constexpr Index kMostEarlySums = 4 * kFoldBatch * kFoldThreads;
constexpr Index kMostFoldBlocks = Index(1) << 21;

bool have_one_shape(const Addends& a, const Addends& b) {
    return std::equal(a.dims, a.dims + a.rank, b.dims, b.dims + b.rank,
                      [](const Addends::Dim& x, const Addends::Dim& y) {
                          return x.size == y.size && !x.target_stride == !y.target_stride;
                      });
}

// Whether `a` adds up all that `b` does, and more.
bool goes_further(const Addends& a, const Addends& b) {
    return !have_one_shape(a, b) &&
           std::equal(a.dims, a.dims + a.rank, b.dims, b.dims + b.rank, [](const auto& x, const auto& y) {
               return x.size == y.size && (y.target_stride || !x.target_stride);
           });
}

// Makes `first` stop at the shape of `model`, in the scratch, and gives what is left to add up.
bool stop_early(Addends& first, const Addends& model, DType dtype, Scratch& scratch, Addends& rest) {
    Addends shorter = first;
    Index count = 1;
    rest.rank = 0;
    for (int dim = 0; dim < first.rank; ++dim) {
        if (!model.dims[dim].target_stride) continue;
        rest.add(
            {first.dims[dim].size, shorter.dims[dim].target_stride = count, first.dims[dim].target_stride});
        count *= first.dims[dim].size;
    }
    char* const data = count <= kMostEarlySums ? scratch.take(count * element_bytes(dtype)) : nullptr;
    if (!data) return false;
    rest.source = shorter.target = {data, dtype, 0, 1, 0}, rest.target = first.target;
    return first = shorter, true;
}

// The sources, then the targets, with their dimensions sorted and merged.
Layout layout_of(const Addends* list, int count) {
    Layout layout;
    layout.rank = list->rank, layout.count = 2 * count;
    for (int i = 0; i < count; ++i) {
        layout.arrays[i] = list[i].source, layout.arrays[count + i] = list[i].target;
        for (int dim = 0; dim < layout.rank; ++dim) {
            const auto [size, source_stride, target_stride] = list[i].dims[dim];
            Layout::Dim& entry = layout.dims[dim];
            entry.size = size, entry.kept = target_stride != 0;
            entry.strides[i] = source_stride, entry.strides[count + i] = target_stride;
        }
    }
    layout.arrange();
    return layout;
}

// Whether 32 bits are too few to count its elements, with room to spare.
bool is_long(const Layout& layout) {
    Index reach = 0;
    for (const Layout::Dim* dim = layout.dims; dim < layout.dims + layout.rank; ++dim) {
        const auto is_shorter = [](Index a, Index b) { return std::llabs(a) < std::llabs(b); };
        reach +=
            dim->size * std::llabs(*std::max_element(dim->strides, dim->strides + layout.count, is_shorter));
    }
    return std::max(reach, layout.rows * layout.columns) >> 30;
}

FoldArguments arguments_of(const Layout& layout) {
    FoldArguments arguments;
    FoldMapping& mapping = arguments.mapping = {};
    const int count = layout.count / 2;
    const auto operand = [&](int i) -> Operand& {
        return arguments.operands[i < count ? i : kFoldArrays + i - count];
    };
    for (int i = 0; i < layout.count; ++i) {
        const Array& array = layout.arrays[i];
        operand(i) = {array.data, array.dtype, 0, {}, array.alpha, array.beta};
    }
    for (const bool kept : {true, false}) {
        mapping.kept_rank = mapping.rank;
        for (const Layout::Dim* dim = layout.dims; dim < layout.dims + layout.rank; ++dim) {
            if (dim->kept != kept) continue;
            for (int i = 0; i < layout.count; ++i) operand(i).strides[mapping.rank] = dim->strides[i];
            mapping.dims[mapping.rank++] = extent_of(dim->size);
        }
    }
    mapping.arrays = extent_of(count), mapping.shares = extent_of(1);
    mapping.sums = layout.rows, mapping.addends = layout.columns;
    mapping.lanes_first = layout.dims[0].kept || layout.dims[0].size < 8;
    return arguments;
}

void launch_fold(const Layout& layout, DType dtype, const Launch& how, Scratch scratch) {
    FoldArguments arguments = arguments_of(layout);
    FoldMapping& mapping = arguments.mapping;
    const Index count = mapping.arrays.size, bytes = element_bytes(dtype), units = how.device.compute_units;

    // A thread should have about one batch, unless that takes more threads than the device starts quickly.
    const Index fewest_lanes = !mapping.lanes_first ? 1
                               : count * mapping.sums >= 32 * units
                                   ? 32
                                   : std::min<Index>(ceil_power_of_two(mapping.sums), 8);
    const Index room = std::max<Index>(units * how.device.threads_per_unit / 2 / (count * mapping.sums),
                                       mapping.lanes_first ? 1 : 32);
    const Index wanted = mapping.addends <= kFewAddends && mapping.lanes_first
                             ? 1
                             : std::min(ceil_div(mapping.addends, kFoldBatch), room);
    mapping.member_bits = ceil_log2(std::min({wanted * 3 / 4, room / 2 + 1, kFoldThreads / fewest_lanes}));
    const Index members = Index(1) << mapping.member_bits;
    mapping.lane_bits = ceil_log2(
        std::max({fewest_lanes, std::min(256 / members, mapping.sums), how.device.wave_size / members}));

    // A second launch costs about as much as four batches, so it should save twice that.
    const Index shares = std::min<Index>(wanted / members, std::min(scratch.bytes, kFoldScratchBytes) /
                                                               (count * mapping.sums * bytes));
    Addends second[kFoldArrays];
    const Index batches = ceil_div(mapping.addends, members * kFoldBatch);
    const bool is_shared = shares > 4 || (shares > 1 && batches - batches / shares > 8);
    if (is_shared) {
        mapping.shares = extent_of(shares);
        for (int i = 0; i < count; ++i) {
            Operand& target = arguments.operands[kFoldArrays + i];
            second[i].source = {scratch.data + i * shares * mapping.sums * bytes, dtype, 0, 1, 0};
            second[i].target = layout.arrays[count + i];
            Index stride = 1;
            for (int dim = 0; dim < mapping.kept_rank; stride *= mapping.dims[dim++].size) {
                second[i].add({mapping.dims[dim].size, stride, target.strides[dim]});
                target.strides[dim] = stride;
            }
            second[i].add({shares, stride, 0});
            target.data = second[i].source.data, target.dtype = dtype, target.alpha = 1, target.beta = 0;
        }
    }

    if (how.trace) how.trace->offered(kFold, "fold");
    const unsigned threads = members << mapping.lane_bits;
    const Index blocks = count * mapping.shares.size * ceil_div(mapping.sums, Index(1) << mapping.lane_bits);
    for (; mapping.first_block < blocks; mapping.first_block += kMostFoldBlocks) {
        const Grid grid = {unsigned(std::min(blocks - mapping.first_block, kMostFoldBlocks)), threads,
                           unsigned(threads * bytes), 1};
        start_kernel(how, fold_kernel(dtype, is_long(layout)), grid, &arguments, false);
    }
    if (is_shared) launch_folds(second, int(count), dtype, how, {});
}

} // namespace

size_t partial_sum_bytes(int count, Index floats) {
    return count && floats ? count * round_up(floats * sizeof(float), kWorkspaceAlignment) +
                                 std::min<size_t>(kFoldScratchBytes, round_up(floats, kWorkspaceAlignment))
                           : 0;
}

void launch_folds(Addends* list, int count, DType dtype, const Launch& how, Scratch scratch) {
    // A scalar's sum would take two launches of its own. Its first can be that of a weight's.
    Addends rests[kFoldArrays];
    int rest_count = 0;
    for (Addends* own = list; own < list + count && rest_count < kFoldArrays; ++own) {
        const Addends* const model =
            std::find_if(list, list + count, [&](const Addends& other) { return goes_further(*own, other); });
        rest_count += model < list + count && stop_early(*own, *model, dtype, scratch, rests[rest_count]);
    }
    for (int first = 0, together; first < count; first += together) {
        together = 1;
        while (together < std::min(count - first, kFoldArrays) &&
               have_one_shape(list[first], list[first + together]))
            ++together;
        const Layout layout = layout_of(list + first, together);
        if (layout.rows > 0) launch_fold(layout, dtype, how, scratch);
    }
    if (rest_count > 0) launch_folds(rests, rest_count, dtype, how, scratch);
}

} // namespace opsmith
