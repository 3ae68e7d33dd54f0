// Copies a tile between a tensor and shared memory, run by run and in whole chunks.
#pragma once

#include "cursor.h"
#include "device/cluster.h"

namespace opsmith {

struct TileCopy {
    // The bytes of a run at which one thread moves something.
    struct Range {
        int first, end, step;
    };

    const Operand& operand;
    char* data;
    const Buffer& buffer;
    const TileTable& table;
    int i;

    // Calls move(run in the tensor, its shared address, byte, the run's bytes) for each byte of
    // range(bytes before the run's first 16-byte boundary, the run's bytes, this thread's lane).
    template <bool kIsHot, class RangeOf, class Move>
    OPSMITH_DEVICE void for_bytes(RangeOf range_of, Move move) const {
        const auto [group, lane] = divide(int(threadIdx.x), buffer.lanes);
        const int runs = table.extents[buffer.copy_dim] - group, groups = in_each_lane(buffer.groups);
        if (group >= groups || runs <= 0) return;
        int bytes = buffer.unit_bytes;
        OPSMITH_EACH(k, kTileDims) bytes *= table.extents[buffer.run_dims[k]];
        const int stride = in_each_lane(int(operand.strides[buffer.copy_dim]) * buffer.element_bytes),
                  pitch = in_each_lane(buffer.strides[buffer.copy_dim]);
        const Index leap = multiply_add(groups, stride, 0);
        Index first = multiply_add(group, stride, table.origins[i].offset * buffer.element_bytes);
        int address = table.origins[i].address + group * pitch;
        OPSMITH_ROLLED for (int planes = table.extents[buffer.plane_dim]; planes > 0; --planes) {
            if (buffer.goes_across) {
                const Range range = range_of(-address & (kChunkBytes - 1), bytes, lane);
                OPSMITH_ROLLED for (int byte = range.first; byte < range.end; byte += range.step) {
                    Index source = first;
                    int place = address;
                    repeat_while<kIsHot>(runs, groups, [&](int) OPSMITH_INLINE {
                        move(data + source, place, byte, bytes);
                        source += leap, place += groups * pitch;
                    });
                }
            } else {
                Index source = first;
                OPSMITH_ROLLED for (int run = 0, place = address; run < runs;
                                    run += groups, place += groups * pitch, source += leap) {
                    const Range range = range_of(-place & (kChunkBytes - 1), bytes, lane);
                    repeat_while<kIsHot>(range.end - range.first, range.step, [&](int passed) OPSMITH_INLINE {
                        move(data + source, place, range.first + passed, bytes);
                    });
                }
            }
            first += operand.strides[buffer.plane_dim] * buffer.element_bytes,
                address += buffer.strides[buffer.plane_dim];
        }
    }

    // For 0, step, 2 step, ... below `end`. A compiler would divide to unroll this.
    template <bool kInFours, class Body>
    static OPSMITH_DEVICE void repeat_while(int end, int step, Body body) {
        int passed = 0;
        OPSMITH_ROLLED for (; kInFours && passed + 3 * step < end; passed += 4 * step) OPSMITH_EACH(k, 4)
            body(passed + k * step);
        OPSMITH_ROLLED for (; passed < end; passed += step) body(passed);
    }

    template <class Bits> static OPSMITH_DEVICE void copy(char* target, const char* source) {
        *reinterpret_cast<Bits*>(target) = *reinterpret_cast<const Bits*>(source);
    }

    // The copies may go on in the background, until await_copies().
    OPSMITH_DEVICE void request() const {
        const int lanes = in_each_lane(buffer.lanes.size), size = buffer.element_bytes;
        if (!is_seldom(buffer.has_gaps)) {
            return for_bytes<true>(
                [&](int head, int bytes, int lane) OPSMITH_INLINE {
                    return Range{lane * kChunkBytes - (-head & (kChunkBytes - 1)), bytes,
                                 lanes * kChunkBytes};
                },
                [&](char* run, int place, int byte, int bytes)
                    OPSMITH_INLINE { copy_chunk(at_shared_address(place), run, byte, bytes); });
        }
        for_bytes<false>([&](int, int bytes, int lane)
                             OPSMITH_INLINE { return Range{lane * size, bytes, lanes * size}; },
                         [&](char* run, int place, int byte, int) OPSMITH_INLINE {
                             char *const target = at_shared_address(place + byte),
                                         *const source = run + byte * operand.strides[buffer.run_dims[0]];
                             if (size & 1) copy<unsigned char>(target, source);
                             if (size & 2) copy<unsigned short>(target, source);
                             if (size & 4) copy<unsigned>(target, source);
                             if (size & 8) copy<unsigned long long>(target, source);
                         });
    }

    // The whole chunks of each run, and then the elements at its two ends.
    template <class Bits> OPSMITH_DEVICE void write_back() const {
        constexpr int kSize = sizeof(Bits);
        const int lanes = in_each_lane(buffer.lanes.size);
        const auto middle = [](int head, int bytes)
                                OPSMITH_INLINE { return bytes > head ? (bytes - head) & -kChunkBytes : 0; };
        for_bytes<true>(
            [&](int head, int bytes, int lane) OPSMITH_INLINE {
                return Range{head + lane * kChunkBytes, head + middle(head, bytes), lanes * kChunkBytes};
            },
            [&](char* run, int place, int byte, int)
                OPSMITH_INLINE { store_chunk(run + byte, load_chunk(at_shared_address(place + byte))); });
        if (!buffer.has_edges) return;
        for_bytes<false>(
            [&](int head, int bytes, int lane)
                OPSMITH_INLINE { return Range{lane * kSize, bytes - middle(head, bytes), lanes * kSize}; },
            [&](char* run, int place, int edge, int bytes) OPSMITH_INLINE {
                const int head = -place & (kChunkBytes - 1),
                          byte = edge < head ? edge : edge + middle(head, bytes);
                copy<Bits>(run + byte, at_shared_address(place + byte));
            });
    }
};

} // namespace opsmith
