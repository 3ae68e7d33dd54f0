// What the schedules that keep a row on chip hand to its maths, and take from it, besides full tensors.
#pragma once

#include "device/access.h"
#include "mapping.h"

namespace opsmith {

template <class M> using RowArguments = ArgumentsOf<M, RowMapping>;

// A row, by its index along each of the three dimensions that rows may have.
struct Row {
    int walked, inner = 0, outer = 0;

    OPSMITH_DEVICE Row after(int rows) const { return {walked + rows, inner, outer}; }
};

// The launcher has checked that rows and their strides fit 32 bits.
OPSMITH_DEVICE Index offset_of_row(const Operand& operand, Row row) {
    const Index fixed = multiply_add(row.outer, int(operand.strides[kOuterRows]), 0);
    return multiply_add(row.walked, int(operand.strides[kWalkedRows]),
                        multiply_add(row.inner, int(operand.strides[kInnerRows]), fixed));
}

template <class Format> OPSMITH_DEVICE unsigned fetch_column(const Operand& side, Index start, int column) {
    return fetch_element<Format>(side, multiply_add(column, int(side.strides[kColumns]), start));
}

// The inputs with one value a row. They are converted only when the row starts, as that waits for them.
template <class M, class Format> struct RowInputs {
    using At = Order<M>;
    unsigned bits[kAtLeastOne<M::kRowReals>];
    Index integers[kAtLeastOne<M::kRowIntegers>];

    OPSMITH_DEVICE void fetch(const RowArguments<M>& arguments, Row row) {
        OPSMITH_EACH(i, M::kRowReals) {
            const Operand& operand = arguments.operands[At::kRowReals + i];
            bits[i] = fetch_element<Format>(operand, offset_of_row(operand, row));
        }
        OPSMITH_EACH(i, M::kRowIntegers) {
            const Operand& operand = arguments.operands[At::kRowIntegers + i];
            integers[i] = load_integer(operand, offset_of_row(operand, row));
        }
    }

    OPSMITH_DEVICE void start(const RowArguments<M>& arguments, M& maths) const {
        float reals[kAtLeastOne<M::kRowReals>];
        OPSMITH_EACH(i, M::kRowReals)
            reals[i] = widen_element<Format>(arguments.operands[At::kRowReals + i], bits[i]);
        maths.start(arguments.scalars, reals, integers);
    }
};

template <class M> struct ElementInputs {
    float reals[Order<M>::kIndices];
    Index integers[kAtLeastOne<M::kIndices>];

    OPSMITH_DEVICE explicit ElementInputs(int column) {
        OPSMITH_EACH(i, M::kIndices) integers[i] = column;
    }
};

template <class M, class Format>
OPSMITH_DEVICE void store_row_results(const RowArguments<M>& arguments, const M& maths, Row row) {
    if constexpr (M::kRowResults > 0) {
        float results[M::kRowResults];
        maths.row_results(results);
        OPSMITH_EACH(i, M::kRowResults) {
            const Operand& operand = arguments.operands[Order<M>::kRowResults + i];
            store_element<Format, M::kBlends, typename M::ByteFloats>(operand, offset_of_row(operand, row),
                                                                      results[i]);
        }
    }
}

} // namespace opsmith
