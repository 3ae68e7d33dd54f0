// One thread's pass over its share of a row, for the streamed schedule.
#pragma once

#include "device/access.h"
#include "summary.h"

namespace opsmith {

enum class Walk {
    along,   // a chunk holds neighbouring columns of one row
    flat,    // the same, in the one short row of flat.h
    across,  // a chunk holds one column of neighbouring rows
    strip,   // the same, in the short rows of strip.h
    general, // one element at a time, of any type and at any stride
    edge,    // one element at a time, before and after the chunks of `along`
};

// The sweep that only writes results.
using NoStage = Stage<-1, Sum>;

template <class M, class Format, Walk kWalk> struct Sweep {
    using Real = typename M::Real;
    using At = Order<M>;

    static constexpr bool kAcross = kWalk == Walk::across || kWalk == Walk::strip;
    static constexpr bool kChunked = kAcross || kWalk == Walk::along || kWalk == Walk::flat;
    // A chunk of a paired tensor holds both of its operands, and so half as many columns.
    static constexpr int kWidth = kChunked ? kChunkElements<Format> / (M::kPaired ? 2 : 1) : 1;
    static constexpr int kRows = kAcross ? kWidth : 1;
    static constexpr int kColumns = kAcross ? 1 : kWidth;
    static constexpr int kChunkDim = kAcross ? kInnerRow : kInnerColumn;
    static constexpr int kBatch = kWalk == Walk::strip                       ? kStripColumnsOf<M>
                                  : kWalk == Walk::edge || sizeof(Real) == 8 ? 1
                                                                             : kBatchOf<M>;
    // Across, each of a thread's rows would need a summary of its own.
    template <int kStage> static constexpr bool kSummarises = !kAcross && kStage == M::kShortcutStage;

    const ArgumentsOf<M>& arguments;
    const Index* row_offsets;
    const M* maths;
    Summary<typename M::Functions, M::kShortcut>& summary;

    OPSMITH_DEVICE Sweep afresh() const { return {reread(arguments), row_offsets, maths, summary}; }

    // These index arrays. Free of branches, they become constants in time for those to be kept in registers.
    static constexpr unsigned kPairs = kChunked ? M::kPaired : 0;
    static OPSMITH_DEVICE int leads_pair(int i) { return kPairs >> i & 1; }
    static OPSMITH_DEVICE int ends_pair(int i) { return kPairs << 1 >> i & 1; }
    static OPSMITH_DEVICE int holder_of(int i) { return i - ends_pair(i); }
    static OPSMITH_DEVICE int count_in_chunk(int i) { return kWidth << leads_pair(i); }
    static OPSMITH_DEVICE int place_in_chunk(int i, int j) {
        return (j << (leads_pair(i) | ends_pair(i))) + ends_pair(i);
    }

    template <int kFirst, int kCount, bool kDense>
    OPSMITH_DEVICE void find(Index column, Index* offsets) const {
        OPSMITH_EACH(i, kCount) offsets[kFirst + i] = row_offsets[kFirst + i];
        if (kDense && (kWalk == Walk::flat || (kWalk == Walk::along && arguments.geometry.flat))) {
            OPSMITH_EACH(i, kCount) offsets[kFirst + i] += leads_pair(kFirst + i) ? 2 * column : column;
        } else if constexpr (kWalk == Walk::strip) {
            OPSMITH_EACH(i, kCount) {
                const int stride = int(arguments.operands[kFirst + i].strides[kInnerColumn]);
                offsets[kFirst + i] = multiply_add(int(column), stride, offsets[kFirst + i]);
            }
        } else if constexpr (kWalk == Walk::edge) {
            OPSMITH_EACH(i, kCount)
                offsets[kFirst + i] += column * arguments.operands[kFirst + i].strides[kInnerColumn];
        } else if constexpr (kWalk == Walk::flat) {
            locate_near<kCount>(arguments.geometry, column, arguments.operands + kFirst, offsets + kFirst);
        } else if constexpr (kCount > 0) {
            locate<kInnerColumn, kCount, kChunked>(arguments.geometry, column, arguments.operands + kFirst,
                                                   offsets + kFirst);
        }
    }

    // What a step needs of its floating-point inputs: chunks as they lie in memory, or single values.
    struct Loaded {
        Chunk chunks[kAtLeastOne < kChunked ? At::kIndices : 0 > ];
        Real reals[kAtLeastOne < kChunked ? 0 : At::kIndices > ];
    };

    template <class Column>
    OPSMITH_DEVICE void load(Column first, Column stride, Column end, Loaded* batch) const {
        [[maybe_unused]] Index offsets[kAtLeastOne<At::kIndices>][kBatch];
        OPSMITH_EACH(b, kBatch) {
            // A step past the end reads the first again, which is cheaper than a branch round the load.
            const Index column = first + b * stride < end ? first + b * stride : first;
            Index found[kAtLeastOne<At::kIndices>];
            if constexpr (kChunked) {
                find<0, M::kFull, true>(column, found);
                OPSMITH_EACH(i, M::kFull) {
                    const char* const address = address_of<Format>(arguments.operands[i], found[i]);
                    if (!ends_pair(i))
                        batch[b].chunks[i] = load_chunk(address, count_in_chunk(i) * kElementBytes<Format>);
                }
                find<At::kSides, M::kSides, false>(column, found);
                OPSMITH_EACH(k, M::kSides) {
                    const int i = At::kSides + k;
                    if (!ends_pair(i))
                        batch[b].chunks[i] =
                            fetch_side<Format>(arguments.operands[i], found[i], kChunkDim, count_in_chunk(i));
                }
            } else {
                find<0, At::kIndices, false>(column, found);
                OPSMITH_EACH(i, At::kIndices) offsets[i][b] = found[i];
            }
        }
        if constexpr (!kChunked) {
            OPSMITH_EACH(i, At::kIndices) {
                Real values[kBatch];
                load_reals<kBatch>(arguments.operands[i], offsets[i], values);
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
                    store_real<M::kBlends>(operand, offsets[result] + j * operand.strides[kChunkDim],
                                           results[j][i]);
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
                store_values<Format, M::kBlends>(operand, address_of<Format>(operand, offsets[result]),
                                                 values, count_in_chunk(result));
            }
        }
    }

    template <class Stage, bool kWrites>
    OPSMITH_DEVICE void step(Index column, const Loaded& loaded, Real (*totals)[Stage::kTerms]) const {
        const Operand* const operands = arguments.operands;
        Index offsets[At::kEnd];
        find<At::kIndices, M::kIndices + M::kIntegers, false>(column, offsets);
        [[maybe_unused]] float sides[kAtLeastOne<M::kSides>][kHeld];
        if constexpr (kChunked) {
            OPSMITH_EACH(k, M::kSides) {
                const int i = At::kSides + k;
                if (!ends_pair(i))
                    widen_side<Format>(operands[i], loaded.chunks[i], kChunkDim, count_in_chunk(i), sides[k]);
            }
        }

        Real results[kWidth][kAtLeastOne<kAllResults>];
        [[maybe_unused]] Real summarised[kWidth];
        OPSMITH_EACH(j, kWidth) {
            Real reals[kAtLeastOne<At::kIndices>];
            Index integers[kAtLeastOne<M::kIndices + M::kIntegers>];
            OPSMITH_EACH(i, At::kIndices) {
                if constexpr (!kChunked)
                    reals[i] = loaded.reals[i];
                else if (i < M::kFull)
                    reals[i] = element_of<Format>(loaded.chunks[holder_of(i)], place_in_chunk(i, j));
                else
                    reals[i] = sides[holder_of(i) - At::kSides][place_in_chunk(i, j)];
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
                OPSMITH_EACH(t, Stage::kTerms)
                    totals[r][t] = Term<Stage, Real>::combine(t, totals[r][t], terms[t]);
                if constexpr (kSummarises<Stage::kNumber>) summarised[j] = terms[M::kShortcutTerm];
            }
            if constexpr (kWrites) maths[r].results(reals, integers, results[j]);
        }
        if constexpr (kSummarises<Stage::kNumber>) summary.template add<kWidth>(summarised);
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
            OPSMITH_EACH(r, kRows)
                OPSMITH_EACH(t, Stage::kTerms) totals[r][t] = Term<Stage, Real>::identity(t);
            OPSMITH_EACH(b, kBatch) {
                if (first + b * stride < end)
                    afresh().template step<Stage, kWrites>(first + b * stride, batch[b], totals);
            }
            if constexpr (Stage::kNumber >= 0) {
                OPSMITH_EACH(r, kRows)
                    OPSMITH_EACH(t, Stage::kTerms) running[r][t].add(t, totals[r][t]);
            }
            if constexpr (kSummarises<Stage::kNumber>) summary.settle();
        }
    }

    template <class Stage, bool kWrites>
    OPSMITH_DEVICE void over_piece(Index piece, int lane, Running<Stage>* running) const {
        const Geometry& geometry = arguments.geometry;
        Index head = 0, tail = geometry.columns;
        if constexpr (kWalk == Walk::along && !M::kPaired) {
            constexpr int kLead = M::kFull > 0 ? 0 : At::kResults;
            head =
                head_length<Format>(address_of<Format>(arguments.operands[kLead], row_offsets[kLead]), tail);
            tail -= (tail - head) % kWidth;
            const Index edges = piece == 0 ? geometry.columns - (tail - head) : 0;
            const Sweep<M, Format, Walk::edge> edge{arguments, row_offsets, maths, summary};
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
