// Totals over the threads that hold one resident row: part of a wave, a block, or a cluster of blocks.
#pragma once

#include "formats.h"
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
        asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
    }
    OPSMITH_DEVICE void open() const {
        if (threadIdx.x == 0) {
            OPSMITH_EACH(i, 2) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(counters + 8 * i));
        }
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        __syncthreads();
        meet();
    }
    OPSMITH_DEVICE void send(int mailbox, int block, const float* place, float value) const {
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                         remote(local(place), block)),
                     "f"(value), "r"(remote(counters + 8 * mailbox, block))
                     : "memory");
    }
    OPSMITH_DEVICE void receive(int mailbox, int parity, int bytes) const {
        const unsigned counter = counters + 8 * mailbox;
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

// Each wave leaves its total in a mailbox, and each term has two that are used in turn. A wave can only come
// back to one after every wave has passed a later reduction, and so has read it: one barrier is enough.
class Exchange {
    const int lanes, blocks, waves;
    const int places; // in a mailbox: the waves, padded so that they can be read four at a time
    int turn = 0;

    // The first 16 bytes of shared memory are the cluster's counters.
    OPSMITH_DEVICE float* mailbox(int term, int copy) const {
        return reinterpret_cast<float*>(shared_memory() + kChunkBytes) + (2 * term + copy) * places;
    }

#if __CUDA_ARCH__ >= 900
    OPSMITH_DEVICE ClusterPost post() const { return {ClusterPost::local(shared_memory())}; }
#endif

    template <class Stage> OPSMITH_DEVICE void pad(int& first_term) const {
        OPSMITH_EACH(t, Stage::kTerms)
            OPSMITH_EACH(copy, 2) {
                mailbox(first_term + t, copy)[waves + threadIdx.x] = Term<Stage, float>::identity(t);
            }
        first_term += Stage::kTerms;
    }

    template <class Stage>
    OPSMITH_DEVICE void read(float* totals, int first_term, int first, int step) const {
        using Rule = Term<Stage, float>;
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Rule::identity(t);
        OPSMITH_ROLLED for (int place = first; place < places; place += step) {
            OPSMITH_EACH(t, Stage::kTerms) {
                const Chunk four =
                    load_chunk(reinterpret_cast<const char*>(mailbox(first_term + t, turn & 1) + place));
                const float low =
                    Rule::combine(t, element_of<Float32>(four, 0), element_of<Float32>(four, 1));
                const float high =
                    Rule::combine(t, element_of<Float32>(four, 2), element_of<Float32>(four, 3));
                totals[t] = Rule::combine(t, totals[t], Rule::combine(t, low, high));
            }
        }
    }

  public:
    template <class... Stage>
    OPSMITH_DEVICE Exchange(int lanes, int blocks, Stages<Stage...>)
        : lanes(lanes), blocks(blocks), waves(unsigned(blocks * lanes) / wave_size()),
          places((waves + 3) & ~3) {
        [[maybe_unused]] int first_term = 0;
        if (waves + int(threadIdx.x) < places) (pad<Stage>(first_term), ...);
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

    // `first_term` counts the earlier stages' terms, and `thread` counts across the cluster.
    template <class Stage> OPSMITH_DEVICE void reduce(float* totals, int first_term, unsigned thread) {
        if (lanes < wave_size()) return reduce_in_wave<Stage>(totals, 1, lanes);
        reduce_in_wave<Stage>(totals, 1, wave_size());
        if (waves == 1) return;

        const int lane = threadIdx.x % wave_size(), wave = thread / wave_size();
#if __CUDA_ARCH__ >= 900
        if (blocks > 1) {
            OPSMITH_EACH(t, Stage::kTerms) {
                if (lane < blocks)
                    post().send(turn & 1, lane, mailbox(first_term + t, turn & 1) + wave, totals[t]);
            }
            post().receive(turn & 1, turn >> 1 & 1, waves * Stage::kTerms * sizeof(float));
            read<Stage>(totals, first_term, 4 * lane, 4 * wave_size());
            reduce_in_wave<Stage>(totals, 1, wave_size());
        } else
#endif
        {
            if (lane == 0)
                OPSMITH_EACH(t, Stage::kTerms) mailbox(first_term + t, turn & 1)[wave] = totals[t];
            __syncthreads();
            read<Stage>(totals, first_term, 0, 4);
        }
        turn = (turn + 1) & 3;
    }
};

} // namespace opsmith
