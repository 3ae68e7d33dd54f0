// Totals over a team of blocks. They are passed on while the threads that hold the row go on to later rows.
//
// Totals travel as letters: words that carry the number of their turn, so that they need neither a barrier
// nor a fence. Each wave posts its own in shared memory. One courier wave adds those up and posts the block's
// in global memory, and another adds up the team's and posts them back.
//
// A wave goes on only with the totals of an earlier turn. So none is far enough ahead of any other to
// overwrite a letter that is still to be read, kMailTurns later.
#pragma once

#include "device/reduce.h"
#include "mapping.h"

namespace opsmith {

// The terms of all stages travel together, as those of one.
template <int a, unsigned b, class... First, int c, unsigned d, class... Second>
OPSMITH_DEVICE Stage<0, 0, First..., Second...> operator+(Stage<a, b, First...>, Stage<c, d, Second...>) {
    return {};
}
template <class... Each> OPSMITH_DEVICE auto joined(StageList<Each...>) { return (Each{} + ...); }

template <class Stages> class Couriers {
    using Letter = volatile unsigned long long;
    using AllStages = decltype(joined(Stages{}));
    static constexpr int kTerms = Stages::kTerms;

    // Letters lie as [turn][term][sender].
    struct Mailbox {
        Letter* letters;
        int places;

        OPSMITH_DEVICE Letter& at(int turn, int term, int sender) const {
            return letters[((turn & (kMailTurns - 1)) * kTerms + term) * places + sender];
        }
        // The totals over this wave of its lanes' `parts`.
        OPSMITH_DEVICE void post(int turn, int sender, float* parts) const {
            reduce_in_wave<AllStages>(parts, wave_size());
            if (threadIdx.x % wave_size() != 0) return;
            OPSMITH_EACH(t, kTerms) at(turn, t, sender) = (0ull + turn) << 32 | bit_cast<unsigned>(parts[t]);
        }
        // Lowers `earliest` to the turn of the letter that is there.
        OPSMITH_DEVICE void read(int turn, int term, int sender, float& value, int& earliest) const {
            const unsigned long long letter = at(turn, term, sender);
            value = bit_cast<float>(unsigned(letter));
            earliest = int(letter >> 32) < earliest ? int(letter >> 32) : earliest;
        }
    };

    const int shared = shared_address();

    OPSMITH_DEVICE Mailbox of_team() const {
        return {reinterpret_cast<Letter*>(at_shared_address(shared)), 1};
    }
    OPSMITH_DEVICE Mailbox of_waves() const {
        return {of_team().letters + kMailTurns * kTerms, kMailboxPlaces};
    }

    // Each lane reads up to kEach senders' letters, and has all its loads under way together.
    template <int kEach>
    static OPSMITH_DEVICE void relay(int turns, Mailbox from, int senders, Mailbox to, int place) {
        OPSMITH_ROLLED for (int turn = 1; turn <= turns; ++turn) {
            float values[kEach][kTerms];
            poll([&]() OPSMITH_INLINE {
                int earliest = turn;
                OPSMITH_EACH(k, kEach) {
                    const int sender = threadIdx.x % wave_size() + k * wave_size();
                    OPSMITH_EACH(t, kTerms) {
                        values[k][t] = AllStages::template identity<float>(t);
                        if (sender < senders) from.read(turn, t, sender, values[k][t], earliest);
                    }
                }
                return earliest == turn;
            });
            OPSMITH_EACH(k, kEach - 1)
                OPSMITH_EACH(t, kTerms) values[0][t] = AllStages::combine(t, values[0][t], values[k + 1][t]);
            to.post(turn, place, values[0]);
        }
    }

  public:
    // Turns count from 1, so the totals of earlier ones seem to have arrived.
    OPSMITH_DEVICE void open() const {
        constexpr int kLetters = kMailTurns * kTerms * (1 + kMailboxPlaces);
        Letter* const letters = of_team().letters;
        OPSMITH_ROLLED for (int i = threadIdx.x; i < kLetters; i += blockDim.x) letters[i] = 0;
        __syncthreads();
    }

    OPSMITH_DEVICE void send(int turn, float* parts) const {
        of_waves().post(turn, threadIdx.x / wave_size(), parts);
    }

    OPSMITH_DEVICE void await(int turn) const {
        poll([&]() OPSMITH_INLINE {
            int earliest = turn;
            float unused;
            OPSMITH_EACH(t, kTerms) of_team().read(turn, t, 0, unused, earliest);
            return earliest == turn;
        });
    }

    // Of a turn that has been awaited.
    OPSMITH_DEVICE float total(int turn, int term) const {
        return bit_cast<float>(unsigned(of_team().at(turn, term, 0)));
    }

    // The life of the waves after the first `lanes` threads.
    OPSMITH_DEVICE void run(const RowMapping& mapping, int turns) const {
        const int blocks = int(mapping.tiles.size), team = blockIdx.x / blocks,
                  waves = mapping.lanes / wave_size();
        const Mailbox of_blocks = {
            reinterpret_cast<Letter*>(mapping.mail) + team * kMailTurns * kTerms * blocks, blocks};
        if (int(threadIdx.x) / wave_size() == waves)
            relay<1>(turns, of_waves(), waves, of_blocks, blockIdx.x % blocks);
        else
            relay<kLargestTeam / 32>(turns, of_blocks, blocks, of_team(), 0);
    }
};

} // namespace opsmith
