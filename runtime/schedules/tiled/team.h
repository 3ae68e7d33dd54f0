// Totals over the threads that share a row: within a block, and across a cluster.
#pragma once

#include "device/reduce.h"
#include "owners.h"

namespace opsmith {

// The seats lie in shared memory as [term][row][seat]. No two stages have the same, so a stage need not
// wait for the last one's totals to be read.
template <class Real> struct Team {
    const TileMapping& mapping;
    const Seating& seating;
    int row, member; // within the block, and among the threads of that row
    bool is_in_box;

    // An odd pitch spreads the rows over the banks.
    OPSMITH_DEVICE Real* seats_of(int term, int of_row) const {
        return reinterpret_cast<Real*>(shared_memory() + seating.start) +
               (term * seating.rows + of_row) * (seating.seats | 1);
    }

    // Calls deliver(row, its totals) in one thread for each row.
    template <class Stage, class Deliver>
    OPSMITH_DEVICE void reduce_seats(int first_term, Deliver deliver) const {
        const int helper = threadIdx.x & (seating.helpers - 1), bits = lowest_bit(seating.helpers);
        OPSMITH_ROLLED for (int first = 0; first < seating.rows; first += blockDim.x >> bits) {
            const int helped = first + (threadIdx.x >> bits),
                      seats = helped < seating.rows ? seating.seats : 0;
            Real totals[Stage::kTerms];
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::template identity<Real>(t);
            OPSMITH_ROLLED for (int seat = helper; seat < seats; seat += seating.helpers)
                OPSMITH_EACH(t, Stage::kTerms) totals[t] =
                    Stage::combine(t, totals[t], seats_of(first_term + t, helped)[seat]);
            reduce_in_wave<Stage>(totals, seating.helpers);
            if (seats && helper == 0) deliver(helped, totals);
        }
    }

    template <class Stage> OPSMITH_DEVICE void take_seats(int first_term, const Real* totals) const {
        if (is_in_box && (member & (seating.group - 1)) == 0)
            OPSMITH_EACH(t, Stage::kTerms)
                seats_of(first_term + t, row)[member >> lowest_bit(seating.group)] = totals[t];
        __syncthreads();
    }

    // Replaces a thread's totals by those of its row in this block.
    template <class Stage> OPSMITH_DEVICE void reduce_in_block(int first_term, Real* totals) const {
        if (seating.group > 1) reduce_in_wave<Stage>(totals, seating.group);
        if (seating.seats == 1) return;
        take_seats<Stage>(first_term, totals);
        reduce_seats<Stage>(first_term, [&](int helped, const Real* own) OPSMITH_INLINE {
            OPSMITH_EACH(t, Stage::kTerms) seats_of(first_term + t, helped)[0] = own[t];
        });
        __syncthreads();
        if (is_in_box)
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = seats_of(first_term + t, row)[0];
    }

    // The same, in its cluster if it has one. The first such reduction waits until the mailboxes are open.
    template <class Stage, bool kIsFirst> OPSMITH_DEVICE void reduce(int first_term, Real* totals) const {
#if defined(OPSMITH_CLUSTERS)
        if constexpr (sizeof(Real) == 4) {
            if (mapping.clustered) {
                if (seating.group > 1) reduce_in_wave<Stage>(totals, seating.group);
                const Owners<Stage> owners = {mapping, first_term};
                const auto send = [&](int own, const Real* values)
                                      OPSMITH_INLINE { owners.send(own, values); };
                if (kIsFirst) Cluster::wait();
                if (seating.seats > 1)
                    take_seats<Stage>(first_term, totals), reduce_seats<Stage>(first_term, send);
                else if (is_in_box && member == 0)
                    send(row, totals);
                owners.answer();
                return owners.receive(is_in_box ? row : 0, totals);
            }
        }
#endif
        reduce_in_block<Stage>(first_term, totals);
    }
};

// Adds up kCount values over 2^kSumLaneBits neighbouring threads, with about a shuffle for each.
// Lane l is left with the total of value l % kCount.
template <int kCount, class Real> OPSMITH_DEVICE Real add_up_transposed(Real* values) {
    OPSMITH_UNROLL for (int half = kCount / 2; half > 0; half /= 2) {
        const bool is_upper = in_each_lane(threadIdx.x) & half;
        OPSMITH_EACH(k, kCount / 2) {
            if (k >= half) continue;
            // Read first: a choice between the array's elements would put the array in memory.
            const Real lower = values[k], upper = values[k + half];
            const Real kept = is_upper ? Real(upper) : Real(lower),
                       sent = is_upper ? Real(lower) : Real(upper);
            values[k] = kept + shuffle_xor(sent, half);
        }
    }
    OPSMITH_UNROLL for (int mask = kCount; mask < 1 << kSumLaneBits; mask *= 2) values[0] +=
        shuffle_xor(values[0], mask);
    return values[0];
}

} // namespace opsmith
