// A thread's steps through one tile: whole batches first, and then what is left, one at a time.
#pragma once

#include "cursor.h"
#include "team.h"
#include "walkers.h"

namespace opsmith {

#if defined(OPSMITH_FIXED_WORDS)
#define OPSMITH_BATCHES OPSMITH_IN_TWOS
#else
#define OPSMITH_BATCHES OPSMITH_ROLLED
#endif

template <int count> struct Count {
    static constexpr int kCount = count;
};

// kSteady says that no side and no sum varies from step to step.
template <class M, class Format, class Mapping, bool kSteady> struct Steps {
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    static constexpr bool kStaged = kIsStaged<Mapping>;
    static constexpr int kBatch = kStaged ? kChunkElements<Format> : kScalarBatch;
    static constexpr int kOutputs = M::kResults + M::kSideResults + M::kSums;

    template <int kCount> struct Inputs {
        Real reals[kCount][kAtLeastOne<At::kIndices>];
        Index integers[kCount][kAtLeastOne<M::kIndices + M::kIntegers>];
    };

    ArgumentsPointer<ArgumentsOf<M, Mapping>> arguments;
    const Cursor<M, Mapping>& cursor;
    TensorWalker<Format, M::kBlends> tensors[At::kEnd];
    TileWalker<Format> tiles[At::kEnd];
    Real steady_sides[kAtLeastOne<At::kIndices>] = {};
    bool group_exists; // whether any of the neighbours that add up a sum together does
    bool is_in_overlap;
    Real sums[kAtLeastOne<M::kSums>] = {};

    OPSMITH_DEVICE const Mapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE decltype(auto) operand(int i) const { return operand_of(arguments, i); }
    OPSMITH_DEVICE bool varies(int i) const { return !kStaged || (!kSteady && mapping().varying >> i & 1); }

    OPSMITH_DEVICE Steps(const ArgumentsOf<M, Mapping>& given, const Cursor<M, Mapping>& cursor)
        : arguments(&given), cursor(cursor),
          group_exists(cursor.exists(~(1u << mapping().step_dim), kSumLaneBits)),
          is_in_overlap(cursor.is_in_overlap(mapping())) {
        OPSMITH_EACH(i, At::kEnd) {
            reread_into(arguments);
            tensors[i].first = cursor.offset(*arguments, i);
            if constexpr (kStaged)
                tiles[i].first = i < M::kFull ? cursor.addresses[i] : cursor.address(mapping().buffers[i], i);
        }
        read_strides();
    }

    OPSMITH_DEVICE void read_strides() {
        OPSMITH_EACH(i, At::kEnd) {
            const unsigned stride = unsigned(arguments->operands[i].strides[mapping().step_dim]);
            tensors[i] = {pointer_to(operand(i)), tensors[i].first, int(stride), int(mapping().gap * stride),
                          is_chunked(i)};
            if constexpr (kStaged) {
                const Buffer& buffer = mapping().buffers[i];
                tiles[i] = {tiles[i].first, unsigned(buffer.step_stride), unsigned(buffer.gap)};
            }
        }
    }

    // All that a step reads of the arguments would not fit AMD's scalar registers at once.
    OPSMITH_DEVICE void refresh() {
        if constexpr (!kOnNvidia) reread_into(arguments), read_strides();
    }

    OPSMITH_DEVICE bool is_chunked(int i) const { return kStaged && mapping().chunked >> i & 1; }

    OPSMITH_DEVICE void advance(int steps) {
        OPSMITH_EACH(i, At::kEnd) {
            tensors[i].advance(steps);
            if (kStaged) tiles[i].advance(steps);
        }
    }

    OPSMITH_DEVICE void read_steady_sides() {
        if constexpr (kStaged) {
            OPSMITH_EACH(k, M::kSides) {
                const int i = At::kSides + k;
                steady_sides[i] = arguments->operands[i].fill;
                if (arguments->operands[i].data && !varies(i))
                    tiles[i].template read<1, ByteFloats>(operand(i), false, steady_sides + i);
            }
        }
    }

    // How many steps come before a skewed result's first whole sector. They are taken last.
    OPSMITH_DEVICE int steps_put_off(int extent) const {
        int count = 0;
        if constexpr (kStaged && kSpecialised) {
            OPSMITH_EACH(k, M::kResults) {
                if (mapping().skewed == At::kResults + k)
                    count = (cursor.place - int(tensors[At::kResults + k].first)) &
                            (kSectorBytes / kElementBytes<Format> - 1);
            }
        }
        return count < extent ? count : 0;
    }

    // Calls visit(Count, whether the thread has those steps). With kTogether, every thread does so alike.
    template <bool kWrites, bool kTogether, class Visit> OPSMITH_DEVICE void walk(Visit visit) {
        const bool exists = cursor.extent > 0;
        if (kSpecialised && !kTogether && !exists) return;
        if (exists) read_steady_sides();
        const int threads = mapping().stepping_threads, place = cursor.place;
        const int lead = place < kNowhere && mapping().takes_neighbours ? place * (kBatch - 1) : 0;
        int left =
            kTogether || kSpecialised ? cursor.tile_table().extents[mapping().step_dim] : cursor.extent;
        const int extent = left, put_off = kWrites && !kTogether ? steps_put_off(extent) : 0;
        advance(lead + put_off);
        OPSMITH_BATCHES for (; left - put_off >= threads * kBatch; left -= threads * kBatch) {
            OPSMITH_TAKES(kBatch);
            refresh();
            visit(Count<kBatch>{}, !kTogether || exists, true);
            advance(threads * kBatch);
        }
        advance(-lead);
        OPSMITH_ROLLED for (; (!kSpecialised || left > 0) && left > (kTogether ? 0 : place);
                            left -= threads) {
            refresh();
            if (put_off > 0 && left - place <= put_off) advance(-extent);
            visit(Count<1>{}, !kTogether || (exists && left > place), left > place);
            advance(threads);
        }
    }

    template <int kCount> OPSMITH_DEVICE Inputs<kCount> read() const {
        Inputs<kCount> inputs;
        Real reals[kAtLeastOne<At::kIndices>][kBatch];
        if constexpr (kStaged) {
            if (kCount > 1 && mapping().reads_chunks)
                OPSMITH_EACH(i, M::kFull) tiles[i].template read_chunks<Format, kCount>(reals[i]);
            else
                OPSMITH_EACH(i, M::kFull) tiles[i].template read_elements<Format, kCount>(reals[i]);
            OPSMITH_EACH(k, M::kSides) {
                const int i = At::kSides + k;
                if (varies(i))
                    tiles[i].template read<kCount, ByteFloats>(operand(i), is_chunked(i), reals[i]);
                else
                    OPSMITH_EACH(j, kCount) reals[i][j] = steady_sides[i];
            }
        } else {
            OPSMITH_EACH(i, At::kIndices) load_reals<kCount, ByteFloats>(operand(i), tensors[i], reals[i]);
        }
        OPSMITH_EACH(i, At::kIndices)
            OPSMITH_EACH(j, kCount) inputs.reals[j][i] = reals[i][j];
        OPSMITH_EACH(k, M::kIndices + M::kIntegers) {
            const int i = At::kIndices + k;
            Index values[kCount];
            if (k < M::kIndices)
                OPSMITH_EACH(j, kCount) values[j] = tensors[i].offset(j);
            else if (kStaged)
                load_integers<kCount>(operand(i), tiles[i], values);
            else
                load_integers<kCount>(operand(i), tensors[i], values);
            OPSMITH_EACH(j, kCount) inputs.integers[j][k] = values[j];
        }
        return inputs;
    }

    template <int kCount> OPSMITH_DEVICE void write_result(int k, Real* values) const {
        const int i = At::kResults + k;
        if constexpr (kStaged) {
            if (k < M::kResults)
                return mapping().in_place >> i & 1 ? tiles[i].template write<kCount>(values)
                                                   : tensors[i].template write<kCount>(values);
        }
        tensors[i].template write_any_type<kCount, ByteFloats>(values);
    }

    template <int kCount>
    OPSMITH_DEVICE void write(const M& maths, const Inputs<kCount>& inputs, Real (*addends)[kCount]) const {
        Real outputs[kOutputs][kCount];
        OPSMITH_EACH(j, kCount) {
            Real results[kOutputs];
            maths.results(inputs.reals[j], inputs.integers[j], results);
            OPSMITH_EACH(i, kOutputs) outputs[i][j] = results[i];
        }
        OPSMITH_EACH(k, kOutputs - M::kSums) write_result<kCount>(k, outputs[k]);
        OPSMITH_EACH(s, M::kSums)
            OPSMITH_EACH(j, kCount) addends[s][j] = outputs[kOutputs - M::kSums + s][j];
    }

    // A sum that varies from step to step is constant along the first dimension, so neighbours add it up.
    template <int kCount> OPSMITH_DEVICE void add_sums(Real (*addends)[kCount], bool is_in_tile) {
        OPSMITH_EACH(s, M::kSums) {
            const int i = At::kSums + s, lane = in_each_lane(threadIdx.x) & ((1 << kSumLaneBits) - 1);
            if (!varies(i)) {
                OPSMITH_EACH(j, kCount) sums[s] += addends[s][j];
                continue;
            }
            if (is_in_overlap)
                OPSMITH_EACH(j, kCount) addends[s][j] = 0;
            const float total = add_up_transposed<kCount>(addends[s]);
            if (lane < kCount && is_in_tile && group_exists)
                at<float>(operand(i), tensors[i].offset(lane)) = total;
        }
    }

    OPSMITH_DEVICE void leave_sums() const {
        if (cursor.extent == 0 || is_in_overlap) return;
        OPSMITH_EACH(s, M::kSums) {
            const int i = At::kSums + s;
            if (arguments->operands[i].data && !varies(i))
                at<float>(operand(i), cursor.offset(*arguments, i)) = sums[s];
        }
    }
};

} // namespace opsmith
