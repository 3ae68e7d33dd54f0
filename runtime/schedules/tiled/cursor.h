// Where a block's tile lies in each operand, and where a thread starts in the tile.
#pragma once

#include "device/access.h"
#include "mapping.h"

namespace opsmith {

// With a StagedMapping the inputs go through shared memory. Otherwise they are read where they lie.
template <class Mapping> constexpr bool kIsStaged = sizeof(Mapping) == sizeof(StagedMapping);

OPSMITH_DEVICE TileTable& shared_tile_table() {
    return *reinterpret_cast<TileTable*>(at_shared_address(shared_address()));
}

template <class M, class Mapping> struct Cursor {
    using At = Order<M>;
    using Given = ArgumentsOf<M, Mapping>;

    int share, row_block, turn = 0;
    int places[kTileDims]; // of the thread

    // Every sweep needs these: the place and the tile's extent along the steps, and the full inputs'
    // addresses.
    int place, extent; // the extent is 0 for a thread outside the tile
    unsigned addresses[kAtLeastOne<M::kFull>];

    // In a specialised kernel most of the table is constant, and each thread works out the rest.
#if defined(OPSMITH_FIXED_WORDS)
    mutable TileTable own_table;
    OPSMITH_DEVICE TileTable& tile_table() const { return own_table; }
#else
    OPSMITH_DEVICE TileTable& tile_table() const { return shared_tile_table(); }
#endif

    OPSMITH_DEVICE explicit Cursor(const Mapping& mapping) {
        const int block = mapping.first_block + mapping.direction * int(blockIdx.x);
        const bool rows_first = mapping.rows_first;
        const auto [slow, fast] = divide(block, rows_first ? mapping.row_blocks : mapping.shares);
        share = rows_first ? slow : fast, row_block = rows_first ? fast : slow;
        find_place(mapping, places);
        if (places[2] >= mapping.threads[2].size) places[0] = places[1] = places[2] = kNowhere;
    }

    // In the box of threads.
    static OPSMITH_DEVICE void find_place(const Mapping& mapping, int* place) {
        const auto [rest, first] = divide(afresh(threadIdx.x), mapping.threads[0]);
        const auto [third, second] = divide(rest, mapping.threads[1]);
        place[0] = first, place[1] = second, place[2] = third;
    }

    OPSMITH_DEVICE void repeat(const Mapping& mapping) {
        OPSMITH_EACH(dim, kTileDims) places[dim] += mapping.repeat_leaps[dim];
    }

    // What follows from the place is cheaper to work out again than to keep in registers.
    OPSMITH_DEVICE void forget() {
        OPSMITH_EACH(dim, kTileDims) places[dim] = afresh(places[dim]);
    }

    OPSMITH_DEVICE int piece(const Mapping& mapping, int of_turn) const {
        return of_turn * int(mapping.shares.size) + share;
    }

    // Whether the next tile has the thread's row too, and answers for all but its full-size results.
    OPSMITH_DEVICE bool is_in_overlap(const Mapping& mapping) const {
        return kIsStaged<Mapping> && mapping.overlap > 0 && places[0] >= mapping.pitch(0) &&
               !tile_table().is_last;
    }

    // Partial sums have one index for all of a thread's steps, or else for a group of neighbouring threads.
    static OPSMITH_DEVICE int merged_bits(const Mapping& mapping, int i, int dim) {
        return i >= At::kSums && dim == 0 && mapping.varying >> i & 1 ? kSumLaneBits : 0;
    }

    // Fills the table, with a thread for each operand. No thread may still be reading it.
    OPSMITH_DEVICE void find_tile(const Given& arguments) const {
        if constexpr (kSpecialised)
            for_each<At::kEnd>([&](int i) OPSMITH_INLINE { find_origin(arguments, i); });
        if constexpr (kSpecialised && !M::kMaySkipFirstSweep) return;
        const int thread = opaque(threadIdx.x);
        if (!kSpecialised && thread < At::kEnd) find_origin(arguments, thread);
        if (thread == 0) shared_tile_table().is_needed = false;
        __syncthreads();
    }

    OPSMITH_DEVICE void find_origin(const Given& arguments, int i) const {
        const Mapping& mapping = arguments.mapping;
        TileTable& table = tile_table();
        const Operand& operand = arguments.operands[i];
        int rows = row_block, pieces = piece(mapping, turn);
        Index offset = 0;
        OPSMITH_FOLDED for (int dim = 0; dim < mapping.rank; ++dim) {
            const bool is_kept = mapping.kept >> dim & 1;
            const auto [rest, tile] = divide(is_kept ? rows : pieces, mapping.tiles[dim]);
            rows = is_kept ? rest : rows, pieces = is_kept ? pieces : rest;
            Index index = tile;
            if (dim < kTileDims) {
                const bool merges_steps =
                    i >= At::kSums && dim == mapping.step_dim && !(mapping.varying >> i & 1);
                const int extent = merges_steps                   ? mapping.stepping_threads
                                   : merged_bits(mapping, i, dim) ? mapping.extents[dim]
                                                                  : mapping.pitch(dim);
                index = multiply_add(tile, extent, 0) >> merged_bits(mapping, i, dim);
                const bool is_last = tile + 1 == int(mapping.tiles[dim].size);
                if (i == 0) table.extents[dim] = is_last ? mapping.last_extents[dim] : mapping.extents[dim];
                if (i == 0 && dim == 0) table.is_first = tile == 0, table.is_last = is_last;
            }
            offset += index * operand.strides[dim];
        }
        if (i == 0) table.extents[kTileDims] = 1;
        table.origins[i].offset = offset;
        if constexpr (kIsStaged<Mapping>) {
            const Buffer& buffer = mapping.buffers[i];
            const unsigned address =
                unsigned(reinterpret_cast<Index>(operand.data)) + unsigned(offset) * buffer.element_bytes;
            table.origins[i].address =
                shared_address() + buffer.start + (address - buffer.lead) % kChunkBytes + buffer.lead;
        }
    }

    // Whether the thread's place exists along these dimensions, were it moved down to a multiple of 2^bits.
    OPSMITH_DEVICE bool exists(unsigned dims, int bits = 0) const {
        bool all = places[2] < kNowhere;
        OPSMITH_EACH(dim, kTileDims)
            all &= !(dims >> dim & 1) |
                   ((dim ? places[dim] : places[0] >> bits << bits) < tile_table().extents[dim]);
        return all;
    }

    OPSMITH_DEVICE void find_steps(const Mapping& mapping) {
        const int first = places[0], second = places[1], third = places[2];
        place = mapping.step_dim == 0 ? first : mapping.step_dim == 1 ? second : third;
        extent = exists(~(1u << mapping.step_dim)) ? tile_table().extents[mapping.step_dim] : 0;
        if constexpr (kIsStaged<Mapping>)
            OPSMITH_EACH(i, M::kFull) addresses[i] = address(mapping.buffers[i], i);
    }

    // Of the thread's place. Distances within a tile fit 32 bits; those to places outside it may wrap.
    OPSMITH_DEVICE Index offset(const Given& arguments, int i) const {
        unsigned distance = 0;
        OPSMITH_EACH(dim, kTileDims)
            distance += (places[dim] >> merged_bits(arguments.mapping, i, dim)) *
                        unsigned(arguments.operands[i].strides[dim]);
        return tile_table().origins[i].offset + in_each_lane(distance);
    }

    OPSMITH_DEVICE unsigned address(const Buffer& buffer, int i) const {
        unsigned address = tile_table().origins[i].address;
        OPSMITH_EACH(dim, kTileDims) address += places[dim] * unsigned(buffer.strides[dim]);
        return address;
    }

    // Among all rows, in an order that does not depend on the tiles. A call with partial results has few.
    OPSMITH_DEVICE int row(const Mapping& mapping) const {
        int number = 0, pitch = 1, rest = afresh(row_block);
        OPSMITH_EACH(dim, kTileDims) {
            if (!(mapping.kept >> dim & 1)) continue;
            const auto [quotient, tile] = divide(rest, mapping.tiles[dim]);
            number += (tile * mapping.pitch(dim) + places[dim]) * pitch;
            pitch *= (int(mapping.tiles[dim].size) - 1) * mapping.pitch(dim) + mapping.last_extents[dim],
                rest = quotient;
        }
        return number + rest * pitch;
    }
};

} // namespace opsmith
