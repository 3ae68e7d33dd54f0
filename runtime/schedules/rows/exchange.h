// Totals over the threads that hold one row in registers: part of a wave, a block, or a cluster of blocks.
#pragma once

#include "device/cluster.h"
#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

// The waves of a block leave their totals in one mailbox, and the blocks of a cluster theirs in another.
// Each term has two of either, which are used in turn. A thread can only come back to one after every other
// has passed a later reduction, and so has read it: one barrier is enough.
class Exchange {
    enum Senders { of_block, of_cluster };

    const int lanes, blocks, waves;
    unsigned turn = 0;

    // The first 16 bytes of shared memory are the cluster's counters.
    static OPSMITH_DEVICE float* mailbox(int term, Senders senders, int copy) {
        return reinterpret_cast<float*>(shared_memory() + kChunkBytes) +
               (4 * term + 2 * senders + copy) * kMailboxPlaces;
    }

#if defined(OPSMITH_CLUSTERS)
    OPSMITH_DEVICE ClusterPost post() const { return {{}, Cluster::local(shared_memory())}; }
#endif

    // Places are read four at a time, so those that nobody writes must leave a total as it is.
    template <class Stage> static OPSMITH_DEVICE void pad(Senders senders, int& first_term) {
        OPSMITH_EACH(t, Stage::kTerms)
            OPSMITH_EACH(copy, 2) {
                mailbox(first_term + t, senders, copy)[threadIdx.x] = Stage::template identity<float>(t);
            }
        first_term += Stage::kTerms;
    }

    template <class... Stage> static OPSMITH_DEVICE void pad_all(Senders senders, unsigned count) {
        [[maybe_unused]] int first_term = 0;
        if (threadIdx.x >= count && threadIdx.x < kMailboxPlaces) (pad<Stage>(senders, first_term), ...);
    }

    template <class Stage>
    OPSMITH_DEVICE void read(float* totals, int first_term, Senders senders, int count) const {
        if constexpr (!kOnNvidia) {
            // A step between lanes is one instruction there, so each lane reads one place.
            const int places = count > 8 ? 16 : count > 4 ? 8 : count > 2 ? 4 : 2;
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = mailbox(first_term + t, senders, turn & 1)[threadIdx.x & (places - 1)];
            return reduce_in_wave<Stage>(totals, places);
        }
        OPSMITH_EACH(quarter, kMailboxPlaces / 4) {
            if (quarter > 0 && 4 * quarter >= count) break;
            OPSMITH_EACH(t, Stage::kTerms) {
                const float* const places = mailbox(first_term + t, senders, turn & 1) + 4 * quarter;
                const Chunk four = load_chunk(reinterpret_cast<const char*>(places));
                const float low =
                    Stage::combine(t, element_of<Float32>(four, 0), element_of<Float32>(four, 1));
                const float high =
                    Stage::combine(t, element_of<Float32>(four, 2), element_of<Float32>(four, 3));
                const float all = Stage::combine(t, low, high);
                totals[t] = quarter > 0 ? Stage::combine(t, totals[t], all) : all;
            }
        }
    }

  public:
    template <class... Stage>
    OPSMITH_DEVICE Exchange(int lanes, int blocks, StageList<Stage...>)
        : lanes(uniform(lanes)), blocks(blocks), waves(unsigned(this->lanes) / wave_size()) {
        pad_all<Stage...>(of_block, waves);
#if defined(OPSMITH_CLUSTERS)
        if (blocks > 1) {
            pad_all<Stage...>(of_cluster, blocks);
            post().open(2);
            __syncthreads();
            Cluster::meet();
        }
#endif
    }

    // No block may leave while a word that it sent is under way.
    OPSMITH_DEVICE void close() const {
#if defined(OPSMITH_CLUSTERS)
        if (blocks > 1) Cluster::meet();
#endif
    }

    // `first_term` counts the earlier stages' terms.
    template <class Stage> OPSMITH_DEVICE void reduce(float* totals, int first_term) {
        if (kOnNvidia && lanes < wave_size()) return reduce_in_wave<Stage>(totals, lanes);
        reduce_in_wave<Stage>(totals, kOnNvidia ? wave_size() : lanes);
        if (kOnNvidia ? waves * blocks == 1 : waves <= 1) return;

        if (threadIdx.x % wave_size() == 0) {
            OPSMITH_EACH(t, Stage::kTerms)
                mailbox(first_term + t, of_block, turn & 1)[threadIdx.x / wave_size()] = totals[t];
        }
        __syncthreads();
#if defined(OPSMITH_CLUSTERS)
        if (blocks > 1) {
            if (threadIdx.x < blocks) {
                read<Stage>(totals, first_term, of_block, waves);
                OPSMITH_EACH(t, Stage::kTerms) {
                    const float* const place =
                        mailbox(first_term + t, of_cluster, turn & 1) + Cluster::rank();
                    post().send(turn & 1, threadIdx.x, place, totals[t]);
                }
            }
            post().receive(turn & 1, turn >> 1 & 1, blocks * Stage::kTerms * sizeof(float));
            read<Stage>(totals, first_term, of_cluster, blocks);
        } else
#endif
            read<Stage>(totals, first_term, of_block, waves);
        ++turn;
    }
};

} // namespace opsmith
