// The staged schedule, for rows so short that cutting each at 16-byte boundaries would be most of the work.
//
// A block copies a tile of adjoining rows to shared memory in whole chunks. A few threads reduce each row
// there. Then each thread takes one column down the tile, so that it keeps its weights and its sums.
#pragma once

#include "device/reduce.h"
#include "row_values.h"

namespace opsmith {

template <class M, class Format> class Staged {
    using At = Order<M>;
    using Bits = typename Format::Bits;
    static constexpr int kWidth = kChunkElements<Format>;
    static constexpr int kAllResults = M::kResults + M::kColumnSums;

    const ArgumentsOf<M>* arguments;
    int run, column; // this thread writes `column` of every `runs()`-th row, from the tile's row `run` on
    float sums[kAtLeastOne<M::kColumnSums>] = {};

    OPSMITH_DEVICE const Geometry& geometry() const { return arguments->geometry; }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE int columns() const { return int(geometry().columns); }
    OPSMITH_DEVICE int runs() const { return geometry().runs; }

    // Shared memory holds a tile of each full input, then each row's maths, then the sides.
    OPSMITH_DEVICE Bits* tile(int i) const {
        return reinterpret_cast<Bits*>(shared_memory()) + i * geometry().slots * columns();
    }
    OPSMITH_DEVICE RowState<M>* states() const { return reinterpret_cast<RowState<M>*>(tile(M::kFull)); }
    OPSMITH_DEVICE float* side(int i) const {
        return reinterpret_cast<float*>(states() + geometry().slots) + i * columns();
    }

    OPSMITH_DEVICE explicit Staged(const ArgumentsOf<M>& given) : arguments(&given) {
        // Which waves get no column differs by block, or the same part of a unit would always idle.
        const unsigned turned = (threadIdx.x + (blockIdx.x * 0x9e3779b9u >> 29) * 32) % kStreamedThreads;
        run = multiply_high(turned, geometry().reciprocal);
        column = turned - run * columns();
        if constexpr (M::kSides > 0) {
            if (run > 0) return;
            Index offsets[M::kSides] = {};
            locate<kInnerColumn, M::kSides, true>(geometry(), column, &operand(At::kSides), offsets);
            unsigned bits[M::kSides];
            OPSMITH_EACH(i, M::kSides) bits[i] = fetch_element<Format>(operand(At::kSides + i), offsets[i]);
            OPSMITH_EACH(i, M::kSides)
                side(i)[column] = widen_element<Format>(operand(At::kSides + i), bits[i]);
        }
    }

    OPSMITH_DEVICE void copy_in(Index start, int elements) const {
        constexpr int kChunks = kStagedChunksOf<M>;
        const int whole = elements - unsigned(elements) % kWidth;
        Chunk chunks[M::kFull][kChunks];
        OPSMITH_EACH(k, kChunks) {
            const int place = (k * kStreamedThreads + threadIdx.x) * kWidth;
            OPSMITH_EACH(i, M::kFull) {
                chunks[i][k] = {};
                if (place < whole) chunks[i][k] = load_chunk(address_of<Format>(operand(i), start + place));
            }
        }
        __syncthreads(); // the last tile is done with
        OPSMITH_EACH(k, kChunks) {
            const int place = (k * kStreamedThreads + threadIdx.x) * kWidth;
            if (place < whole)
                OPSMITH_EACH(i, M::kFull) store_chunk(reinterpret_cast<char*>(tile(i) + place), chunks[i][k]);
        }
        const int place = whole + threadIdx.x;
        if (place < elements)
            OPSMITH_EACH(i, M::kFull) tile(i)[place] = at<Bits>(operand(i), start + place);
        __syncthreads();
    }

    // The row that this thread helps to reduce. Threads that read together take rows `spacing` apart.
    OPSMITH_DEVICE int own_row() const {
        const int spacing = geometry().spacing, bits = geometry().adjacent_bits;
        const int team = threadIdx.x / kBanks, turn = team & (spacing - 1);
        return (team - turn) * (kBanks >> bits) + (threadIdx.x % kBanks >> bits) * spacing + turn;
    }

    template <class Stage> OPSMITH_DEVICE void reduce(M& maths, int slot, int lane) const {
        using Rule = Term<Stage, float>;
        float totals[Stage::kTerms];
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Rule::identity(t);
        OPSMITH_IN_FOURS for (int place = lane; place < columns(); place += geometry().lanes) {
            ElementInputs<M> inputs(place);
            OPSMITH_EACH(i, M::kFull) inputs.reals[i] = Format::widen(tile(i)[slot * columns() + place]);
            OPSMITH_EACH(i, M::kSides) inputs.reals[At::kSides + i] = side(i)[place];
            float terms[Stage::kTerms];
            maths.terms(Stage{}, inputs.reals, inputs.integers, terms);
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = Rule::combine(t, totals[t], terms[t]);
        }
        reduce_in_wave<Stage>(totals, 1, geometry().lanes);
        maths.finish(Stage{}, totals);
    }

    // Writes this thread's column of its next rows, kCount at a time, while the tile has as many.
    template <int kCount> OPSMITH_DEVICE void write_rows(Index start, int rows, int& slot) {
        const int step = runs() * columns();
        ElementInputs<M> inputs(column);
        OPSMITH_EACH(i, M::kSides) inputs.reals[At::kSides + i] = side(i)[column];
        float totals[kAtLeastOne<M::kColumnSums>] = {};
        OPSMITH_ROLLED for (; slot + (kCount - 1) * runs() < rows; slot += kCount * runs()) {
            const int place = slot * columns() + column;
            float results[kCount][kAllResults];
            OPSMITH_EACH(k, kCount) {
                OPSMITH_EACH(i, M::kFull) inputs.reals[i] = Format::widen(tile(i)[place + k * step]);
                states()[slot + k * runs()].maths.results(inputs.reals, inputs.integers, results[k]);
                OPSMITH_EACH(i, M::kColumnSums) totals[i] += results[k][M::kResults + i];
            }
            OPSMITH_EACH(i, M::kResults) {
                const Operand& result = operand(At::kResults + i);
                if (!result.data) continue;
                char* const first = address_of<Format>(result, start + place);
                OPSMITH_EACH(k, kCount) {
                    const float value = blended<M::kBlends>(result, start + place + k * step, results[k][i]);
                    *reinterpret_cast<Bits*>(first + unsigned(k * step * kElementBytes<Format>)) =
                        narrow_one<Format>(value);
                }
            }
        }
        OPSMITH_EACH(i, M::kColumnSums) sums[i] += totals[i];
    }

    template <class... Stage> OPSMITH_DEVICE void take_tile(int first_row, Stages<Stage...>) {
        const int left = int(geometry().rows) - first_row,
                  rows = left < geometry().slots ? left : geometry().slots;
        const int own = own_row(), lane = threadIdx.x & (geometry().lanes - 1);
        // Threads past the last row still shuffle; they look at the first row and write nothing.
        const int slot = own < rows ? own : 0;
        const Index start = multiply_add(first_row, columns(), 0);
        RowInputs<M, Format> row_inputs;
        row_inputs.fetch(*arguments, first_row + slot);
        copy_in(start, rows * columns());

        arguments = &reread(*arguments);
        M maths;
        row_inputs.start(*arguments, maths);
        (reduce<Stage>(maths, slot, lane), ...);
        if (lane == 0 && own < rows) {
            store_row_results<M, Format>(reread(*arguments), maths, first_row + slot);
            states()[slot].maths = maths;
        }
        if constexpr (kAllResults > 0) {
            __syncthreads();
            arguments = &reread(*arguments);
            int next = run < runs() ? run : rows;
            write_rows<4>(start, rows, next);
            write_rows<1>(start, rows, next);
        }
    }

    // Each block leaves one row of partial sums, for a fold to add up.
    OPSMITH_DEVICE void write_sums() const {
        float* const shared = reinterpret_cast<float*>(shared_memory());
        OPSMITH_EACH(i, M::kColumnSums) {
            const Operand& partials = operand(At::kColumnSums + i);
            __syncthreads();
            shared[run * columns() + column] = sums[i];
            __syncthreads();
            if (run > 0 || !partials.data) continue;
            float total = 0;
            OPSMITH_ROLLED for (int other = 0; other < runs(); ++other) {
                total += shared[other * columns() + column];
            }
            at<float>(partials, blockIdx.x * partials.strides[kInnerRow] + column) = total;
        }
    }

  public:
    static OPSMITH_DEVICE void walk(const ArgumentsOf<M>& arguments) {
        Staged staged(arguments);
        const int slots = arguments.geometry.slots;
        OPSMITH_ROLLED for (int row = blockIdx.x * slots; row < int(arguments.geometry.rows);
                            row += gridDim.x * slots) {
            staged.arguments = &reread(arguments);
            staged.take_tile(row, typename M::Rounds{});
        }
        staged.write_sums();
    }
};

} // namespace opsmith

#define OPSMITH_STAGED_KERNEL(name, Math, Format)                                                            \
    OPSMITH_KERNEL(name, kStreamedThreads, Math, Staged<Math, Format>::walk)
