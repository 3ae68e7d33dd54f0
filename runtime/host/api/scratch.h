// Device memory that a handle keeps, for the calls to which MIOpen's signatures give no workspace.
#pragma once

#include <vector>

#include "api.h"

namespace opsmith {

class HandleScratch {
  public:
    struct Allocator {
        miopenAllocatorFunction allocate;
        miopenDeallocatorFunction free;
        void* context;
    };

    HandleScratch() = default;
    HandleScratch(const HandleScratch&) = delete;
    ~HandleScratch();

    // Each stream has memory of its own, which only grows.
    void* at_least(size_t bytes, void* stream);

    Allocator allocator = {}; // With no functions, the GPU runtime's.

  private:
    struct Block {
        void* memory;
        size_t bytes;
        void* stream;
        Allocator owner;
    };

    // Outgrown blocks stay, since a queued kernel or a captured graph may still use them.
    std::vector<Block> blocks_;
};

} // namespace opsmith
