// The thin schedule. A call with few rows waits mostly for its launches and for its instructions to arrive.
//
// So this is the direct schedule in its shortest form, and it also takes column sums. Where those wait for no
// reduction along the row, further blocks of the same launch add them up. Otherwise each row leaves its own.
#pragma once

#include "direct.h"

namespace opsmith {

// Rounds and adds as the rows and a short fold would, so that the choice between the two changes no bit.
template <class M, class Format> OPSMITH_DEVICE void sum_column(const ArgumentsOf<M>& arguments, int column) {
    using At = Order<M>;
    constexpr int kRowsAtOnce = 4;
    const int rows = int(arguments.geometry.rows);
    float sums[M::kColumnSums] = {};
    OPSMITH_ROLLED for (int first = 0; first < rows; first += kRowsAtOnce) {
        unsigned bits[kRowsAtOnce][At::kIndices];
        RowInputs<M, Format> row_inputs[kRowsAtOnce];
        OPSMITH_EACH(k, kRowsAtOnce) {
            const int row = first + k < rows ? first + k : first;
            OPSMITH_EACH(i, At::kIndices) {
                const Operand& input = arguments.operands[i];
                bits[k][i] = at<typename Format::Bits>(input, offset_of_row(input, row) + column);
            }
            row_inputs[k].fetch(arguments, row);
        }
        OPSMITH_EACH(k, kRowsAtOnce) {
            ElementInputs<M> inputs(column);
            OPSMITH_EACH(i, At::kIndices) inputs.reals[i] = Format::widen(bits[k][i]);
            M maths = {};
            row_inputs[k].start(arguments, maths);
            float results[M::kResults + M::kColumnSums];
            maths.results(inputs.reals, inputs.integers, results);
            OPSMITH_EACH(i, M::kColumnSums)
                sums[i] += first + k < rows ? M::Functions::unfused(results[M::kResults + i]) : 0;
        }
    }
    OPSMITH_EACH(i, M::kColumnSums)
        store_element<Format, M::kBlends>(arguments.operands[At::kColumnSums + i], column, sums[i]);
}

template <class M, class Format> OPSMITH_DEVICE void run_thin(const ArgumentsOf<M>& arguments) {
    if constexpr (M::kEarlySums) {
        const unsigned first = arguments.geometry.first_summing_block;
        if (first && blockIdx.x >= first) {
            const int column = (blockIdx.x - first) * blockDim.x + threadIdx.x;
            if (column < int(arguments.geometry.columns)) sum_column<M, Format>(arguments, column);
            return;
        }
    }
    run_direct<M, Format, true>(arguments);
}

} // namespace opsmith

#define OPSMITH_THIN_KERNEL(name, Math, Format)                                                              \
    OPSMITH_KERNEL(name, kResidentThreads, Math, run_thin<Math, Format>)
