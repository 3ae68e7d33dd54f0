// What the threads of a team do together: rank a row's elements, and combine the values of its places.
#pragma once

#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

// Takes a row's largest elements one after another. Ties go to the lower column, and NaN is largest.
template <int kBatch, int kUnrolled> struct Ranking {
    static constexpr unsigned kColumnBits = kLongestRanking - 1;

    unsigned* keys; // this thread's, kDirectThreads apart
    int lane, lanes, turns;
    unsigned low_bits = 0;

    OPSMITH_DEVICE unsigned& key(int turn, int k) const { return keys[(turn * kBatch + k) * kDirectThreads]; }

    // Keys compare as their values do, and 0 is below all.
    OPSMITH_DEVICE void enter(int turn, int k, float value, bool exists) {
        const unsigned bits = bit_cast<unsigned>(value), size = bits & 0x7fffffff;
        const unsigned own = value != value ? ~kColumnBits
                             : value < 0    ? 0x80000000 - size
                                            : 0x80000000 | size;
        key(turn, k) = exists ? own : 0, low_bits |= bits;
    }

    // Values of 16 bits leave room for the column, and a word then takes a third of the instructions.
    OPSMITH_DEVICE int column_at(int place, int places) const {
        return largest(low_bits & kColumnBits, wave_size()) ? select<Word, 32>(place, places)
                                                            : select<unsigned, 0>(place, places);
    }

  private:
    struct LargestKey {
        static constexpr int kTerms = 1;
        template <class Bits> static OPSMITH_DEVICE Bits combine(int, Bits a, Bits b) {
            return b > a ? b : a;
        }
    };

    template <class Bits> static OPSMITH_DEVICE Bits largest(Bits own, int lanes) {
        reduce_in_wave<LargestKey>(&own, lanes);
        return own;
    }

    template <class Bits, int kKeyShift> OPSMITH_DEVICE int select(int place, int places) const {
        Bits last = 0, found = 0;
        OPSMITH_ROLLED for (int rank = 0; rank < places; ++rank) {
            // Less the last one taken, those below it wrap round to the top, and keep their order.
            Bits step = 0;
            const auto consider = [&](int turn) OPSMITH_INLINE {
                for_each<kBatch>([&](int k) OPSMITH_INLINE {
                    const unsigned column = (turn * lanes + lane) * kBatch + k;
                    const Bits own = (Bits(key(turn, k)) << kKeyShift | (column ^ kColumnBits)) - last;
                    step = own > step ? own : step;
                });
            };
            if constexpr (kUnrolled > 1) {
                for_each<kUnrolled>(consider);
            } else {
                OPSMITH_IN_FOURS for (int turn = 0; turn < turns; ++turn) consider(turn);
            }
            last += largest(step, lanes);
            found = rank == place ? last : found;
        }
        return int(~found & kColumnBits);
    }
};

// A member of the maths. A value that each place has is put in a slot of shared memory, and read by all.
template <class Real> struct Places {
    int first_thread, count;

    // Every thread of the block calls it together. It returns the slot.
    OPSMITH_DEVICE Index share(Index slot, Real value) const {
        at(slot, threadIdx.x - first_thread) = value;
        __syncthreads();
        return slot;
    }
    OPSMITH_DEVICE Index share_index(Index slot, Index index) const {
        return share(slot, Integers::pack<Real>(index));
    }

    template <class Monoid> OPSMITH_DEVICE Real total(Monoid, Index slot) const {
        Real total = at(slot, 0);
        for_each_place([&](int place) OPSMITH_INLINE {
            total = place ? Monoid::combine(total, at(slot, place)) : total;
        });
        return total;
    }

    OPSMITH_DEVICE Real sum_where(Index values, Index indices, Index target) const {
        Real sum = 0;
        for_each_place([&](int place) OPSMITH_INLINE {
            const bool is_here = int(Integers::unpack(at(indices, place))) == int(target);
            sum = Precise<Real>::select(is_here, sum + at(values, place), sum);
        });
        return sum;
    }

  private:
    template <class Visit> OPSMITH_DEVICE void for_each_place(Visit visit) const {
        if constexpr (kSpecialised) {
            for_each<OPSMITH_FIXED_UP_TO(kMostPlaces, TeamMapping, places)>(visit);
        } else {
            OPSMITH_ROLLED for (int place = 0; place < count; ++place) visit(place);
        }
    }

    OPSMITH_DEVICE Real& at(Index slot, int place) const {
        return reinterpret_cast<Real*>(shared_memory())[int(slot) * kDirectThreads + first_thread + place];
    }
};

} // namespace opsmith
