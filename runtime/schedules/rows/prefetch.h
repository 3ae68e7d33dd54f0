// A thread's queue of the chunks that it will need for its next rows.
#pragma once

#include "device/cluster.h"
#include "mapping.h"

namespace opsmith {

#if defined(OPSMITH_ASYNC_COPY)

// Several rows deep, in shared memory, filled in the background. No thread reads another's chunks.
template <int kChunks> class Prefetch {
    static constexpr int kWaveBytes = 32 * kChunkBytes;
    char* const ring;
    const int rows;
    int next = 0;

    OPSMITH_DEVICE char* place(int chunk) const { return ring + (next * kChunks + chunk) * kWaveBytes; }
    OPSMITH_DEVICE char* second_place(int chunk) const {
        return place(chunk) + blockDim.x * rows * kChunks * kChunkBytes;
    }
    static OPSMITH_DEVICE int skew_of(const char* address) {
        return reinterpret_cast<Index>(address) & (kChunkBytes - 1);
    }

  public:
    OPSMITH_DEVICE Prefetch(char* shared, int rows)
        : ring(shared + threadIdx.x / 32 * rows * kChunks * kWaveBytes + threadIdx.x % 32 * kChunkBytes),
          rows(rows) {}
    OPSMITH_DEVICE int depth() const { return rows; }

    OPSMITH_DEVICE void request(int chunk, const char* address) { copy_async(place(chunk), address); }

    // A chunk that is askew is the end of an aligned one and the start of the next, in a second ring.
    OPSMITH_DEVICE void request_askew(int chunk, const char* address) {
        const int skew = skew_of(address);
        copy_async(place(chunk), address - skew);
        if (skew) copy_async(second_place(chunk), address - skew + kChunkBytes, skew);
    }
    OPSMITH_DEVICE void realign(int chunk, const char* address, Chunk& taken) const {
        const int skew = skew_of(address);
        const Chunk second = load_chunk(second_place(chunk));
        unsigned words[8];
        OPSMITH_EACH(w, 4) words[w] = taken.word[w], words[4 + w] = second.word[w];
        OPSMITH_EACH(w, 6) words[w] = skew & 8 ? unsigned(words[w + 2]) : unsigned(words[w]);
        OPSMITH_EACH(w, 5) words[w] = skew & 4 ? unsigned(words[w + 1]) : unsigned(words[w]);
        OPSMITH_EACH(w, 4) taken.word[w] = __funnelshift_r(words[w], words[w + 1], 8 * skew);
    }
    OPSMITH_DEVICE void end_row() {
        commit_copies();
        next = next + 1 == rows ? 0 : next + 1;
    }
    OPSMITH_DEVICE void take_row(Chunk* chunks) const {
        await_oldest_copies(rows);
        OPSMITH_EACH(chunk, kChunks) chunks[chunk] = load_chunk(place(chunk));
    }
};

#else

// One row deep, in registers.
template <int kChunks> class Prefetch {
    Chunk next[kChunks] = {};

  public:
    OPSMITH_DEVICE Prefetch(char*, int) {}
    OPSMITH_DEVICE int depth() const { return 1; }
    OPSMITH_DEVICE void request(int chunk, const char* address) {
        if (kOnNvidia)
            next[chunk] = load_chunk(address);
        else
            request_askew(chunk, address);
    }
    // On AMD this is the same one instruction.
    OPSMITH_DEVICE void request_askew(int chunk, const char* address) {
        typedef WholeWords Unaligned __attribute__((aligned(2)));
        if constexpr (kOnNvidia)
            memcpy(next + chunk, address, kChunkBytes);
        else
            next[chunk] = bit_cast<Chunk>(WholeWords(*reinterpret_cast<const Unaligned*>(address)));
    }
    OPSMITH_DEVICE void realign(int, const char*, Chunk&) const {}
    OPSMITH_DEVICE void end_row() {}
    OPSMITH_DEVICE void await() {
        OPSMITH_EACH(chunk, kChunks) keep_packed(next[chunk]);
    }
    OPSMITH_DEVICE void take_row(Chunk* chunks) const {
        OPSMITH_EACH(chunk, kChunks) chunks[chunk] = next[chunk];
    }
};

#endif

} // namespace opsmith
