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

  public:
    OPSMITH_DEVICE Prefetch(char* shared, int rows)
        : ring(shared + threadIdx.x / 32 * rows * kChunks * kWaveBytes + threadIdx.x % 32 * kChunkBytes),
          rows(rows) {}
    OPSMITH_DEVICE int depth() const { return rows; }

    OPSMITH_DEVICE void request(int chunk, const char* address) {
        copy_async(place(chunk), address, kChunkBytes);
    }
    OPSMITH_DEVICE void end_row() {
        asm volatile("cp.async.commit_group;" ::: "memory");
        next = next + 1 == rows ? 0 : next + 1;
    }
    OPSMITH_DEVICE void take_row(Chunk* chunks) const {
        static_assert(kMaxPrefetchRows == 4);
        if (rows == 1) asm volatile("cp.async.wait_group 0;" ::: "memory");
        if (rows == 2) asm volatile("cp.async.wait_group 1;" ::: "memory");
        if (rows == 3) asm volatile("cp.async.wait_group 2;" ::: "memory");
        asm volatile("cp.async.wait_group 3;" ::: "memory");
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
    OPSMITH_DEVICE void request(int chunk, const char* address) { next[chunk] = load_chunk(address); }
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
