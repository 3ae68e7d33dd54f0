// Monoids, and their reductions in a fixed order, within a thread and across the threads that share a row.
#pragma once

#include "arguments.h"
#include "functions.h"

namespace opsmith {

// A monoid takes floats, doubles and integers. kRoundsOff marks one whose long runs need compensation.
struct Sum {
    static constexpr bool kRoundsOff = true;
    template <class Number> static OPSMITH_DEVICE Number identity(Number) { return 0; }
    template <class Real> static OPSMITH_DEVICE Real combine(Real a, Real b) { return a + b; }
    // Unsigned, so that a partial sum may wrap round and come back.
    static OPSMITH_DEVICE Index combine(Index a, Index b) { return Index(0ull + a + b); }
};

struct Maximum {
    static constexpr bool kRoundsOff = false;
    template <class Real> static OPSMITH_DEVICE Real identity(Real) { return -Precise<Real>::infinity(); }
    static OPSMITH_DEVICE Index identity(Index) { return Index(1ull << 63); }
    template <class Real> static OPSMITH_DEVICE Real combine(Real a, Real b) { return Precise<Real>::max(a, b); }
    static OPSMITH_DEVICE Index combine(Index a, Index b) { return Integers::max(a, b); }
};

// The same monoid over integers that travel in the bits of a Real (integers.h).
template <class Monoid> struct OfIntegers {
    static constexpr bool kRoundsOff = false;
    template <class Real> static OPSMITH_DEVICE Real identity(Real) {
        return Integers::pack<Real>(Monoid::identity(Index()));
    }
    template <class Real> static OPSMITH_DEVICE Real combine(Real a, Real b) {
        return Integers::pack<Real>(Monoid::combine(Integers::unpack(a), Integers::unpack(b)));
    }
};

// Term `t` of a stage. `t` is a constant once its loop is unrolled.
template <class Stage, class Real> struct Term;
template <int number, class... Monoid, class Real> struct Term<Stage<number, Monoid...>, Real> {
    static OPSMITH_DEVICE bool rounds_off(int t) { return ((t-- == 0 && Monoid::kRoundsOff) || ...); }
    static OPSMITH_DEVICE Real identity(int t) {
        Real result = 0;
        ((result = t-- == 0 ? Monoid::identity(result) : result), ...);
        return result;
    }
    static OPSMITH_DEVICE Real combine(int t, Real a, Real b) {
        ((a = t-- == 0 ? Monoid::combine(a, b) : a), ...);
        return a;
    }
};

// A running total that keeps what each addition rounds away, so that its error does not grow with the row.
template <class Stage, class Real> struct LongTotal {
    using Rule = Term<Stage, Real>;
    Real total, lost;

    OPSMITH_DEVICE void start(int t) {
        total = Rule::identity(t);
        lost = 0;
    }
    OPSMITH_DEVICE void add(int t, Real value) {
        const Real before = total;
        total = Rule::combine(t, before, value);
        if (Rule::rounds_off(t)) lost += (before - total) + value;
    }
    // After an infinity, `lost` is NaN or infinite and has nothing to add. Even adding 0 would change the
    // bits of some integers.
    OPSMITH_DEVICE Real result() const { return lost != 0 && lost - lost == 0 ? total + lost : total; }
};

// Combines a thread's totals with those of the thread of its wave that differs from it in the bit `mask`.
template <class Stage, class Real> OPSMITH_DEVICE void combine_with_lane(Real* totals, int mask) {
    OPSMITH_EACH(t, Stage::kTerms)
        totals[t] = Term<Stage, Real>::combine(t, totals[t], shuffle_xor(totals[t], mask));
}

// Leaves each thread with the total over the threads of its wave that differ from it only in the bits
// from `first` up to `end`, both powers of two.
template <class Stage, class Real> OPSMITH_DEVICE void reduce_in_wave(Real* totals, int first, int end) {
    OPSMITH_EACH(bit, 6) {
        const int mask = 1 << bit;
        if (mask >= first && mask < end && mask < wave_size()) combine_with_lane<Stage>(totals, mask);
    }
}

// The same over `lanes` threads of the block that lie `stride` apart, for each of a thread's rows.
// It needs kRows values a thread of shared memory.
template <class Stage, int kRows, class Real>
OPSMITH_DEVICE void reduce_in_block(Real (*totals)[Stage::kTerms], int lanes, int stride) {
    const int span = lanes * stride;
    if (lanes == 1) return;
    if (stride < wave_size())
        OPSMITH_EACH(row, kRows) reduce_in_wave<Stage>(totals[row], stride, span);
    if (span <= wave_size()) return;

    Real(*const shared)[kStreamedThreads] = reinterpret_cast<Real(*)[kStreamedThreads]>(shared_memory());
    const int step = stride > wave_size() ? stride : wave_size();
    const int first = (threadIdx.x & ~(span - 1)) + (threadIdx.x & (step - 1));
    OPSMITH_EACH(t, Stage::kTerms) {
        OPSMITH_EACH(row, kRows) shared[row][threadIdx.x] = totals[row][t];
        __syncthreads();
        OPSMITH_EACH(row, kRows) totals[row][t] = shared[row][first];
        OPSMITH_ROLLED for (int other = first + step; other < first + span; other += step) {
            OPSMITH_EACH(row, kRows) {
                totals[row][t] = Term<Stage, Real>::combine(t, totals[row][t], shared[row][other]);
            }
        }
        __syncthreads();
    }
}

} // namespace opsmith
