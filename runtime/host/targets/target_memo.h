// Remembers what the runtime has said about a kernel. A hit takes no lock.
#pragma once

#include <stdint.h>

#include <atomic>
#include <forward_list>
#include <mutex>

#include "target.h"

namespace opsmith {

class KernelMemo {
public:
    // Calls `ask` once for each device, kernel and block shape; again only if it threw.
    template <class Ask> int get(int ordinal, KernelAddress kernel, const Grid& grid, Ask ask) {
        Entry wanted{kernel, ordinal, grid.threads, grid.shared_bytes, grid.cluster, 0, nullptr};
        std::atomic<const Entry*>& bucket = buckets_[hash(wanted)];
        if (const Entry* entry = find(bucket, wanted)) return entry->value;

        const std::lock_guard<std::mutex> lock(mutex_);
        if (const Entry* entry = find(bucket, wanted)) return entry->value;
        wanted.value = ask();
        wanted.next = bucket.load(std::memory_order_relaxed);
        bucket.store(&entries_.emplace_front(wanted), std::memory_order_release);
        return wanted.value;
    }

private:
    static constexpr int kBucketBits = 10;

    // Never changed once it is in a bucket.
    struct Entry {
        KernelAddress kernel;
        int ordinal;
        unsigned threads, shared_bytes, cluster;
        int value;
        const Entry* next;
    };

    static size_t hash(const Entry& key) {
        const uint64_t shape = uint64_t(key.shared_bytes) << 32 | key.threads << 8 | key.cluster;
        return (reinterpret_cast<uintptr_t>(key.kernel) ^ shape) * 0x9e3779b97f4a7c15ull >> (64 - kBucketBits);
    }

    static const Entry* find(const std::atomic<const Entry*>& bucket, const Entry& key) {
        for (const Entry* entry = bucket.load(std::memory_order_acquire); entry; entry = entry->next) {
            if (entry->kernel == key.kernel && entry->ordinal == key.ordinal && entry->threads == key.threads &&
                entry->shared_bytes == key.shared_bytes && entry->cluster == key.cluster) {
                return entry;
            }
        }
        return nullptr;
    }

    std::atomic<const Entry*> buckets_[1 << kBucketBits]{};
    std::mutex mutex_;
    std::forward_list<Entry> entries_;
};

} // namespace opsmith
