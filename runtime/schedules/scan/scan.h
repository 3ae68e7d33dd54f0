// The scan schedule: h[i] = factor[i] * h[i - 1] + addend[i] along each row, in any layout (mapping.h).
//
// The maths gives each element's factors and addends by steps(), and gets its states back in results(). The
// thread that writes an element is the one that read it, so a result may lie over an input.
#pragma once

#include "device/access.h"
#include "device/reduce.h"
#include "stretch.h"

namespace opsmith {

template <class M> class Scan {
    using Real = typename M::Real;
    using At = Order<M>;
    using ByteFloats = typename M::ByteFloats;
    using Rule = Scans<M>;
    using Part = Stretch<Real>;
    static constexpr int kScans = M::kScans, kOutputs = M::kResults + M::kSideResults;
    static constexpr int kIntegerInputs = M::kIndices + M::kIntegers;
    // The registers that one element takes.
    static constexpr int kWords =
        (At::kIndices + 2 * kScans + kOutputs) * int(sizeof(Real) / 4) + 2 * M::kIntegers;
    static constexpr int kLongest =
        kSpecialised ? OPSMITH_FIXED_UP_TO(2 * kLongestScanBatch, ScanMapping, longest_batch)
                     : kLongestScanBatch;
    static constexpr int kBatch = kWords <= 10 ? kLongest : kWords <= 24 ? 4 : kWords <= 48 ? 2 : 1;
    static_assert(M::Stages::kCount == 0 && M::kRowResults == 0 && M::kSums == 0 && kScans <= 32);

    struct Batch {
        Real reals[kBatch][kAtLeastOne<At::kIndices>];
        Index integers[kBatch][kAtLeastOne<kIntegerInputs>];
        Real factors[kScans][kBatch], addends[kScans][kBatch];
    };

    struct Elements {
        const Operand& operand;
        const Index* offsets;

        template <class Stored> OPSMITH_DEVICE Stored element(int k) const {
            return at<Stored>(operand, offsets[k]);
        }
    };

    ArgumentsPointer<ArgumentsOf<M, ScanMapping>> arguments;
    M maths;
    Index row, row_offsets[At::kEnd];
    int member, share;
    // All that this block has passed. Of a sum, `settled` has the most, and `carry` what that rounded away.
    Part carry[kScans];
    Real settled[kScans];

    OPSMITH_DEVICE const ScanMapping& mapping() const { return arguments->mapping; }
    OPSMITH_DEVICE decltype(auto) operand(int i) const { return operand_of(arguments, i); }
    OPSMITH_DEVICE Index stride(int i, int dim) const { return arguments->operands[i].strides[dim]; }
    OPSMITH_DEVICE bool has_row() const { return row < mapping().rows; }
    // Between the threads of two neighbouring members.
    OPSMITH_DEVICE int pitch() const { return mapping().lanes_first ? 1 << mapping().lane_bits : 1; }

    OPSMITH_DEVICE explicit Scan(const ArgumentsOf<M, ScanMapping>& given) : arguments(&given) {
        const auto [row_block, own_share] = divide(mapping().first_block + blockIdx.x, mapping().shares);
        const int thread = threadIdx.x, lane_bits = mapping().lane_bits, member_bits = mapping().member_bits;
        const int lane = mapping().lanes_first ? thread & ((1 << lane_bits) - 1) : thread >> member_bits;
        member = mapping().lanes_first ? thread >> lane_bits : thread & ((1 << member_bits) - 1);
        row = (row_block << lane_bits) + lane, share = int(own_share);
        OPSMITH_EACH(j, kScans) carry[j] = Rule::nothing(j), settled[j] = Rule::zero(j);
    }

    OPSMITH_DEVICE void start_row() {
        OPSMITH_EACH(i, At::kEnd) row_offsets[i] = 0;
        Index rest = has_row() ? row : 0;
        OPSMITH_FOLDED for (int dim = mapping().column_rank; dim < mapping().rank; ++dim) {
            const Division<Index> place = divide(rest, mapping().dims[dim]);
            OPSMITH_EACH(i, At::kEnd) row_offsets[i] += place.remainder * stride(i, dim);
            rest = place.quotient;
        }
        Real reals[kAtLeastOne<M::kRowReals>] = {};
        Index integers[kAtLeastOne<M::kRowIntegers>] = {};
        OPSMITH_EACH(k, M::kRowReals)
            reals[k] =
                load_real<Real, ByteFloats>(operand(At::kRowReals + k), row_offsets[At::kRowReals + k]);
        OPSMITH_EACH(k, M::kRowIntegers)
            integers[k] = load_integer(operand(At::kRowIntegers + k), row_offsets[At::kRowIntegers + k]);
        maths.start(live(arguments).scalars, reals, integers);
    }

    // Of operand i's batch, which starts `first` steps into the scan. The elements from `count` on do not
    // exist, and stand for the first.
    OPSMITH_DEVICE void find_offsets(int i, Index first, int count, Index* offsets) {
        reread_into(arguments);
        const Index start = M::kBackwards ? mapping().columns - 1 - first : first;
        constexpr int kDirection = M::kBackwards ? -1 : 1;
        if (!is_seldom(mapping().column_rank > 1)) {
            const Index step = stride(i, 0), offset = row_offsets[i] + start * step;
            OPSMITH_EACH(k, kBatch) offsets[k] = offset + (k < count ? kDirection * k * step : 0);
            return;
        }
        Index rests[kBatch];
        OPSMITH_EACH(k, kBatch)
            rests[k] = start + (k < count ? kDirection * k : 0), offsets[k] = row_offsets[i];
        OPSMITH_FOLDED for (int dim = 0; dim < mapping().column_rank; ++dim) {
            OPSMITH_EACH(k, kBatch) {
                const Division<Index> place = divide(rests[k], mapping().dims[dim]);
                offsets[k] += place.remainder * stride(i, dim), rests[k] = place.quotient;
            }
        }
    }

    OPSMITH_DEVICE void read(Index first, int count, Batch& batch) {
        Index offsets[kBatch];
        OPSMITH_EACH(i, At::kIndices) {
            Real values[kBatch];
            find_offsets(i, first, count, offsets);
            load_reals<kBatch, ByteFloats>(operand(i), Elements{operand(i), offsets}, values);
            OPSMITH_EACH(k, kBatch) batch.reals[k][i] = values[k];
        }
        OPSMITH_EACH(n, kIntegerInputs) {
            const int i = At::kIndices + n;
            Index values[kBatch];
            find_offsets(i, first, count, offsets);
            if (n >= M::kIndices) load_integers<kBatch>(operand(i), Elements{operand(i), offsets}, values);
            OPSMITH_EACH(k, kBatch) batch.integers[k][n] = n < M::kIndices ? offsets[k] : values[k];
        }
        OPSMITH_EACH(k, kBatch) {
            Real factors[kScans] = {}, addends[kScans];
            maths.steps(batch.reals[k], batch.integers[k], factors, addends);
            OPSMITH_EACH(j, kScans) batch.factors[j][k] = factors[j], batch.addends[j][k] = addends[j];
        }
        // There is no state before the first position, so its factor must not matter.
        OPSMITH_EACH(j, kScans) batch.factors[j][0] = first == 0 ? 0 : batch.factors[j][0];
    }

    // `states` are those before the batch.
    OPSMITH_DEVICE void write(Index first, int count, const Batch& batch, Real* states, const Real* bases) {
        Real outputs[kOutputs][kBatch];
        OPSMITH_EACH(k, kBatch) {
            Real running[kScans], results[kOutputs];
            OPSMITH_EACH(j, kScans) {
                states[j] = Rule::step(j, states[j], batch.factors[j][k], batch.addends[j][k]);
                running[j] = Rule::is_compensated(j) ? bases[j] + states[j] : states[j];
            }
            maths.results(batch.reals[k], batch.integers[k], running, results);
            OPSMITH_EACH(n, kOutputs) outputs[n][k] = k == 0 || k < count ? results[n] : outputs[n][0];
        }
        OPSMITH_EACH(n, kOutputs) {
            Index offsets[kBatch];
            find_offsets(At::kResults + n, first, count, offsets);
            store_reals<kBatch, M::kBlends, ByteFloats>(operand(At::kResults + n), offsets, outputs[n]);
        }
    }

    // Adds every member's stretch to the carry, in their order, and returns the state before this one's.
    // All threads of the block call it together.
    OPSMITH_DEVICE Real pass(int j, Part total) {
        reread_into(arguments);
        const int thread = threadIdx.x, span = pitch() << mapping().member_bits;
        Part earlier_in_wave = Rule::nothing(j), before = carry[j];
        int mask = pitch();
        OPSMITH_FOLDED for (; mask < span && mask < wave_size(); mask *= 2) {
            const Part other = Rule::of_other_lane(j, total, mask);
            const bool is_later = thread & mask;
            earlier_in_wave = Rule::select(is_later, Rule::join(j, other, earlier_in_wave), earlier_in_wave);
            total = Rule::join(j, Rule::select(is_later, other, total), Rule::select(is_later, total, other));
        }
        if (mask < span) {
            Part* const totals = reinterpret_cast<Part*>(shared_memory());
            const int own = thread & (span - mask);
            totals[thread] = total;
            __syncthreads();
            OPSMITH_ROLLED for (int wave = 0; wave < span; wave += mask) {
                before = Rule::select(wave == own, carry[j], before);
                carry[j] = Rule::join(j, carry[j], totals[thread - own + wave]);
            }
            __syncthreads();
        } else {
            carry[j] = Rule::join(j, carry[j], total);
        }
        if (Rule::is_compensated(j)) {
            LongSum<Real> sum = {settled[j], carry[j].addend};
            sum.settle();
            settled[j] = sum.settled, carry[j].addend = sum.recent;
        }
        return Rule::join(j, before, earlier_in_wave).addend;
    }

    OPSMITH_DEVICE Part& summary(int j, int of_share) const {
        const Index number = (j * mapping().shares.size + of_share) * mapping().rows + row;
        return reinterpret_cast<Part*>(live(arguments).mapping.summaries)[number];
    }

    OPSMITH_DEVICE void pass_earlier_shares() {
        OPSMITH_ROLLED for (int first = 0; first < share; first += 1 << mapping().member_bits) {
            OPSMITH_EACH(j, kScans) {
                Part part = Rule::nothing(j);
                if (has_row() && first + member < share) part = summary(j, first + member);
                pass(j, part);
            }
        }
    }

    OPSMITH_DEVICE void leave_summaries() {
        if (!has_row() || member > 0) return;
        OPSMITH_EACH(j, kScans) {
            if (Rule::is_compensated(j)) carry[j].addend += settled[j];
            summary(j, share) = carry[j];
        }
    }

    // Only the last tile of a row has elements that do not exist, and nothing follows from what they carry.
    OPSMITH_DEVICE void walk_share() {
        const Index start = share * mapping().share_columns;
        const Index end = Integers::min(start + mapping().share_columns, mapping().columns);
        const bool is_even = kSpecialised && mapping().rows % (1 << mapping().lane_bits) == 0 &&
                             mapping().columns % (kBatch << mapping().member_bits) == 0;
        OPSMITH_ROLLED for (Index tile = start; tile < end; tile += kBatch << mapping().member_bits) {
            const Index first = tile + member * kBatch;
            const int count = is_even ? kBatch : has_row() ? int(Integers::clamp(end - first, 0, kBatch)) : 0;
            Batch batch = {};
            if (count > 0) read(first, count, batch);
            Real states[kScans], bases[kScans];
            OPSMITH_EACH(j, kScans) {
                bases[j] = settled[j];
                states[j] = pass(j, Rule::template of_steps<kBatch>(j, batch.factors[j], batch.addends[j]));
            }
            if (count > 0 && !mapping().summarises) write(first, count, batch, states, bases);
        }
    }

  public:
    static OPSMITH_DEVICE void run(const ArgumentsOf<M, ScanMapping>& arguments) {
        Scan scan(arguments);
        if (scan.mapping().summarises && scan.share == scan.mapping().shares.size - 1) return;
        scan.start_row();
        if (!scan.mapping().summarises) scan.pass_earlier_shares();
        scan.walk_share();
        if (scan.mapping().summarises) scan.leave_summaries();
    }
};

} // namespace opsmith

// Like a scalar kernel, it learns its tensors' formats when it runs.
#define OPSMITH_SCAN_KERNEL(name, Math, Format)                                                              \
    OPSMITH_KERNEL(name, kScanThreads, Math, ScanMapping, Scan<Math>::run)
