// The few_rows schedule. A call with few rows waits mostly for its launches and for its instructions to
// arrive.
//
// So this is row_registers in its shortest form, and it also takes sums over the rows. Where those wait for
// no reduction along the row, further blocks of the same launch add them up. Otherwise each row leaves its
// own.
#pragma once

#include "row_registers.h"

namespace opsmith {

// Rounds and adds as the rows and a short fold would, so that the choice between the two changes no bit.
template <class M, class Format>
OPSMITH_DEVICE void sum_column(const RowArguments<M>& arguments, int column) {
    using At = Order<M>;
    constexpr int kRowsAtOnce = 4, kWritten = M::kResults + M::kSideResults;
    const int rows = int(arguments.mapping.rows);
    float sums[M::kSums] = {};
    OPSMITH_ROLLED for (int first = 0; first < rows; first += kRowsAtOnce) {
        unsigned bits[kRowsAtOnce][At::kIndices];
        RowInputs<M, Format> row_inputs[kRowsAtOnce];
        OPSMITH_EACH(k, kRowsAtOnce) {
            const Row row = {first + k < rows ? first + k : first};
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
            float results[kWritten + M::kSums];
            maths.results(inputs.reals, inputs.integers, results);
            OPSMITH_EACH(i, M::kSums)
                sums[i] += first + k < rows ? M::Functions::unfused(results[kWritten + i]) : 0;
        }
    }
    OPSMITH_EACH(i, M::kSums)
        store_element<Format, M::kBlends>(arguments.operands[At::kSums + i], column, sums[i]);
}

template <class M, class Format> OPSMITH_DEVICE void run_few_rows(const RowArguments<M>& arguments) {
    if constexpr (M::kEarlySums) {
        const unsigned first = arguments.mapping.first_summing_block;
        if (first && blockIdx.x >= first) {
            const int column = (blockIdx.x - first) * blockDim.x + threadIdx.x;
            if (column < int(arguments.mapping.columns.size)) sum_column<M, Format>(arguments, column);
            return;
        }
    }
    run_row_registers<M, Format, true>(arguments);
}

} // namespace opsmith

#define OPSMITH_FEW_ROWS_KERNEL(name, Math, Format)                                                          \
    OPSMITH_KERNEL(name, kRowThreads, Math, RowMapping, run_few_rows<Math, Format>)
