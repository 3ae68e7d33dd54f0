// Blocks that share memory, and copies to shared memory in the background. Only NVIDIA cards have either.
#pragma once

#include "arguments.h"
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
OPSMITH_DEVICE void copy_async(char* shared, const char* source) {
    const unsigned target = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source) : "memory");
}
OPSMITH_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Closes a group of copies.
OPSMITH_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for the first of so many `groups` that may be under way, or for more if they are over four.
OPSMITH_DEVICE void await_oldest_copies(int groups) {
    if (groups == 1) asm volatile("cp.async.wait_group 0;" ::: "memory");
    if (groups == 2) asm volatile("cp.async.wait_group 1;" ::: "memory");
    if (groups == 3) asm volatile("cp.async.wait_group 2;" ::: "memory");
    asm volatile("cp.async.wait_group 3;" ::: "memory");
}
#else
OPSMITH_DEVICE void await_copies() {}
OPSMITH_DEVICE void commit_copies() {}
OPSMITH_DEVICE void await_oldest_copies(int) {}
#endif

// Copies the chunk that starts at `byte` of a run of `bytes`. It may reach past either end of the run, but no
// further than a 16-byte boundary, so it stays in the same page.
OPSMITH_DEVICE void copy_chunk(char* shared, const char* run, int byte, int bytes,
                               [[maybe_unused]] bool is_whole) {
#if defined(OPSMITH_ASYNC_COPY)
    if (is_whole) return copy_async(shared + byte, run + byte);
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

    // None of these waits for earlier stores, nor makes them visible.
    static OPSMITH_DEVICE void arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
    static OPSMITH_DEVICE void wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
    static OPSMITH_DEVICE void meet() { arrive(), wait(); }
};

// Posts words into other blocks' shared memory. Each mailbox counts the bytes that have arrived, so that
// no thread has to wait for its earlier stores to global memory, as a cluster barrier would make it.
struct ClusterPost : Cluster {
    unsigned counters;

    // The blocks must meet before any sends.
    OPSMITH_DEVICE void open(int mailboxes) const {
        if (threadIdx.x == 0) {
            OPSMITH_EACH(i, mailboxes)
                asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(counters + kCounterBytes * i));
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    OPSMITH_DEVICE void send(int mailbox, int block, const float* place, float value) const {
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                         remote(local(place), block)),
                     "f"(value), "r"(remote(counters + kCounterBytes * mailbox, block))
                     : "memory");
    }
    OPSMITH_DEVICE void receive(int mailbox, int parity, int bytes) const {
        const unsigned counter = counters + kCounterBytes * mailbox;
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter), "r"(bytes)
                         : "memory");
        }
        unsigned arrived = 0;
        while (!arrived) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, "
                         "1, 0, p; }"
                         : "=r"(arrived)
                         : "r"(counter), "r"(parity)
                         : "memory");
        }
    }
};
#endif

} // namespace opsmith
