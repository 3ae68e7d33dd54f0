// Copies a tile between a tensor and shared memory, run by run and in whole chunks.
#pragma once

#include "cursor.h"
#include "device/cluster.h"

namespace opsmith {

struct TileCopy {
    enum class Moves { chunks, edges, gaps };

    // The bytes of a run at which one thread moves something.
    struct Range {
        int first, end, step;
    };

    const Operand& operand;
    char* data;
    const Buffer& buffer;
    const TileTable& table;
    int i, overlap;

    // A run's bytes from `first` to `end` are moved. Whole chunks follow `head`.
    struct Cut {
        int first, head, end;

        OPSMITH_DEVICE int middle() const { return end > head ? (end - head) & -kChunkBytes : 0; }
    };

    OPSMITH_DEVICE bool is_known_whole() const { return kSpecialised && !buffer.has_edges; }

    // Without a loop along the run, the compiler does not keep each of the runs' addresses in registers.
    OPSMITH_DEVICE bool is_known_one_pass(Moves kind, Range range) const {
        const int most_edge_bytes = 2 * (kChunkBytes - buffer.element_bytes);
        return kSpecialised && (kind == Moves::edges ? range.step >= most_edge_bytes : buffer.is_one_pass);
    }

    // The run lies `offset` bytes into the tensor, and at `address` in shared memory.
    OPSMITH_DEVICE Cut cut_of(Index offset, int address, int bytes) const {
        const int head = is_known_whole() ? 0 : -address & (kChunkBytes - 1);
        if (overlap == 0) return {0, head, bytes};
        const int start = int(reinterpret_cast<Index>(data) + offset),
                  shared = bytes - overlap * buffer.element_bytes;
        const int own = -start & (kSectorBytes - 1), next = shared + (-(start + shared) & (kSectorBytes - 1));
        return {table.is_first ? 0 : own, table.is_first ? head : own, table.is_last ? bytes : next};
    }

    // Calls move(run in the tensor, its shared address, byte, cut) for each byte of range_of(cut, lane).
    template <Moves kKind, class RangeOf, class Move>
    OPSMITH_DEVICE void for_bytes(RangeOf range_of, Move move) const {
        constexpr bool kIsHot = kKind == Moves::chunks;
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
                const Cut cut = cut_of(first, address, bytes);
                const Range range = range_of(cut, lane);
                OPSMITH_ROLLED for (int byte = range.first; byte < range.end; byte += range.step) {
                    Index source = first;
                    int place = address;
                    repeat_while<kIsHot>(runs, groups, kKind != Moves::gaps, [&](int passed) OPSMITH_INLINE {
                        if (kSpecialised) // the distances are then constants
                            return move(data + first + Index(passed) * stride, address + passed * pitch, byte,
                                        cut);
                        move(data + source, place, byte, cut);
                        source += leap, place += groups * pitch;
                    });
                    if (is_known_one_pass(kKind, range)) break;
                }
            } else {
                Index source = first;
                OPSMITH_ROLLED for (int run = 0, place = address; run < runs;
                                    run += groups, place += groups * pitch, source += leap) {
                    const Cut cut = cut_of(source, place, bytes);
                    const Range range = range_of(cut, lane);
                    repeat_while<kIsHot>(range.end - range.first, range.step, kIsHot,
                                         [&](int passed) OPSMITH_INLINE {
                                             move(data + source, place, range.first + passed, cut);
                                         });
                }
            }
            first += operand.strides[buffer.plane_dim] * buffer.element_bytes,
                address += buffer.strides[buffer.plane_dim];
        }
    }

    // For 0, step, 2 step, ... below `end`. A compiler would divide to unroll this.
    template <bool kInFours, class Body>
    OPSMITH_DEVICE void repeat_while(int end, int step, [[maybe_unused]] bool has_few_turns,
                                     Body body) const {
        if (kSpecialised && has_few_turns) {
            OPSMITH_FOLDED for (int turn = 0; turn < buffer.turns; ++turn) {
                if (turn * step < end) body(turn * step);
            }
            return;
        }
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
            return for_bytes<Moves::chunks>(
                [&](Cut cut, int lane) OPSMITH_INLINE {
                    return Range{lane * kChunkBytes - (-cut.head & (kChunkBytes - 1)), cut.end,
                                 lanes * kChunkBytes};
                },
                [&](char* run, int place, int byte, Cut cut) OPSMITH_INLINE {
                    copy_chunk(at_shared_address(place), run, byte, cut.end, is_known_whole());
                });
        }
        for_bytes<Moves::gaps>(
            [&](Cut cut, int lane) OPSMITH_INLINE { return Range{lane * size, cut.end, lanes * size}; },
            [&](char* run, int place, int byte, Cut) OPSMITH_INLINE {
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
        for_bytes<Moves::chunks>(
            [&](Cut cut, int lane) OPSMITH_INLINE {
                return Range{cut.head + lane * kChunkBytes, cut.head + cut.middle(), lanes * kChunkBytes};
            },
            [&](char* run, int place, int byte, Cut)
                OPSMITH_INLINE { store_chunk(run + byte, load_chunk(at_shared_address(place + byte))); });
        if (!buffer.has_edges) return;
        for_bytes<Moves::edges>(
            [&](Cut cut, int lane) OPSMITH_INLINE {
                return Range{cut.first + lane * kSize, cut.end - cut.middle(), lanes * kSize};
            },
            [&](char* run, int place, int edge, Cut cut) OPSMITH_INLINE {
                const int byte = edge < cut.head ? edge : edge + cut.middle();
                copy<Bits>(run + byte, at_shared_address(place + byte));
            });
    }
};

} // namespace opsmith
