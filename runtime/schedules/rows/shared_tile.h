// The shared_tile schedule, for rows so short that cutting each at 16-byte boundaries would be most of the
// work.
//
// A block copies a tile of adjoining rows to shared memory in whole chunks. A few threads reduce each row
// there. Then each thread takes one column down the tile, so that it keeps its weights and its sums.
#pragma once

#include "device/reduce.h"
#include "row_values.h"

namespace opsmith {

// What a tile keeps of each row's maths.
template <class M> struct alignas(kChunkBytes) RowState {
    M maths;
};

template <class M, class Format> class SharedTile {
    using At = Order<M>;
    using Bits = typename Format::Bits;
    static constexpr int kWidth = kChunkElements<Format>;
    static constexpr int kChunks = tile_chunks(M::kFull);
    static constexpr int kAllResults = M::kResults + M::kSums;

    const RowArguments<M>* arguments;
    int run, column; // this thread writes `column` of every `runs()`-th row, from the tile's row `run` on
    float sums[kAtLeastOne<M::kSums>] = {};

    OPSMITH_DEVICE const RowMapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE int columns() const { return int(mapping().columns.size); }
    OPSMITH_DEVICE int runs() const { return mapping().runs; }

    // Shared memory holds a tile of each full input, then each row's maths, then the sides.
    OPSMITH_DEVICE Bits* tile(int i) const {
        return reinterpret_cast<Bits*>(shared_memory()) + i * mapping().slots * columns();
    }
    OPSMITH_DEVICE RowState<M>* states() const { return reinterpret_cast<RowState<M>*>(tile(M::kFull)); }
    OPSMITH_DEVICE float* side(int i) const {
        return reinterpret_cast<float*>(states() + mapping().slots) + i * columns();
    }

    OPSMITH_DEVICE explicit SharedTile(const RowArguments<M>& given) : arguments(&given) {
        // Which waves get no column differs by block, or the same part of a unit would always idle.
        const unsigned turned = (threadIdx.x + (blockIdx.x * 0x9e3779b9u >> 29) * 32) % kTileThreads;
        run = multiply_high(turned, mapping().columns.reciprocal);
        column = turned - run * columns();
        if constexpr (M::kSides > 0) {
            if (run > 0) return;
            unsigned bits[M::kSides];
            OPSMITH_EACH(i, M::kSides) bits[i] = fetch_column<Format>(operand(At::kSides + i), 0, column);
            OPSMITH_EACH(i, M::kSides)
                side(i)[column] = widen_element<Format>(operand(At::kSides + i), bits[i]);
        }
    }

    OPSMITH_DEVICE void copy_in(Index start, int elements) const {
        const int whole = elements - unsigned(elements) % kWidth;
        Chunk chunks[M::kFull][kChunks];
        OPSMITH_EACH(k, kChunks) {
            const int place = (k * kTileThreads + threadIdx.x) * kWidth;
            OPSMITH_EACH(i, M::kFull) {
                chunks[i][k] = {};
                if (place < whole) chunks[i][k] = load_chunk(address_of<Format>(operand(i), start + place));
            }
        }
        __syncthreads(); // the last tile is done with
        OPSMITH_EACH(k, kChunks) {
            const int place = (k * kTileThreads + threadIdx.x) * kWidth;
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
        const int spacing = mapping().spacing, bits = mapping().adjacent_bits;
        const int team = threadIdx.x / kBanks, turn = team & (spacing - 1);
        return (team - turn) * (kBanks >> bits) + (threadIdx.x % kBanks >> bits) * spacing + turn;
    }

    template <class Stage> OPSMITH_DEVICE void reduce(M& maths, int slot, int lane) const {
        float totals[Stage::kTerms];
        OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::template identity<float>(t);
        OPSMITH_IN_FOURS for (int place = lane; place < columns(); place += mapping().lanes) {
            ElementInputs<M> inputs(place);
            OPSMITH_EACH(i, M::kFull) inputs.reals[i] = Format::widen(tile(i)[slot * columns() + place]);
            OPSMITH_EACH(i, M::kSides) inputs.reals[At::kSides + i] = side(i)[place];
            float terms[Stage::kTerms];
            maths.terms(Stage{}, inputs.reals, inputs.integers, terms);
            OPSMITH_EACH(t, Stage::kTerms) totals[t] = Stage::combine(t, totals[t], terms[t]);
        }
        reduce_in_wave<Stage>(totals, mapping().lanes);
        maths.finish(Stage{}, totals);
    }

    // Writes this thread's column of its next rows, kCount at a time, while the tile has as many.
    template <int kCount> OPSMITH_DEVICE void write_rows(Index start, int rows, int& slot) {
        const int step = runs() * columns();
        ElementInputs<M> inputs(column);
        OPSMITH_EACH(i, M::kSides) inputs.reals[At::kSides + i] = side(i)[column];
        float totals[kAtLeastOne<M::kSums>] = {};
        OPSMITH_ROLLED for (; slot + (kCount - 1) * runs() < rows; slot += kCount * runs()) {
            const int place = slot * columns() + column;
            float results[kCount][kAllResults];
            OPSMITH_EACH(k, kCount) {
                OPSMITH_EACH(i, M::kFull) inputs.reals[i] = Format::widen(tile(i)[place + k * step]);
                states()[slot + k * runs()].maths.results(inputs.reals, inputs.integers, results[k]);
                OPSMITH_EACH(i, M::kSums) totals[i] += results[k][M::kResults + i];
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
        OPSMITH_EACH(i, M::kSums) sums[i] += totals[i];
    }

    template <class... Stage> OPSMITH_DEVICE void take_tile(int first_row, StageList<Stage...>) {
        const int left = int(mapping().rows) - first_row,
                  rows = left < mapping().slots ? left : mapping().slots;
        const int own = own_row(), lane = threadIdx.x & (mapping().lanes - 1);
        // Threads past the last row still shuffle; they look at the first row and write nothing.
        const int slot = own < rows ? own : 0;
        const Index start = multiply_add(first_row, columns(), 0);
        RowInputs<M, Format> row_inputs;
        row_inputs.fetch(*arguments, {first_row + slot});
        copy_in(start, rows * columns());

        reread_into(arguments);
        M maths;
        row_inputs.start(*arguments, maths);
        (reduce<Stage>(maths, slot, lane), ...);
        if (lane == 0 && own < rows) {
            store_row_results<M, Format>(reread(*arguments), maths, {first_row + slot});
            states()[slot].maths = maths;
        }
        if constexpr (kAllResults > 0) {
            __syncthreads();
            reread_into(arguments);
            int next = run < runs() ? run : rows;
            write_rows<4>(start, rows, next);
            write_rows<1>(start, rows, next);
        }
    }

    // Each block leaves one row of partial sums, for a fold to add up.
    OPSMITH_DEVICE void write_sums() const {
        float* const shared = reinterpret_cast<float*>(shared_memory());
        OPSMITH_EACH(i, M::kSums) {
            const Operand& partials = operand(At::kSums + i);
            __syncthreads();
            shared[run * columns() + column] = sums[i];
            __syncthreads();
            if (run > 0 || !partials.data) continue;
            float total = 0;
            OPSMITH_ROLLED for (int other = 0; other < runs(); ++other) {
                total += shared[other * columns() + column];
            }
            at<float>(partials, blockIdx.x * partials.strides[kWalkedRows] + column) = total;
        }
    }

  public:
    static OPSMITH_DEVICE void walk(const RowArguments<M>& arguments) {
        SharedTile block(arguments);
        const int slots = arguments.mapping.slots;
        OPSMITH_ROLLED for (int row = blockIdx.x * slots; row < int(arguments.mapping.rows);
                            row += gridDim.x * slots) {
            block.arguments = &reread(arguments);
            block.take_tile(row, typename M::Stages{});
        }
        block.write_sums();
    }
};

} // namespace opsmith

#define OPSMITH_SHARED_TILE_KERNEL(name, Math, Format)                                                       \
    OPSMITH_KERNEL(name, kTileThreads, Math, RowMapping, SharedTile<Math, Format>::walk)
