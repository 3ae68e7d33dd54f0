// One thread's pass over its share of a row, for the streamed schedule.
#pragma once

#include "access.h"
#include "reduce.h"

namespace opsmith {

enum class Walk {
    along,   // a chunk holds neighbouring columns of one row
    across,  // a chunk holds one column of neighbouring rows
    general, // one element at a time, of any type and at any stride
    edge,    // one element at a time, before and after the chunks of `along`
};

// The sweep that only writes results.
using NoStage = Stage<-1, 1>;

template <class M, class Format, Walk kWalk> struct Sweep {
    using Real = typename M::Real;
    using At = Order<M>;

    static constexpr bool kChunked = kWalk == Walk::along || kWalk == Walk::across;
    // A chunk of a paired tensor holds both of its operands, and so half as many columns.
    static constexpr int kWidth = kChunked ? kChunkElements<Format> / (M::kPaired ? 2 : 1) : 1;
    static constexpr int kRows = kWalk == Walk::across ? kWidth : 1;
    static constexpr int kColumns = kWalk == Walk::across ? 1 : kWidth;
    static constexpr int kChunkDim = kWalk == Walk::across ? kInnerRow : kInnerColumn;
    static constexpr int kBatch = kWalk == Walk::edge ? 1 : kBatchOf<M>;

    const ArgumentsOf<M>& arguments;
    const Index* row_offsets;
    const M* maths;

    OPSMITH_DEVICE Sweep afresh() const { return {reread(arguments), row_offsets, maths}; }

    static OPSMITH_DEVICE bool leads_pair(int i) { return kChunked && M::kPaired >> i & 1; }
    static OPSMITH_DEVICE bool ends_pair(int i) { return i > 0 && leads_pair(i - 1); }
    static OPSMITH_DEVICE int holder_of(int i) { return ends_pair(i) ? i - 1 : i; }
    static OPSMITH_DEVICE int count_in_chunk(int i) { return leads_pair(i) ? 2 * kWidth : kWidth; }
    static OPSMITH_DEVICE int place_in_chunk(int i, int j) {
        return leads_pair(i) ? 2 * j : ends_pair(i) ? 2 * j + 1 : j;
    }

    template <int kFirst, int kCount, bool kDense> OPSMITH_DEVICE void find(Index column, Index* offsets) const {
        OPSMITH_EACH(i, kCount) offsets[kFirst + i] = row_offsets[kFirst + i];
        if (kDense && kWalk == Walk::along && arguments.geometry.flat) {
            OPSMITH_EACH(i, kCount) offsets[kFirst + i] += leads_pair(kFirst + i) ? 2 * column : column;
        } else if constexpr (kWalk == Walk::edge) {
            OPSMITH_EACH(i, kCount) offsets[kFirst + i] += column * arguments.operands[kFirst + i].strides[kInnerColumn];
        } else if constexpr (kCount > 0) {
            locate<kInnerColumn, kCount>(arguments.geometry, column, arguments.operands + kFirst, offsets + kFirst);
        }
    }

    // What a step needs of the full inputs, as it lies in memory.
    struct Loaded {
        Chunk chunks[kAtLeastOne<kChunked ? M::kFull : 0>];
        Real reals[kAtLeastOne<kChunked ? 0 : M::kFull>];
    };

    OPSMITH_DEVICE void load(Index first, Index stride, Index end, Loaded* batch) const {
        Index offsets[kAtLeastOne<M::kFull>][kBatch];
        OPSMITH_EACH(b, kBatch) {
            // A step past the end reads the first again, which is cheaper than a branch round the load.
            const Index column = first + b * stride < end ? first + b * stride : first;
            Index found[kAtLeastOne<M::kFull>];
            find<0, M::kFull, true>(column, found);
            OPSMITH_EACH(i, M::kFull) offsets[i][b] = found[i];
        }
        OPSMITH_EACH(i, M::kFull) {
            const Operand& operand = arguments.operands[i];
            if constexpr (kChunked) {
                if (ends_pair(i)) continue;
                OPSMITH_EACH(b, kBatch) {
                    const char* address = address_of<Format>(operand, offsets[i][b]);
                    batch[b].chunks[i] = load_chunk(address, count_in_chunk(i) * kElementBytes<Format>);
                }
            } else {
                Real values[kBatch];
                load_reals<kBatch>(operand, offsets[i], values);
                OPSMITH_EACH(b, kBatch) batch[b].reals[i] = values[b];
            }
        }
    }

    static constexpr int kHeld = kChunked ? kChunkElements<Format> : 1;
    static constexpr int kAllResults = M::kResults + M::kSideResults;

    OPSMITH_DEVICE void store(Index column, Real (*results)[kAtLeastOne<kAllResults>]) const {
        Index offsets[At::kEnd];
        find<At::kResults, M::kResults, true>(column, offsets);
        find<At::kSideResults, M::kSideResults, false>(column, offsets);
        OPSMITH_EACH(i, kAllResults) {
            const int result = At::kResults + i;
            const Operand& operand = arguments.operands[result];
            if (kWalk == Walk::general || i >= M::kResults) {
                OPSMITH_EACH(j, kWidth) {
                    store_real<M::kBlends>(operand, offsets[result] + j * operand.strides[kChunkDim], results[j][i]);
                }
            } else if constexpr (kWalk == Walk::edge) {
                store_element<Format, M::kBlends>(operand, offsets[result], results[0][i]);
            } else if constexpr (kChunked) {
                if (ends_pair(result)) continue;
                float values[kHeld] = {};
                OPSMITH_EACH(j, kWidth) {
                    values[place_in_chunk(result, j)] = results[j][i];
                    if (leads_pair(result)) values[2 * j + 1] = results[j][i + 1];
                }
                store_values<Format, M::kBlends>(operand, offsets[result], values, count_in_chunk(result));
            }
        }
    }

    template <class Stage, bool kWrites>
    OPSMITH_DEVICE void step(Index column, const Loaded& loaded, Real (*totals)[Stage::kTerms]) const {
        const Operand* const operands = arguments.operands;
        Index offsets[At::kEnd];
        find<At::kSides, At::kRowReals - At::kSides, false>(column, offsets);
        Real sides[kAtLeastOne<M::kSides>][kHeld];
        OPSMITH_EACH(i, M::kSides) {
            const int side = At::kSides + i;
            if constexpr (!kChunked)
                sides[i][0] = load_real<Real>(operands[side], offsets[side]);
            else if (!ends_pair(side))
                load_side<Format>(operands[side], offsets[side], kChunkDim, sides[i], count_in_chunk(side));
        }

        Real results[kWidth][kAtLeastOne<kAllResults>];
        OPSMITH_EACH(j, kWidth) {
            Real reals[kAtLeastOne<At::kIndices>];
            Index integers[kAtLeastOne<M::kIndices + M::kIntegers>];
            OPSMITH_EACH(i, At::kIndices) {
                if (i >= At::kSides)
                    reals[i] = sides[holder_of(i) - At::kSides][place_in_chunk(i, j)];
                else if constexpr (kChunked)
                    reals[i] = element_of<Format>(loaded.chunks[holder_of(i)], place_in_chunk(i, j));
                else
                    reals[i] = loaded.reals[i];
            }
            OPSMITH_EACH(i, M::kIndices + M::kIntegers) {
                const Operand& operand = operands[At::kIndices + i];
                const Index offset = offsets[At::kIndices + i] + j * operand.strides[kChunkDim];
                integers[i] = i < M::kIndices ? offset : load_integer(operand, offset);
            }
            const int r = kRows > 1 ? j : 0;
            if constexpr (Stage::kNumber >= 0) {
                Real terms[Stage::kTerms];
                maths[r].terms(Stage{}, reals, integers, terms);
                OPSMITH_EACH(t, Stage::kTerms) totals[r][t] = Term<Stage, Real>::combine(t, totals[r][t], terms[t]);
            }
            if constexpr (kWrites) maths[r].results(reals, integers, results[j]);
        }
        if constexpr (kWrites) afresh().store(column, results);
    }

    template <class Stage> using Running = LongTotal<Stage, Real>[Stage::kTerms];

    template <class Stage, bool kWrites>
    OPSMITH_DEVICE void over_columns(Index begin, Index end, int lane, Running<Stage>* running) const {
        const Index stride = arguments.geometry.lanes * kColumns;
        OPSMITH_ROLLED for (Index first = begin + lane * kColumns; first < end; first += kBatch * stride) {
            Loaded batch[kBatch];
            afresh().load(first, stride, end, batch);
            Real totals[kRows][Stage::kTerms];
            OPSMITH_EACH(r, kRows) OPSMITH_EACH(t, Stage::kTerms) totals[r][t] = Term<Stage, Real>::identity(t);
            OPSMITH_EACH(b, kBatch) {
                if (first + b * stride < end) afresh().template step<Stage, kWrites>(first + b * stride, batch[b], totals);
            }
            if constexpr (Stage::kNumber >= 0) {
                OPSMITH_EACH(r, kRows) OPSMITH_EACH(t, Stage::kTerms) running[r][t].add(t, totals[r][t]);
            }
        }
    }

    template <class Stage, bool kWrites>
    OPSMITH_DEVICE void over_piece(Index piece, int lane, Running<Stage>* running) const {
        const Geometry& geometry = arguments.geometry;
        Index head = 0, tail = geometry.columns;
        if constexpr (kWalk == Walk::along && !M::kPaired) {
            constexpr int kLead = M::kFull > 0 ? 0 : At::kResults;
            head = head_length<Format>(address_of<Format>(arguments.operands[kLead], row_offsets[kLead]), tail);
            tail -= (tail - head) % kWidth;
            const Index edges = piece == 0 ? geometry.columns - (tail - head) : 0;
            const Sweep<M, Format, Walk::edge> edge{arguments, row_offsets, maths};
            OPSMITH_ROLLED for (int i = lane; i < edges; i += geometry.lanes) {
                const Index column = i < head ? i : tail + (i - head);
                edge.template over_columns<Stage, kWrites>(column, column + 1, 0, running);
            }
        }
        const Index begin = head + piece * geometry.piece_length, end = begin + geometry.piece_length;
        over_columns<Stage, kWrites>(begin, end < tail ? end : tail, lane, running);
    }
};

} // namespace opsmith
