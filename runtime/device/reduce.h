// Monoids, the stages that are made of them, and reductions within a wave. All go in a fixed order.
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
    template <class Real> static OPSMITH_DEVICE Real combine(Real a, Real b) {
        return Precise<Real>::max(a, b);
    }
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

// Reductions along the row that wait for the same earlier ones, with a monoid for each term. Bit i of
// `reads` says that they read floating-point input i. A term's number `t` is a constant once its loop is
// unrolled.
template <int number, unsigned reads, class... Monoid> struct Stage {
    static constexpr int kNumber = number, kTerms = sizeof...(Monoid);
    static constexpr unsigned kReads = reads;

    static OPSMITH_DEVICE bool rounds_off(int t) { return ((t-- == 0 && Monoid::kRoundsOff) || ...); }
    template <class Real> static OPSMITH_DEVICE Real identity(int t) {
        Real result = 0;
        ((result = t-- == 0 ? Monoid::identity(result) : result), ...);
        return result;
    }
    template <class Real> static OPSMITH_DEVICE Real combine(int t, Real a, Real b) {
        ((a = t-- == 0 ? Monoid::combine(a, b) : a), ...);
        return a;
    }
};

// settle() keeps what its addition rounds away, so that the error of a sum does not grow with the row.
template <class Real> struct LongSum {
    Real settled = 0, recent = 0;

    OPSMITH_DEVICE void settle() {
        const Real before = settled;
        settled += recent;
        const Real lost = (before - settled) + recent;
        recent = lost - lost == 0 ? lost : 0; // an infinity leaves nothing to keep
    }
    OPSMITH_DEVICE Real value() const { return settled + recent; }
};

// Leaves each of `lanes` neighbouring threads, a power of two within one wave, with their total.
template <class Stage, class Real> OPSMITH_DEVICE Real reduce_in_wave(int t, Real total, int lanes) {
    OPSMITH_EACH(bit, 6) {
        const int mask = 1 << bit;
        if (mask < lanes && mask < wave_size()) total = Stage::combine(t, total, shuffle_xor(total, mask));
    }
    return total;
}

// The same for every term of a stage, whose shuffles then overlap.
template <class Stage, class Real> OPSMITH_DEVICE void reduce_in_wave(Real* totals, int lanes) {
    OPSMITH_EACH(bit, 6) {
        const int mask = 1 << bit;
        if (mask < lanes && mask < wave_size())
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = Stage::combine(t, totals[t], shuffle_xor(totals[t], mask));
    }
}

} // namespace opsmith
