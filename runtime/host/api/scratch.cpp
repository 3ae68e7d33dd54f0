#include "scratch.h"

#include <algorithm>

#include "host/targets/target.h"
#include "status.h"

namespace opsmith {

HandleScratch::~HandleScratch() {
    for (const Block& block : blocks_)
        block.owner.free ? block.owner.free(block.owner.context, block.memory) : free_memory(block.memory);
}

void* HandleScratch::at_least(size_t bytes, void* stream) {
    size_t held = 0;
    for (const Block& block : blocks_) {
        if (block.stream != stream) continue;
        if (block.bytes >= bytes) return block.memory;
        held = block.bytes;
    }
    // Doubling keeps all outgrown blocks together smaller than the last.
    bytes = std::max(bytes, 2 * held);
    blocks_.reserve(blocks_.size() + 1);
    void* const memory =
        allocator.allocate ? allocator.allocate(allocator.context, bytes) : allocate_memory(bytes);
    if (!memory) fail(miopenStatusAllocFailed, "the device has no %zu bytes for the call's workspace", bytes);
    blocks_.push_back({memory, bytes, stream, allocator});
    return memory;
}

} // namespace opsmith
