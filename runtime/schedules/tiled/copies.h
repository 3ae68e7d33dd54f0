// Copies a tile between a tensor and shared memory, run by run and in whole chunks.
#pragma once

#include "cursor.h"
#include "device/cluster.h"

namespace opsmith {

struct TileCopy {
    const Operand& operand;
    const Buffer& buffer;
    int i;

    // Calls move(run in the tensor, its shared address, its bytes, this thread's lane).
    template <class Move> OPSMITH_DEVICE void for_runs(Move move) const {
        const auto [group, lane] = divide(int(threadIdx.x), buffer.lanes);
        if (group >= buffer.groups) return;
        const TileTable& table = tile_table();
        int bytes = buffer.unit_bytes;
        OPSMITH_EACH(k, kTileDims) bytes *= table.extents[buffer.run_dims[k]];
        const int runs = table.extents[buffer.copy_dim], planes = table.extents[buffer.plane_dim];
        const int stride = in_each_lane(int(operand.strides[buffer.copy_dim] * buffer.element_bytes)),
                  pitch = in_each_lane(buffer.strides[buffer.copy_dim]);
        const Index leap = multiply_add(buffer.groups, stride, 0);
        Index first = multiply_add(group, stride, table.origins[i].offset * buffer.element_bytes);
        int address = table.origins[i].address + group * pitch;
        OPSMITH_ROLLED for (int plane = 0; plane < planes; ++plane) {
            Index source = first;
            OPSMITH_ROLLED for (int run = group, place = address; run < runs;
                                run += buffer.groups, place += buffer.groups * pitch, source += leap)
                move(operand.data + source, place, bytes, lane);
            first += operand.strides[buffer.plane_dim] * buffer.element_bytes,
                address += buffer.strides[buffer.plane_dim];
        }
    }

    template <class Bits> static OPSMITH_DEVICE void copy(char* target, const char* source) {
        *reinterpret_cast<Bits*>(target) = *reinterpret_cast<const Bits*>(source);
    }

    // The copies may go on in the background, until await_copies().
    OPSMITH_DEVICE void request() const {
        const int lanes = in_each_lane(buffer.lanes.size), size = buffer.element_bytes;
        if (!is_seldom(buffer.has_gaps)) {
            return for_runs([&](char* run, int place, int bytes, int lane) OPSMITH_INLINE {
                OPSMITH_COPY_LOOP for (int byte = lane * kChunkBytes - (place & (kChunkBytes - 1));
                                       byte < bytes; byte += lanes * kChunkBytes)
                    copy_chunk(at_shared_address(place), run, byte, bytes);
            });
        }
        for_runs([&](char* run, int place, int bytes, int lane) OPSMITH_INLINE {
            OPSMITH_ROLLED for (int byte = lane * size; byte < bytes; byte += lanes * size) {
                char *const target = at_shared_address(place + byte),
                            *const source = run + byte * operand.strides[buffer.run_dims[0]];
                if (size & 1) copy<unsigned char>(target, source);
                if (size & 2) copy<unsigned short>(target, source);
                if (size & 4) copy<unsigned>(target, source);
                if (size & 8) copy<unsigned long long>(target, source);
            }
        });
    }

    template <class Bits> OPSMITH_DEVICE void write_back() const {
        const int lanes = buffer.lanes.size;
        for_runs([&](char* run, int place, int bytes, int lane) OPSMITH_INLINE {
            char* const tile = at_shared_address(place);
            const int head = -place & (kChunkBytes - 1);
            OPSMITH_ROLLED for (int byte = head + lane * kChunkBytes; byte + kChunkBytes <= bytes;
                                byte += lanes * kChunkBytes) store_chunk(run + byte, load_chunk(tile + byte));
            if ((place | bytes) % kChunkBytes == 0) return;
            const int middle = bytes > head ? (bytes - head) / kChunkBytes * kChunkBytes : 0;
            OPSMITH_ROLLED for (int edge = lane * sizeof(Bits); edge < bytes - middle;
                                edge += lanes * sizeof(Bits)) {
                const int byte = edge < head ? edge : edge + middle;
                copy<Bits>(run + byte, tile + byte);
            }
        });
    }
};

} // namespace opsmith
