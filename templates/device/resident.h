// The resident schedule: a row is read once and stays in registers through every stage.
//
// A fixed grid walks the rows, and a thread keeps the same columns throughout. So it reads its weights
// once, keeps its share of the sums over rows, and asks for its next rows before it needs them.
//
// A row of any width is cut at 16-byte boundaries: whole chunks in the middle, and an edge of single
// elements, one a thread, on either side. The launcher spaces a thread's rows so that they are all cut alike.
#pragma once

#include "access.h"
#include "exchange.h"
#include "prefetch.h"

namespace opsmith {

template <class M, class Format> class Resident {
    using At = Order<M>;
    using Bits = typename Format::Bits;
    static constexpr int kWidth = kChunkElements<Format>;
    static constexpr int kElements = kResidentElementsOf<M, kElementBytes<Format>>;
    static constexpr int kChunks = kElements / kWidth;
    static constexpr int kEdge = kElements; // the edge element comes after the chunks' elements
    static constexpr int kAllResults = M::kResults + M::kColumnSums;

    // What is read ahead of a row besides its chunks. Nothing is converted yet, as that would wait for it.
    struct Extras {
        unsigned edge[M::kFull];
        unsigned reals[kAtLeastOne<M::kRowReals>];
        Index integers[kAtLeastOne<M::kRowIntegers>];
    };

    const ArgumentsOf<M>* arguments;
    int thread;                     // among those that share the row
    int group;                      // this thread's first row
    int first_column, chunk_stride; // of its chunks
    int chunk_count;
    int edge_column; // negative if it has none

    float sides[kAtLeastOne<M::kSides>][kEdge + 1] = {};
    float sums[kAtLeastOne<M::kColumnSums>][kEdge + 1] = {};
    Chunk chunks[M::kFull * kChunks];
    Extras extras;
    M maths;

    OPSMITH_DEVICE const Geometry& geometry() const { return arguments->geometry; }
    OPSMITH_DEVICE int rows() const { return int(geometry().rows); }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE Index row_offset(int i, int row) const {
        return multiply_add(row, int(operand(i).strides[kInnerRow]), 0);
    }
    OPSMITH_DEVICE bool holds(int element) const {
        return element == kEdge ? edge_column >= 0 : element / kWidth < chunk_count;
    }
    OPSMITH_DEVICE int column_of(int element) const {
        return element == kEdge ? edge_column
                                : first_column + element / kWidth * chunk_stride + element % kWidth;
    }

    OPSMITH_DEVICE explicit Resident(const ArgumentsOf<M>& given) : arguments(&given) {
        const unsigned lanes = geometry().lanes, tiles = geometry().tiles;
        thread = blockIdx.x % tiles * lanes + threadIdx.x % lanes;
        group = blockIdx.x / tiles * geometry().slots + threadIdx.x / lanes;

        const int columns = int(geometry().columns);
        const int head = head_length<Format>(address_of<Format>(operand(0), row_offset(0, group)), columns);
        const int tail = columns - (columns - head) % kWidth;
        first_column = head + thread * kWidth;
        chunk_stride = tiles * lanes * kWidth;
        chunk_count = 0;
        OPSMITH_EACH(k, kChunks) chunk_count += first_column + k * chunk_stride < tail;
        edge_column = thread < head ? thread : tail + (thread - head) < columns ? tail + (thread - head) : -1;
    }

    // Reads kCount neighbouring columns of every side into `sides`, from `place` on.
    template <int kCount> OPSMITH_DEVICE void load_sides(unsigned column, int place) {
        const Extent& inner = geometry().dims[kInnerColumn];
        unsigned bits[M::kSides][kCount];
        OPSMITH_EACH(j, kCount) {
            const unsigned outer = multiply_high(column + j, inner.reciprocal),
                           within = column + j - outer * unsigned(inner.size);
            OPSMITH_EACH(i, M::kSides) {
                const Operand& side = operand(At::kSides + i);
                bits[i][j] = fetch_element<Format>(side, int(within) * int(side.strides[0]) +
                                                             int(outer) * int(side.strides[1]));
            }
        }
        OPSMITH_EACH(i, M::kSides)
            OPSMITH_EACH(j, kCount) {
                sides[i][place + j] = widen_element<Format>(operand(At::kSides + i), bits[i][j]);
            }
    }

    OPSMITH_DEVICE bool sides_lie_in_chunks() const {
        bool all = geometry().column_dims == 1;
        OPSMITH_EACH(i, M::kSides) {
            const Operand& side = operand(At::kSides + i);
            const Index misalignment = reinterpret_cast<Index>(address_of<Format>(side, first_column)) % kChunkBytes;
            all &= (side.dtype == Format::kDType) & (side.strides[0] == 1) & (misalignment == 0);
        }
        return all;
    }

    OPSMITH_DEVICE void load_all_sides() {
        const bool in_chunks = sides_lie_in_chunks();
        if (in_chunks && chunk_count > 0) {
            OPSMITH_EACH(i, M::kSides) OPSMITH_EACH(k, kChunks) {
                const int column = first_column + (k < chunk_count ? k * chunk_stride : 0);
                const Chunk chunk = load_chunk(address_of<Format>(operand(At::kSides + i), column));
                OPSMITH_EACH(j, kWidth) sides[i][k * kWidth + j] = element_of<Format>(chunk, j);
            }
        }
        // Otherwise the last chunk first, and the others pushed in before it, which keeps the code short.
        OPSMITH_ROLLED for (int k = in_chunks ? -1 : chunk_count - 1; k >= 0; --k) {
            OPSMITH_EACH(i, M::kSides)
                OPSMITH_EACH(e, kElements - kWidth) {
                    sides[i][kElements - 1 - e] = sides[i][kElements - 1 - e - kWidth];
                }
            load_sides<kWidth>(first_column + k * chunk_stride, 0);
        }
        if (edge_column >= 0) load_sides<1>(edge_column, kEdge);
    }

    OPSMITH_DEVICE void request(Prefetch<M::kFull * kChunks>& prefetch, int row) const {
        if (row < rows()) {
            OPSMITH_EACH(i, M::kFull)
                OPSMITH_EACH(k, kChunks) {
                    const char* start = address_of<Format>(operand(i), row_offset(i, row) + first_column);
                    if (k < chunk_count)
                        prefetch.request(i * kChunks + k, start + k * chunk_stride * kElementBytes<Format>);
                }
        }
        prefetch.end_row();
    }

    OPSMITH_DEVICE void fetch(Extras& into, int row) const {
        if (row >= rows()) return;
        if (edge_column >= 0)
            OPSMITH_EACH(i, M::kFull) into.edge[i] = at<Bits>(operand(i), row_offset(i, row) + edge_column);
        OPSMITH_EACH(i, M::kRowReals) {
            into.reals[i] =
                fetch_element<Format>(operand(At::kRowReals + i), row_offset(At::kRowReals + i, row));
        }
        OPSMITH_EACH(i, M::kRowIntegers) {
            into.integers[i] =
                load_integer(operand(At::kRowIntegers + i), row_offset(At::kRowIntegers + i, row));
        }
    }

    OPSMITH_DEVICE void start_row() {
        float reals[kAtLeastOne<M::kRowReals>];
        OPSMITH_EACH(i, M::kRowReals)
            reals[i] = widen_element<Format>(operand(At::kRowReals + i), extras.reals[i]);
        maths.start(arguments->scalars, reals, extras.integers);
    }

    struct Inputs {
        float reals[At::kIndices];
        Index integers[kAtLeastOne<M::kIndices>];
    };

    OPSMITH_DEVICE Inputs inputs_at(int element) const {
        Inputs inputs;
        OPSMITH_EACH(i, M::kFull) {
            inputs.reals[i] = element == kEdge ? Format::widen(extras.edge[i])
                                               : element_of<Format>(chunks[i * kChunks + element / kWidth],
                                                                    element % kWidth);
        }
        OPSMITH_EACH(i, M::kSides) inputs.reals[At::kSides + i] = sides[i][element];
        OPSMITH_EACH(i, M::kIndices) inputs.integers[i] = column_of(element);
        return inputs;
    }

    template <class Stage> OPSMITH_DEVICE void add_terms(int element, float* totals) const {
        const Inputs inputs = inputs_at(element);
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
        exchange.reduce<Stage>(totals, first_term, thread);
        first_term += Stage::kTerms;
        maths.finish(Stage{}, totals);

        // Unpacking the row again costs less than the registers that it would fill unpacked.
        OPSMITH_EACH(c, M::kFull * kChunks)
            OPSMITH_EACH(w, 4) chunks[c].word[w] = opaque(chunks[c].word[w]);
    }

    OPSMITH_DEVICE void results_at(int element, float* results) {
        const Inputs inputs = inputs_at(element);
        maths.results(inputs.reals, inputs.integers, results);
        OPSMITH_EACH(i, M::kColumnSums) sums[i][element] += results[M::kResults + i];
    }

    OPSMITH_DEVICE void write_elements(int row) {
        OPSMITH_EACH(k, kChunks) {
            if (k >= chunk_count) continue;
            float results[kWidth][kAllResults];
            OPSMITH_EACH(j, kWidth) results_at(k * kWidth + j, results[j]);
            OPSMITH_EACH(i, M::kResults) {
                float values[kWidth];
                OPSMITH_EACH(j, kWidth) values[j] = results[j][i];
                const Index offset = row_offset(At::kResults + i, row) + column_of(k * kWidth);
                store_values<Format, M::kBlends>(operand(At::kResults + i), offset, values, kWidth);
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
        if constexpr (kAllResults > 0) write_elements(row);
        if constexpr (M::kRowResults > 0) {
            if (thread != 0) return;
            float results[M::kRowResults];
            maths.row_results(results);
            OPSMITH_EACH(i, M::kRowResults) {
                const int result = At::kRowResults + i;
                store_element<Format, M::kBlends>(operand(result), row_offset(result, row), results[i]);
            }
        }
    }

    // Each group of threads leaves one row of partial sums, for a fold to add up.
    OPSMITH_DEVICE void write_sums() const {
        if (group >= rows()) return;
        OPSMITH_EACH(i, M::kColumnSums) {
            const Operand& partials = operand(At::kColumnSums + i);
            if (!partials.data) continue;
            const Index start = row_offset(At::kColumnSums + i, group);
            OPSMITH_EACH(four, kEdge / 4) {
                if (!holds(4 * four)) continue;
                const Index offset = start + column_of(4 * four);
                if (offset % 4 == 0)
                    store_chunk(address_of<Float32>(partials, offset), chunk_of<Float32>(sums[i] + 4 * four));
                else
                    OPSMITH_EACH(j, 4) at<float>(partials, offset + j) = sums[i][4 * four + j];
            }
            if (edge_column >= 0) at<float>(partials, start + edge_column) = sums[i][kEdge];
        }
    }

    template <class... Stage> OPSMITH_DEVICE void walk(Stages<Stage...>) {
        Prefetch<M::kFull * kChunks> prefetch(shared_memory() + geometry().prefetch_start,
                                              geometry().prefetch_rows);
        const int stride = geometry().groups, lead = prefetch.depth() * stride;
        OPSMITH_ROLLED for (int ahead = 0; ahead < lead; ahead += stride) request(prefetch, group + ahead);
        Extras next = {};
        fetch(next, group);
        if constexpr (M::kSides > 0) load_all_sides();
        Exchange exchange(geometry().lanes, sizeof...(Stage) > 0 ? geometry().tiles : 1, Stages<Stage...>{});

        // The whole block goes round while its first row exists, since all of its threads must shuffle.
        const int first_group = blockIdx.x / unsigned(geometry().tiles) * geometry().slots;
        OPSMITH_ROLLED for (int passed = 0; first_group + passed < rows(); passed += stride) {
            const int row = group + passed;
            arguments = &reread(*arguments);
            prefetch.take_row(chunks);
            extras = next;
            request(prefetch, row + lead);
            fetch(next, row + stride);
            start_row();
            [[maybe_unused]] int first_term = 0;
            (reduce<Stage>(exchange, first_term), ...);
            arguments = &reread(*arguments);
            if (row < rows()) write_row(row);
        }
        arguments = &reread(*arguments);
        write_sums();
        exchange.close();
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M>& arguments) {
        Resident(arguments).walk(typename M::Rounds{});
    }
};

} // namespace opsmith

#define OPSMITH_RESIDENT_KERNEL(name, Math, Format)                                                          \
    OPSMITH_KERNEL(name, kResidentThreads, Math, Resident<Math, Format>::run)
