// The rows that one thread sweeps together: where they lie, and their maths.
#pragma once

#include "sweep.h"

namespace opsmith {

template <class M, class Format, Walk kWalk> struct SweptRows {
    using Real = typename M::Real;
    using At = Order<M>;
    using Path = Sweep<M, Format, kWalk>;
    static constexpr int kRows = Path::kRows;

    const ArgumentsOf<M>* arguments;
    Index row; // the first
    Index offsets[At::kEnd];
    M maths[kRows];
    Summary<typename M::Functions, M::kShortcut> summary;

    OPSMITH_DEVICE void refresh() { arguments = &reread(*arguments); }
    OPSMITH_DEVICE const Geometry& geometry() const { return arguments->geometry; }
    OPSMITH_DEVICE const Operand& operand(int i) const { return arguments->operands[i]; }
    OPSMITH_DEVICE bool live() const { return row < geometry().rows; }
    OPSMITH_DEVICE Path path() { return {reread(*arguments), offsets, maths, summary}; }
    OPSMITH_DEVICE Index row_offset(int i, int r) const {
        return offsets[i] + r * operand(i).strides[kInnerRow];
    }

    OPSMITH_DEVICE void start(const ArgumentsOf<M>& given, Index first_row) {
        arguments = &given;
        row = first_row;
        OPSMITH_EACH(i, At::kEnd) offsets[i] = 0;
        // Threads past the last row still meet the others; they look at the first row and write nothing.
        if constexpr (kWalk != Walk::flat)
            locate<kInnerRow, At::kEnd, Path::kChunked>(geometry(), live() ? row : 0, arguments->operands,
                                                        offsets);
        OPSMITH_EACH(r, kRows) {
            Real reals[kAtLeastOne<M::kRowReals>];
            Index integers[kAtLeastOne<M::kRowIntegers>];
            OPSMITH_EACH(i, M::kRowReals) {
                reals[i] = load_real<Real>(operand(At::kRowReals + i), row_offset(At::kRowReals + i, r));
            }
            OPSMITH_EACH(i, M::kRowIntegers) {
                integers[i] =
                    load_integer(operand(At::kRowIntegers + i), row_offset(At::kRowIntegers + i, r));
            }
            maths[r].start(arguments->scalars, reals, integers);
        }
    }

    OPSMITH_DEVICE void write_row_results() {
        if constexpr (M::kRowResults > 0) {
            refresh();
            Real results[kRows][M::kRowResults];
            OPSMITH_EACH(r, kRows) maths[r].row_results(results[r]);
            OPSMITH_EACH(i, M::kRowResults)
                OPSMITH_EACH(r, kRows) {
                    const int result = At::kRowResults + i;
                    store_real<M::kBlends>(operand(result), row_offset(result, r), results[r][i]);
                }
        }
    }
};

} // namespace opsmith
