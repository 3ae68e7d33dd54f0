// Totals across a cluster. Each row has one block for its owner. Every block sends that its part, and is sent
// the total, so the words that travel do not grow with the cluster.
#pragma once

#include "device/cluster.h"
#include "device/specialised.h"
#include "mapping.h"

namespace opsmith {

#if defined(OPSMITH_CLUSTERS)

OPSMITH_DEVICE ClusterPost post_of(const TileMapping& mapping) {
    return {{}, Cluster::local(shared_memory() + mapping.counters_start)};
}

// Each stage has two mailboxes, which are used once.
template <class Stage> struct Owners {
    enum Mailbox { of_parts, of_totals };

    const TileMapping& mapping;
    int first_term;

    OPSMITH_DEVICE int blocks() const { return int(mapping.shares.size); }
    OPSMITH_DEVICE int last_owned() const { return (1 << mapping.owned_bits) - 1; }

    // Parts lie as [block][owned row], and totals as [row].
    OPSMITH_DEVICE float* words(Mailbox mailbox, int t) const {
        return reinterpret_cast<float*>(shared_memory() + mapping.mail_start) +
               ((2 * (first_term + t) + mailbox) * blocks() << mapping.owned_bits);
    }
    OPSMITH_DEVICE void post(Mailbox mailbox, int block, int place, const float* values) const {
        OPSMITH_EACH(t, Stage::kTerms)
            post_of(mapping).send(2 * Stage::kNumber + mailbox, block, words(mailbox, t) + place, values[t]);
    }
    OPSMITH_DEVICE void await(Mailbox mailbox, int rows) const {
        post_of(mapping).receive(2 * Stage::kNumber + mailbox, 0, rows * Stage::kTerms * sizeof(float));
    }

    OPSMITH_DEVICE void send(int row, const float* parts) const {
        post(of_parts, row >> mapping.owned_bits,
             (Cluster::rank() << mapping.owned_bits) + (row & last_owned()), parts);
    }

    // A thread adds up one row for one block.
    OPSMITH_DEVICE void answer() const {
        const int first_row = Cluster::rank() << mapping.owned_bits,
                  owned = ::min(mapping.seating.rows - first_row, 1 << mapping.owned_bits);
        if (owned <= 0 || threadIdx.x >= blocks() << mapping.owned_bits) return;
        await(of_parts, blocks() * owned);
        OPSMITH_ROLLED for (int task = threadIdx.x; task < blocks() << mapping.owned_bits;
                            task += blockDim.x) {
            const int own = task & last_owned();
            if (own >= owned) continue;
            float totals[Stage::kTerms];
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = words(of_parts, t)[own];
            OPSMITH_FOLDED for (int block = 1; block < blocks(); ++block) {
                OPSMITH_EACH(t, Stage::kTerms)
                    totals[t] =
                        Stage::combine(t, totals[t], words(of_parts, t)[(block << mapping.owned_bits) + own]);
            }
            post(of_totals, task >> mapping.owned_bits, first_row + own, totals);
        }
    }

    OPSMITH_DEVICE void receive(int row, float* totals) const {
        await(of_totals, mapping.seating.rows);
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = words(of_totals, t)[row];
    }
};

#endif

// A block may send only once all have opened their mailboxes, and leave only once all have their totals. It
// announces each early, and waits late.
struct Membership {
    const TileMapping& mapping;

#if defined(OPSMITH_CLUSTERS)
    OPSMITH_DEVICE void open(int stages) const {
        if (mapping.clustered) post_of(mapping).open(2 * stages), Cluster::arrive();
    }
    OPSMITH_DEVICE void finish() const {
        if (mapping.clustered) Cluster::arrive();
    }
    OPSMITH_DEVICE void close() const {
        if (mapping.clustered) Cluster::wait();
    }
#else
    OPSMITH_DEVICE void open(int) const {}
    OPSMITH_DEVICE void finish() const {}
    OPSMITH_DEVICE void close() const {}
#endif
};

} // namespace opsmith
