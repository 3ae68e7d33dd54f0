// Totals over the threads that share a row: within a block, and across a cluster.
#pragma once

#include "device/cluster.h"
#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

// The seats lie in shared memory as [term][row][seat]. No two stages have the same, so a stage need not
// wait for the last one's totals to be read.
template <class Real> struct Team {
    const TileMapping& mapping;
    int row, member; // within the block, and among the threads of that row
    bool is_in_box;

    // A row has a further seat for its cluster's total. An odd pitch spreads the rows over the banks.
    OPSMITH_DEVICE Real* seats_of(int term, int of_row) const {
        return reinterpret_cast<Real*>(shared_memory() + mapping.seats_start) +
               (term * mapping.block_rows + of_row) * ((mapping.seats + mapping.clustered) | 1);
    }

    // Leaves each row's totals in its first seats.
    template <class Stage> OPSMITH_DEVICE void reduce_seats(int first_term) const {
        const int helper = threadIdx.x & (mapping.helpers - 1), bits = lowest_bit(mapping.helpers);
        OPSMITH_ROLLED for (int first = 0; first < mapping.block_rows; first += blockDim.x >> bits) {
            const int helped = first + (threadIdx.x >> bits),
                      seats = helped < mapping.block_rows ? mapping.seats : 0;
            Real totals[Stage::kTerms];
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::template identity<Real>(t);
            OPSMITH_ROLLED for (int seat = helper; seat < seats; seat += mapping.helpers)
                OPSMITH_EACH(t, Stage::kTerms) totals[t] =
                    Stage::combine(t, totals[t], seats_of(first_term + t, helped)[seat]);
            reduce_in_wave<Stage>(totals, mapping.helpers);
            if (seats && helper == 0)
                OPSMITH_EACH(t, Stage::kTerms) seats_of(first_term + t, helped)[0] = totals[t];
        }
    }

    template <class Stage> OPSMITH_DEVICE void reduce_cluster([[maybe_unused]] int first_term) const {
#if defined(OPSMITH_CLUSTERS)
        if (sizeof(Real) != 4) return;
        Cluster::sync();
        OPSMITH_ROLLED for (int helped = threadIdx.x; helped < mapping.block_rows; helped += blockDim.x) {
            OPSMITH_EACH(t, Stage::kTerms) {
                Real* const seats = seats_of(first_term + t, helped);
                Real total = Cluster::read(seats, 0);
                OPSMITH_IN_FOURS for (int block = 1; block < int(mapping.shares.size); ++block) total =
                    Stage::combine(t, total, Real(Cluster::read(seats, block)));
                seats[mapping.seats] = total;
            }
        }
#endif
    }

    // Replaces a thread's totals by those of its row.
    template <class Stage> OPSMITH_DEVICE void reduce(int first_term, Real* totals) const {
        if (mapping.group > 1) reduce_in_wave<Stage>(totals, mapping.group);
        if (mapping.seats == 1 && !mapping.clustered) return;
        if (is_in_box && (member & (mapping.group - 1)) == 0)
            OPSMITH_EACH(t, Stage::kTerms)
                seats_of(first_term + t, row)[member >> lowest_bit(mapping.group)] = totals[t];
        if (mapping.seats > 1) {
            __syncthreads();
            reduce_seats<Stage>(first_term);
        }
        if (mapping.clustered) reduce_cluster<Stage>(first_term);
        __syncthreads();
        if (is_in_box)
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = seats_of(first_term + t, row)[mapping.clustered ? mapping.seats : 0];
    }

    // No block may leave while another reads its seats.
    OPSMITH_DEVICE void close() const {
#if defined(OPSMITH_CLUSTERS)
        if (mapping.clustered) Cluster::meet();
#endif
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
