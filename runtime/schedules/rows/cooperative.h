// The cooperative schedule: as persistent, but a row is shared by a team of any number of blocks, which meet
// through global memory (couriers.h). So rows of any length up to the whole chip's fill every compute unit.
//
// Such a meeting takes longer than a row does. So rows wait in a queue in shared memory, and in each turn a
// thread sweeps several: the newest for the first stage, and older ones for the later stages and the results.
// A *stint* is a team's walk through rows that are cut alike and have the same weights.
#pragma once

#include "device/platform.h"

#if defined(OPSMITH_AMD)
// Its cards have too little shared memory for the queue.
#define OPSMITH_COOPERATIVE_KERNEL(name, Math, Format) constexpr void (*name)() = nullptr;
#else
#include "couriers.h"
#include "kept_sides.h"

namespace opsmith {

template <class M, class Format> class Cooperative {
    static constexpr int kElements =
        cooperative_elements(M::kFull, M::kSides + M::kSums, kElementBytes<Format>);
    using Held = HeldRow<M, Format, kElements, M::kFull>;
    using Extras = typename Held::Extras;
    using Mail = Couriers<typename M::Stages>;
    static constexpr int kChunks = Held::kChunks, kStages = M::Stages::kCount;

    // The queue lies as [kLanes threads][place][chunk, and then word of the extras][thread]. No thread reads
    // another's.
    static constexpr int kLanes = 32, kWordBytes = kLanes * 4;
    static constexpr int kRowBytes = M::kFull * kChunks * kLanes * kChunkBytes;
    static constexpr int kPlaceBytes =
        kRowBytes + (M::kFull + M::kRowReals + 2 * M::kRowIntegers) * kWordBytes;

    const Mail& mail;
    Held held;
    int turn;
    const int queue = shared_address() + mapping().prefetch_start +
                      threadIdx.x / kLanes * mapping().prefetch_rows * kPlaceBytes;
    int newest = 0; // of the places in the queue

    OPSMITH_DEVICE Cooperative(const RowArguments<M>& arguments, const Mail& mail, int block, int turn)
        : mail(mail), held(arguments, block, true, true), turn(turn) {}
    OPSMITH_DEVICE const RowMapping& mapping() const { return held.mapping(); }
    OPSMITH_DEVICE int stride() const { return int(mapping().groups.size); }

    OPSMITH_DEVICE int place_of(int age) const {
        return newest - age + (newest < age ? mapping().prefetch_rows : 0);
    }

    template <class Stored> OPSMITH_DEVICE Stored* queued(int place, int start) const {
        return reinterpret_cast<Stored*>(
            at_shared_address(queue + threadIdx.x % kLanes * sizeof(Stored) + place * kPlaceBytes + start));
    }
    OPSMITH_DEVICE char* queued_chunk(int place, int chunk) const {
        return reinterpret_cast<char*>(queued<Chunk>(place, chunk * kLanes * kChunkBytes));
    }
    // Calls use(a part of the row's extras, its copy in the queue).
    template <class Use> OPSMITH_DEVICE void with_extras(int place, Use use) {
        unsigned* const words = queued<unsigned>(place, kRowBytes);
        OPSMITH_EACH(i, M::kFull) use(held.extras.edge[i], words[kLanes * i]);
        OPSMITH_EACH(i, M::kRowReals) use(held.extras.of_row.bits[i], words[kLanes * (M::kFull + i)]);
        Index* const integers = queued<Index>(place, kRowBytes + (M::kFull + M::kRowReals) * kWordBytes);
        OPSMITH_EACH(i, M::kRowIntegers) use(held.extras.of_row.integers[i], integers[kLanes * i]);
    }

    OPSMITH_DEVICE void request(int place, Row row) const {
        if (held.exists(row)) {
            OPSMITH_EACH(i, M::kFull) {
                const char* const start = held.first_chunk(i, row);
                OPSMITH_EACH(k, kChunks) {
                    if (k < held.chunk_count)
                        copy_chunk(queued_chunk(place, i * kChunks + k), start + held.bytes_to(k), 0,
                                   kChunkBytes, true);
                }
            }
        }
        commit_copies();
    }

    template <int kSweep, class Stage> OPSMITH_DEVICE void finish(int& first_term) {
        if constexpr (Stage::kNumber < kSweep) {
            float totals[Stage::kTerms];
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = mail.total(turn - (kSweep - Stage::kNumber) * mapping().lag, first_term++);
            held.maths.finish(Stage{}, totals);
        }
    }

    // Takes up the row that is due for a sweep. Its values are cheaper to work out again than to keep.
    // Returns the number of the earlier stages' terms.
    template <int kSweep, class... Stage> OPSMITH_DEVICE int take(StageList<Stage...>) {
        const int place = kSweep ? place_of(kSweep * mapping().lag) : newest;
        if (kSweep > 0) with_extras(place, [](auto& own, auto queued) OPSMITH_INLINE { own = queued; });
        held.extras.of_row.start(*held.arguments, held.maths);
        int first_term = 0;
        (finish<kSweep, Stage>(first_term), ...);
        OPSMITH_EACH(c, M::kFull * kChunks) held.chunks[c] = load_chunk(queued_chunk(place, c));
        return first_term;
    }

    // With so few waves on a unit, a branch costs more than what it skips. So rows that do not exist are
    // swept too.
    template <class Stage> OPSMITH_DEVICE void sweep(float* parts) {
        if (Stage::kNumber == 1) mail.await(turn - mapping().lag);
        const int first_term = take<Stage::kNumber>(typename M::Stages{});
        held.template sweep<Stage, true>(parts + first_term);
    }

    template <class... Stage> OPSMITH_DEVICE void walk(StageList<Stage...> stages) {
        const int trail = kStages * mapping().lag;
        OPSMITH_EACH(place, kRowsAhead) request(place, held.row.after(place * stride()));
        Extras next = {};
        held.fetch(next, held.row);
        if (held.exists(held.row)) KeptSides<M, Format, kElements>{held}.load();

        OPSMITH_ROLLED for (int passed = 0; passed < mapping().turns; ++passed, ++turn) {
            const Row row = held.row.after(passed * stride());
            await_oldest_copies(kRowsAhead);
            held.extras = next;
            with_extras(newest, [](auto own, auto& queued) OPSMITH_INLINE { queued = own; });
            held.fetch(next, row.after(stride()));
            float parts[M::Stages::kTerms];
            (sweep<Stage>(parts), ...);
            mail.send(turn, parts);
            if (kStages == 1) mail.await(turn - mapping().lag);
            if (passed >= trail) take<kStages>(stages), held.write_row(row.after(-trail * stride()));
            request(place_of(trail), row.after(kRowsAhead * stride()));
            newest = newest + 1 == mapping().prefetch_rows ? 0 : newest + 1;
        }
        held.write_sums();
    }

  public:
    static OPSMITH_DEVICE void run(const RowArguments<M>& arguments) {
        const RowMapping& mapping = arguments.mapping;
        const int stints = (mapping.virtual_blocks + gridDim.x - 1 - blockIdx.x) / gridDim.x;
        const Mail mail;
        mail.open();
        if (int(threadIdx.x) >= mapping.lanes) return mail.run(mapping, stints * mapping.turns);
        OPSMITH_ROLLED for (int stint = 0; stint < stints; ++stint) {
            Cooperative(arguments, mail, blockIdx.x + stint * gridDim.x, 1 + stint * mapping.turns)
                .walk(typename M::Stages{});
        }
    }
};

} // namespace opsmith

#define OPSMITH_COOPERATIVE_KERNEL(name, Math, Format)                                                       \
    OPSMITH_KERNEL(name, OPSMITH_BLOCKS_OF(kRowThreads, 1), Math, RowMapping, Cooperative<Math, Format>::run)
#endif
