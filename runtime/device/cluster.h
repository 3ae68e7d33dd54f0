// Blocks that share memory, and copies to shared memory in the background. Only NVIDIA cards have either.
#pragma once

#include "formats.h"

namespace opsmith {

#if __CUDA_ARCH__ >= 800
#define OPSMITH_ASYNC_COPY

// Only the first `valid` bytes of the chunk are read.
OPSMITH_DEVICE void copy_async(char* shared, const char* source, int valid) {
    const unsigned target = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(valid)
                 : "memory");
}
OPSMITH_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
OPSMITH_DEVICE void await_copies() {}
#endif

// Copies the chunk that starts at `byte` of a run of `bytes`. It may reach past either end of the run, but no
// further than a 16-byte boundary, so it stays in the same page.
OPSMITH_DEVICE void copy_chunk(char* shared, const char* run, int byte, int bytes) {
#if defined(OPSMITH_ASYNC_COPY)
    return copy_async(shared + byte, run + byte, ::min(bytes - byte, kChunkBytes));
#elif defined(OPSMITH_EMULATOR)
    if (byte < 0 || byte + kChunkBytes > bytes) {
        OPSMITH_EACH(i, kChunkBytes)
            shared[byte + i] = byte + i < 0 || byte + i >= bytes ? -1 : run[byte + i];
        return;
    }
#endif
    store_chunk(shared + byte, load_chunk(run + byte));
}

#if __CUDA_ARCH__ >= 900
#define OPSMITH_CLUSTERS

struct Cluster {
    static OPSMITH_DEVICE int rank() {
        int rank;
        asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
        return rank;
    }
    static OPSMITH_DEVICE unsigned local(const void* shared) { return __cvta_generic_to_shared(shared); }
    static OPSMITH_DEVICE unsigned remote(unsigned address, int block) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
        return address;
    }
    static OPSMITH_DEVICE float read(const void* shared, int block) {
        float value;
        asm volatile("ld.shared::cluster.f32 %0, [%1];"
                     : "=f"(value)
                     : "r"(remote(local(shared), block))
                     : "memory");
        return value;
    }

    // sync() also makes what was written before it visible, and so waits for earlier stores. meet() does not.
    static OPSMITH_DEVICE void sync() {
        asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
    static OPSMITH_DEVICE void meet() {
        asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
    }
};
#endif

} // namespace opsmith
