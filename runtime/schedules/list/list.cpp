// Gathers the dense items of a call over lists into few launches (mapping.h).
#include <string.h>

#include "batch.h"

namespace opsmith {
namespace {

// AMD needs blocks x threads to stay under 2^32.
constexpr Index kMostListBlocks = Index(1) << 22;

Refusal launch_item(const Job& job, KernelAddress address) {
    const Layout& layout = job.layout;
    const Facts& facts = job.kernel.facts;
    if (!job.how.batch) return "the call is not one over lists";
    if (layout.columns == 0) return nullptr;
    for (int i = 0; i < layout.count && layout.columns > 1; ++i) {
        const bool has_one_value = facts.row_reals <= i && i < facts.results;
        if (layout.arrays[i].data && !has_one_value && (layout.rank > 1 || layout.dims[0].strides[i] != 1))
            return "the item is not dense";
    }
    const Index blocks = ceil_div(layout.columns, kListTile);
    if (blocks > kMostListBlocks) return "the item is too long";
    job.how.batch->add(job, address, blocks);
    return nullptr;
}

size_t no_list_scratch(const Facts&, DType, Index, Index, const Device&) { return 0; }

void share_words(const Layout& layout, ListMapping& mapping) {
    mapping.item_words = ListMapping::kAddresses;
    for (int i = 0; i < layout.count; ++i) {
        int same = 0;
        while (layout.arrays[same].data != layout.arrays[i].data) ++same;
        mapping.word_of[i] = same < i ? mapping.word_of[same] : mapping.item_words++;
    }
}

} // namespace

bool ItemBatch::has_room_for(const Arguments<ListMapping>& item, const Job& job, Index blocks) const {
    const ListMapping& mapping = arguments_.mapping;
    bool fits = blocks_ + blocks <= kMostListBlocks &&
                (mapping.items + 1) * mapping.item_words <= kListWords &&
                !memcmp(mapping.word_of, item.mapping.word_of, sizeof mapping.word_of);
    for (int i = 0; i < job.scalars.count; ++i)
        fits &= arguments_.scalars[i].integer == item.scalars[i].integer;
    for (int i = 0; i < job.layout.count; ++i) fits &= arguments_.operands[i].dtype == item.operands[i].dtype;
    return fits;
}

void ItemBatch::add(const Job& job, KernelAddress address, Index blocks) {
    Arguments<ListMapping> item;
    job.prepare(item);
    share_words(job.layout, item.mapping);
    if (blocks_ && !has_room_for(item, job, blocks)) launch(job.how.device, job.how.stream, job.how.trace);
    if (!blocks_) arguments_ = item, address_ = address;

    ListMapping& mapping = arguments_.mapping;
    ListWord* const words = mapping.words + mapping.items++ * mapping.item_words;
    words[ListMapping::kFirstBlock].number = blocks_;
    words[ListMapping::kLength].number = job.layout.columns;
    for (int i = 0; i < job.layout.count; ++i) words[mapping.word_of[i]].address = job.layout.arrays[i].data;
    blocks_ += blocks;
}

void ItemBatch::launch(const Device& device, void* stream, const Trace* trace) {
    if (!blocks_) return;
    const Grid grid = {unsigned(blocks_), kListThreads, 0, 1};
    start_kernel({device, stream, nullptr, 0, nullptr, trace, nullptr, nullptr}, address_, grid, &arguments_,
                 true);
    blocks_ = 0;
}

namespace schedules {
extern const Schedule list = {"list", launch_item, no_list_scratch};
}

} // namespace opsmith
