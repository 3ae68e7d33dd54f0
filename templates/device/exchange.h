// Totals over the threads that hold one resident row: part of a wave, a block, or a cluster of blocks.
#pragma once

#include "reduce.h"

namespace opsmith {

#if __CUDA_ARCH__ >= 900

// Posts words into other blocks' shared memory. Each mailbox counts the bytes that have arrived, so that
// no thread has to wait for its earlier stores to global memory, as a cluster barrier would make it.
struct ClusterPost {
    unsigned counters;

    static OPSMITH_DEVICE unsigned local(const void* shared) { return __cvta_generic_to_shared(shared); }
    static OPSMITH_DEVICE unsigned remote(unsigned address, int block) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
        return address;
    }
    static OPSMITH_DEVICE void meet() {
        asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
    OPSMITH_DEVICE void open() const {
        if (threadIdx.x < 2) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(counters + 8 * threadIdx.x));
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        meet();
    }
    OPSMITH_DEVICE void send(int mailbox, int block, const float* place, float value) const {
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];"
                     ::"r"(remote(local(place), block)), "f"(value), "r"(remote(counters + 8 * mailbox, block))
                     : "memory");
    }
    OPSMITH_DEVICE void receive(int mailbox, int parity, int bytes) const {
        const unsigned counter = counters + 8 * mailbox;
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter), "r"(bytes) : "memory");
        }
        unsigned arrived = 0;
        while (!arrived) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(arrived) : "r"(counter), "r"(parity) : "memory");
        }
    }
};

#endif

// Two mailboxes are used in turn. A wave can only come back to one after every wave has written to the
// other, and so has finished reading this one: one barrier a reduction is enough.
class Exchange {
    float* const mailboxes;
    const int lanes, blocks, waves, mailbox_floats;
    int turn = 0;

#if __CUDA_ARCH__ >= 900
    OPSMITH_DEVICE ClusterPost post() const { return {ClusterPost::local(shared_memory())}; }
#endif

  public:
    OPSMITH_DEVICE Exchange(int lanes, int blocks, int most_terms)
        : mailboxes(reinterpret_cast<float*>(shared_memory() + kChunkBytes)), lanes(lanes), blocks(blocks),
          waves(blocks * lanes / wave_size()), mailbox_floats(waves * most_terms) {
#if __CUDA_ARCH__ >= 900
        if (blocks > 1) post().open();
#endif
    }

    // No block may leave while a word that it sent is under way.
    OPSMITH_DEVICE void close() const {
#if __CUDA_ARCH__ >= 900
        if (blocks > 1) ClusterPost::meet();
#endif
    }

    // `thread` counts across the cluster.
    template <class Stage> OPSMITH_DEVICE void reduce(float* totals, int thread) {
        using Rule = Term<Stage, float>;
        if (lanes < wave_size()) return reduce_in_wave<Stage>(totals, 1, lanes);
        reduce_in_wave<Stage>(totals, 1, wave_size());
        if (waves == 1) return;

        const int lane = threadIdx.x % wave_size();
        float* const mailbox = mailboxes + (turn & 1) * mailbox_floats;
        float* const own = mailbox + unsigned(thread) / wave_size() * Stage::kTerms;
#if __CUDA_ARCH__ >= 900
        if (blocks > 1) {
            if (lane < blocks) OPSMITH_EACH(t, Stage::kTerms) post().send(turn & 1, lane, own + t, totals[t]);
            post().receive(turn & 1, turn >> 1 & 1, waves * Stage::kTerms * sizeof(float));
        } else
#endif
        {
            if (lane == 0) OPSMITH_EACH(t, Stage::kTerms) own[t] = totals[t];
            __syncthreads();
        }
        turn = (turn + 1) & 3;

        // Few waves are added by groups of 8 lanes, which saves shuffles.
        const int readers = waves <= 16 ? 8 : wave_size();
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Rule::identity(t);
        OPSMITH_ROLLED for (int wave = lane & (readers - 1); wave < waves; wave += readers) {
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = Rule::combine(t, totals[t], mailbox[wave * Stage::kTerms + t]);
        }
        reduce_in_wave<Stage>(totals, 1, readers);
    }
};

} // namespace opsmith
