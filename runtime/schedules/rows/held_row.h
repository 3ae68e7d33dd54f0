// A thread's share of a row that is read once and stays in registers through every stage.
//
// A row of any width is cut at 16-byte boundaries: whole chunks in the middle, and an edge of single
// elements, one a thread, on either side.
#pragma once

#include "exchange.h"
#include "row_values.h"

namespace opsmith {

// The first kPacked inputs are held as they lie in memory, and the sides after them as floats.
template <class M, class Format, int kElements, int kPacked> struct HeldRow {
    using At = Order<M>;
    using Bits = typename Format::Bits;
    using ByteFloats = typename M::ByteFloats;
    static constexpr int kWidth = kChunkElements<Format>;
    static constexpr int kChunks = kElements / kWidth;
    static constexpr int kEdge = kElements; // the edge element comes after the chunks' elements
    static constexpr int kWidened = At::kIndices - kPacked;
    static constexpr int kWritten = M::kResults + M::kSideResults; // side results have one byte here
    static constexpr int kAllResults = kWritten + M::kSums;

    // Whether there are registers for what the stages work out of each element, so that the compiler can use
    // it again. NVIDIA's cards do better with more threads, unless their special function units are the
    // limit.
    static constexpr bool kKeepsValues =
        kWidened + M::kSums == 0 && M::kFull * kElements <= (!kOnNvidia        ? 32
                                                             : M::kRepeatsWork ? 64
                                                                               : 0);

    // What is read of a row besides its chunks.
    struct Extras {
        unsigned edge[kPacked];
        RowInputs<M, Format> of_row;

        OPSMITH_DEVICE void await() {
            OPSMITH_EACH(i, kPacked) edge[i] = opaque(edge[i]);
            OPSMITH_EACH(i, M::kRowReals) of_row.bits[i] = opaque(of_row.bits[i]);
            OPSMITH_EACH(i, M::kRowIntegers) opaque(unsigned(of_row.integers[i]));
        }
    };

    const RowArguments<M>* arguments;
    int from_last;                  // the threads after this one that share the row
    Row row;                        // this thread's first
    int first_column, chunk_stride; // of its chunks
    int chunk_count;
    int edge_column; // negative if it has none

    float sides[kAtLeastOne<kWidened>][kEdge + 1] = {};
    float sums[kAtLeastOne<M::kSums>][kEdge + 1] = {};
    Chunk chunks[kPacked * kChunks];
    Extras extras = {};
    M maths;

    OPSMITH_DEVICE void refresh() { reread_into(arguments); }
    // What follows from these is cheaper to work out again than to keep.
    OPSMITH_DEVICE void forget() {
        chunk_count = opaque(chunk_count), chunk_stride = opaque(chunk_stride);
        OPSMITH_EACH(i, kWidened)
            OPSMITH_EACH(e, kEdge) sides[i][e] = bit_cast<float>(opaque(bit_cast<unsigned>(sides[i][e])));
    }
    OPSMITH_DEVICE const RowMapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE bool exists(Row of) const { return of.walked < mapping().rows; }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE Index row_offset(int i, Row of) const { return offset_of_row(operand(i), of); }
    OPSMITH_DEVICE char* first_chunk(int i, Row of) const {
        return address_of<Format>(operand(i), row_offset(i, of) + first_column);
    }
    OPSMITH_DEVICE unsigned bytes_to(int chunk) const { return chunk * chunk_stride * kElementBytes<Format>; }
    OPSMITH_DEVICE int column_of(int element) const {
        return element == kEdge ? edge_column
                                : first_column + element / kWidth * chunk_stride + element % kWidth;
    }

    OPSMITH_DEVICE HeldRow(const RowArguments<M>& given, int block, bool has_edges, bool has_fixed_rows)
        : arguments(&given) {
        // A set is the `tiles` blocks that share their rows.
        const auto [set, tile] = divide(block, mapping().tiles);
        const int lanes = mapping().lanes, tiles = int(mapping().tiles.size);
        const int slot = threadIdx.x >> mapping().adjacent_bits;
        const int thread = (tile - slot) * lanes + threadIdx.x;
        from_last = tiles * lanes - 1 - thread;
        row = {set * mapping().slots + slot};
        if (has_fixed_rows && mapping().has_fixed_rows) {
            const auto [rest, inner] = divide(row.walked, mapping().inner_rows);
            const auto [outer, walked] = divide(rest, mapping().groups);
            row = outer < mapping().outer_rows ? Row{walked, inner, outer} : Row{mapping().rows};
        } else if (row.walked >= int(mapping().groups.size)) {
            row = {mapping().rows};
        }

        const int columns = int(mapping().columns.size), lead = mapping().lead;
        const int skew =
            int(reinterpret_cast<Index>(operand(lead).data) & (kChunkBytes - 1)) / kElementBytes<Format> +
            int(row_offset(lead, row) & (kWidth - 1));
        const int head = has_edges ? -skew & (kWidth - 1) : 0;
        const int tail = has_edges ? columns - unsigned(columns - head) % kWidth : columns;
        first_column = head + thread * kWidth;
        chunk_stride = tiles * lanes * kWidth;
        chunk_count = 0;
        OPSMITH_EACH(k, kChunks) chunk_count += first_column + k * chunk_stride < tail;
        // The last threads have the fewest chunks, so they take the edges and the row's results.
        edge_column = !has_edges                            ? -1
                      : from_last < head                    ? from_last
                      : tail + (from_last - head) < columns ? tail + (from_last - head)
                                                            : -1;
    }

    OPSMITH_DEVICE void fetch(Extras& into, Row of) const {
        if (!exists(of)) return;
        if (edge_column >= 0)
            OPSMITH_EACH(i, kPacked) into.edge[i] = at<Bits>(operand(i), row_offset(i, of) + edge_column);
        into.of_row.fetch(*arguments, of);
    }

    OPSMITH_DEVICE ElementInputs<M> inputs_at(int element) const {
        ElementInputs<M> inputs(column_of(element));
        OPSMITH_EACH(i, kPacked) {
            inputs.reals[i] = element == kEdge ? Format::widen(extras.edge[i])
                                               : element_of<Format>(chunks[i * kChunks + element / kWidth],
                                                                    element % kWidth);
        }
        OPSMITH_EACH(i, kWidened) inputs.reals[kPacked + i] = sides[i][element];
        return inputs;
    }

    template <class Stage> OPSMITH_DEVICE void add_terms(int element, float* totals) const {
        const auto inputs = inputs_at(element);
        float terms[Stage::kTerms];
        maths.terms(Stage{}, inputs.reals, inputs.integers, terms);
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::combine(t, totals[t], terms[t]);
    }

    template <class Stage, bool kMasks> OPSMITH_DEVICE void add_chunk(int k, float* totals) const {
        if constexpr (kOnNvidia && !kMasks) {
            OPSMITH_EACH(j, kWidth) add_terms<Stage>(k * kWidth + j, totals);
        } else {
            float terms[Stage::kTerms][kWidth];
            OPSMITH_EACH(j, kWidth) {
                const auto inputs = inputs_at(k * kWidth + j);
                float of_element[Stage::kTerms];
                maths.terms(Stage{}, inputs.reals, inputs.integers, of_element);
                OPSMITH_EACH(t, Stage::kTerms) terms[t][j] = of_element[t];
            }
            OPSMITH_EACH(t, Stage::kTerms) {
                const float total = Stage::template total<kWidth>(t, terms[t]);
                if (k < chunk_count) totals[t] = k == 0 ? total : Stage::combine(t, totals[t], total);
            }
        }
    }

    // What a thread lacks is skipped by a branch, or with `kMasks` is worked out and dropped.
    template <class Stage, bool kMasks> OPSMITH_DEVICE void sweep(float* totals) const {
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::template identity<float>(t);
        OPSMITH_EACH(k, kChunks) {
            if (kMasks || k < chunk_count) add_chunk<Stage, kMasks>(k, totals);
        }
        if (edge_column >= 0) add_terms<Stage>(kEdge, totals);
    }

    template <class Stage> OPSMITH_DEVICE void reduce(Exchange& exchange, int& first_term) {
        float totals[Stage::kTerms];
        // What is worked out behind a branch cannot be used again.
        sweep<Stage, kKeepsValues>(totals);
        exchange.reduce<Stage>(totals, first_term);
        first_term += Stage::kTerms;
        maths.finish(Stage{}, totals);
        if (!kKeepsValues)
            OPSMITH_EACH(c, kPacked * kChunks) keep_packed(chunks[c]);
    }

    template <class... Stage> OPSMITH_DEVICE void reduce_row(Exchange& exchange, StageList<Stage...>) {
        OPSMITH_TAKES(kElements);
        extras.of_row.start(*arguments, maths);
        [[maybe_unused]] int first_term = 0;
        (reduce<Stage>(exchange, first_term), ...);
    }

    OPSMITH_DEVICE void results_at(int element, float* results) {
        const auto inputs = inputs_at(element);
        maths.results(inputs.reals, inputs.integers, results);
        OPSMITH_EACH(i, M::kSums) sums[i][element] += results[kWritten + i];
    }

    OPSMITH_DEVICE void write_elements(Row of) {
        char* starts[kAtLeastOne<kWritten>];
        OPSMITH_EACH(i, kWritten) {
            const int n = At::kResults + i;
            starts[i] = i < M::kResults ? first_chunk(n, of)
                                        : OPSMITH_MOVED(operand(n).data, row_offset(n, of) + first_column);
        }
        OPSMITH_EACH(k, kChunks) {
            if (k >= chunk_count) continue;
            float results[kWidth][kAllResults];
            OPSMITH_EACH(j, kWidth) results_at(k * kWidth + j, results[j]);
            OPSMITH_EACH(i, kWritten) {
                const Operand& result = operand(At::kResults + i);
                float values[kWidth];
                OPSMITH_EACH(j, kWidth) values[j] = results[j][i];
                if (i < M::kResults)
                    store_values<Format, M::kBlends>(result, OPSMITH_MOVED(starts[i], bytes_to(k)), values);
                else
                    store_bytes<kWidth, ByteFloats>(result, OPSMITH_MOVED(starts[i], k * chunk_stride),
                                                    values);
            }
        }
        if (edge_column < 0) return;
        float results[kAllResults];
        results_at(kEdge, results);
        OPSMITH_EACH(i, kWritten) {
            const Index offset = row_offset(At::kResults + i, of) + edge_column;
            if (i < M::kResults)
                store_element<Format, M::kBlends>(operand(At::kResults + i), offset, results[i]);
            else
                store_real<false, ByteFloats>(operand(At::kResults + i), offset, results[i]);
        }
    }

    OPSMITH_DEVICE void write_row(Row of) {
        refresh();
        if (!exists(of)) return;
        if constexpr (kAllResults > 0) write_elements(of);
        if (from_last == 0) store_row_results<M, Format>(*arguments, maths, of);
    }

    // Each group of threads leaves one row of partial sums, for a fold to add up. It is cut as the row is.
    OPSMITH_DEVICE void write_sums() const {
        if (!exists(row)) return;
        OPSMITH_EACH(i, M::kSums) {
            const Operand& partials = operand(At::kSums + i);
            if (!partials.data) continue;
            const Index start = row_offset(At::kSums + i, row);
            OPSMITH_EACH(four, kEdge / 4) {
                if (4 * four / kWidth >= chunk_count) continue;
                store_chunk(address_of<Float32>(partials, start + column_of(4 * four)),
                            chunk_of<Float32>(sums[i] + 4 * four));
            }
            if (edge_column >= 0) at<float>(partials, start + edge_column) = sums[i][kEdge];
        }
    }
};

} // namespace opsmith
