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
    static constexpr int kWidth = kChunkElements<Format>;
    static constexpr int kChunks = kElements / kWidth;
    static constexpr int kEdge = kElements; // the edge element comes after the chunks' elements
    static constexpr int kWidened = At::kIndices - kPacked;
    static constexpr int kAllResults = M::kResults + M::kColumnSums;

    // What is read of a row besides its chunks.
    struct Extras {
        unsigned edge[kPacked];
        RowInputs<M, Format> of_row;
    };

    const ArgumentsOf<M>* arguments;
    int from_last;                  // the threads after this one that share the row
    int group;                      // this thread's first row
    int first_column, chunk_stride; // of its chunks
    int chunk_count;
    int edge_column; // negative if it has none

    float sides[kAtLeastOne<kWidened>][kEdge + 1] = {};
    float sums[kAtLeastOne<M::kColumnSums>][kEdge + 1] = {};
    Chunk chunks[kPacked * kChunks];
    Extras extras = {};
    M maths;

    OPSMITH_DEVICE void refresh() { arguments = &reread(*arguments); }
    OPSMITH_DEVICE const Geometry& geometry() const { return arguments->geometry; }
    // A set is the `tiles` blocks that share their rows.
    OPSMITH_DEVICE int set() const {
        return geometry().tiles > 1 ? multiply_high(blockIdx.x, geometry().reciprocal) : blockIdx.x;
    }
    OPSMITH_DEVICE int rows() const { return int(geometry().rows); }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE Index row_offset(int i, int row) const { return offset_of_row(operand(i), row); }
    OPSMITH_DEVICE char* first_chunk(int i, int row) const {
        const bool is_side = i >= At::kSides && i < At::kIndices;
        return address_of<Format>(operand(i), (is_side ? 0 : row_offset(i, row)) + first_column);
    }
    OPSMITH_DEVICE unsigned bytes_to(int chunk) const { return chunk * chunk_stride * kElementBytes<Format>; }
    OPSMITH_DEVICE int column_of(int element) const {
        return element == kEdge ? edge_column
                                : first_column + element / kWidth * chunk_stride + element % kWidth;
    }

    OPSMITH_DEVICE HeldRow(const ArgumentsOf<M>& given, bool has_edges) : arguments(&given) {
        const int lanes = geometry().lanes, tiles = geometry().tiles;
        const int slot = threadIdx.x >> geometry().adjacent_bits;
        const int thread = (blockIdx.x - set() * tiles - slot) * lanes + threadIdx.x;
        from_last = tiles * lanes - 1 - thread;
        group = set() * geometry().slots + slot;

        const int columns = int(geometry().columns);
        const char* const start = address_of<Format>(operand(0), row_offset(0, group));
        const int head = has_edges ? head_length<Format>(start, columns) : 0;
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

    OPSMITH_DEVICE void fetch(Extras& into, int row) const {
        if (row >= rows()) return;
        if (edge_column >= 0)
            OPSMITH_EACH(i, kPacked) into.edge[i] = at<Bits>(operand(i), row_offset(i, row) + edge_column);
        into.of_row.fetch(*arguments, row);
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
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Term<Stage, float>::combine(t, totals[t], terms[t]);
    }

    template <class Stage> OPSMITH_DEVICE void reduce(Exchange& exchange, int& first_term) {
        float totals[Stage::kTerms];
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Term<Stage, float>::identity(t);
        OPSMITH_EACH(k, kChunks) {
            if (k < chunk_count)
                OPSMITH_EACH(j, kWidth) add_terms<Stage>(k * kWidth + j, totals);
        }
        if (edge_column >= 0) add_terms<Stage>(kEdge, totals);
        exchange.reduce<Stage>(totals, first_term);
        first_term += Stage::kTerms;
        maths.finish(Stage{}, totals);
        OPSMITH_EACH(c, kPacked * kChunks) keep_packed(chunks[c]);
    }

    template <class... Stage> OPSMITH_DEVICE void reduce_row(Exchange& exchange, Stages<Stage...>) {
        extras.of_row.start(*arguments, maths);
        [[maybe_unused]] int first_term = 0;
        (reduce<Stage>(exchange, first_term), ...);
    }

    OPSMITH_DEVICE void results_at(int element, float* results) {
        const auto inputs = inputs_at(element);
        maths.results(inputs.reals, inputs.integers, results);
        OPSMITH_EACH(i, M::kColumnSums) sums[i][element] += results[M::kResults + i];
    }

    OPSMITH_DEVICE void write_elements(int row) {
        char* starts[kAtLeastOne<M::kResults>];
        OPSMITH_EACH(i, M::kResults) starts[i] = first_chunk(At::kResults + i, row);
        OPSMITH_EACH(k, kChunks) {
            if (k >= chunk_count) continue;
            float results[kWidth][kAllResults];
            OPSMITH_EACH(j, kWidth) results_at(k * kWidth + j, results[j]);
            OPSMITH_EACH(i, M::kResults) {
                float values[kWidth];
                OPSMITH_EACH(j, kWidth) values[j] = results[j][i];
                store_values<Format, M::kBlends>(operand(At::kResults + i),
                                                 OPSMITH_MOVED(starts[i], bytes_to(k)), values, kWidth);
            }
        }
        if (edge_column < 0) return;
        float results[kAllResults];
        results_at(kEdge, results);
        OPSMITH_EACH(i, M::kResults) {
            const Index offset = row_offset(At::kResults + i, row) + edge_column;
            store_element<Format, M::kBlends>(operand(At::kResults + i), offset, results[i]);
        }
    }

    OPSMITH_DEVICE void write_row(int row) {
        refresh();
        if (row >= rows()) return;
        if constexpr (kAllResults > 0) write_elements(row);
        if (from_last == 0) store_row_results<M, Format>(*arguments, maths, row);
    }

    // Each group of threads leaves one row of partial sums, for a fold to add up. It is cut as the row is.
    OPSMITH_DEVICE void write_sums() const {
        if (group >= rows()) return;
        OPSMITH_EACH(i, M::kColumnSums) {
            const Operand& partials = operand(At::kColumnSums + i);
            if (!partials.data) continue;
            const Index start = row_offset(At::kColumnSums + i, group);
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
