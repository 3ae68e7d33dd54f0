#include "sort.h"

#include <algorithm>

#include "sort_mapping.h"

namespace opsmith {

KernelAddress sort_kernel(DType dtype, bool merges);

namespace {

constexpr Index kMostSortBlocks = Index(1) << 21;

} // namespace

size_t sort_scratch_bytes(Index rows, Index columns, DType arithmetic) {
    if (columns <= kSortTile) return 0;
    return 2 * round_up(rows * columns * element_bytes(arithmetic), kWorkspaceAlignment);
}

void launch_sort(char* keys, char* order, Index rows, Index columns, DType arithmetic, bool integer_keys,
                 const Launch& how, Scratch scratch) {
    if (rows == 0 || columns == 0) return;
    const Index word = element_bytes(arithmetic);
    const size_t spare_bytes = sort_scratch_bytes(rows, columns, arithmetic);
    char* const spare = scratch.take(spare_bytes);
    if (spare_bytes && !spare) throw Failure(Failure::bad_parm, "the workspace is too small");

    SortArguments arguments = {};
    SortMapping& mapping = arguments.mapping;
    const Index width = std::clamp<Index>(ceil_power_of_two(columns), kSortBatch, kSortTile);
    mapping.pieces = extent_of(ceil_div(columns, width));
    mapping.rows = rows, mapping.columns = columns;
    mapping.width_bits = ceil_log2(width), mapping.integer_keys = integer_keys;
    const Index threads =
        std::clamp<Index>(ceil_power_of_two(rows * width / kSortBatch), how.device.wave_size, kSortThreads);
    const Index blocks = ceil_div(rows, threads * kSortBatch / width) * mapping.pieces.size;
    const unsigned shared_bytes = unsigned(sort_seat(int(threads) * kSortBatch) * (word + sizeof(int)));

    if (how.trace) how.trace->offered(kFold, "sort");
    Operand* const operands = arguments.operands;
    operands[kKeysWritten].data = keys;
    const int merges = ceil_log2(mapping.pieces.size);
    for (int done = 0; done <= merges; ++done) {
        // The launches write to the spare arrays and to the caller's in turn, and end with the caller's.
        const bool to_spare = (merges - done) % 2;
        operands[kKeysRead] = operands[kKeysWritten], operands[kOrderRead] = operands[kOrderWritten];
        operands[kKeysWritten].data = to_spare ? spare : keys;
        operands[kOrderWritten].data = to_spare ? spare + spare_bytes / 2 : order;
        mapping.run = (width << done) / 2;
        for (mapping.first_block = 0; mapping.first_block < blocks; mapping.first_block += kMostSortBlocks) {
            const Grid grid = {unsigned(std::min(blocks - mapping.first_block, kMostSortBlocks)),
                               unsigned(threads), shared_bytes, 1};
            start_kernel(how, sort_kernel(arithmetic, done > 0), grid, &arguments, false);
        }
    }
}

} // namespace opsmith
