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

struct Product {
    static constexpr bool kRoundsOff = false;
    template <class Number> static OPSMITH_DEVICE Number identity(Number) { return 1; }
    template <class Real> static OPSMITH_DEVICE Real combine(Real a, Real b) { return a * b; }
    // Unsigned, so that a partial product may wrap round before it meets a 0.
    static OPSMITH_DEVICE Index combine(Index a, Index b) { return Index(1ull * a * b); }
};

// Marks a term that is ranked and not reduced. Its total is the column whose rank is the thread's place.
struct Ranked : Maximum {};
template <class Monoid> constexpr bool kIsRanked = false;
template <> constexpr inline bool kIsRanked<Ranked> = true;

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

// The total of an even number of terms. Two chains let AMD's cards do two operations in one instruction.
template <int kCount, class Monoid> OPSMITH_DEVICE float total_of(Monoid, const float* terms) {
    float even = terms[0], odd = terms[1];
    OPSMITH_EACH(pair, kCount / 2 - 1) {
        even = Monoid::combine(even, terms[2 * pair + 2]), odd = Monoid::combine(odd, terms[2 * pair + 3]);
    }
    return Monoid::combine(even, odd);
}

// To pass NaN on takes three instructions a term. To drop it and look for it apart takes fewer.
template <int kCount> OPSMITH_DEVICE float total_of(Maximum, const float* terms) {
    float largest = terms[0];
    unsigned long long nans = 0;
    OPSMITH_EACH(pair, kCount / 2) {
        const float a = terms[2 * pair], b = terms[2 * pair + 1];
        nans |= lanes_with_nan(a, b);
        largest = __builtin_fmaxf(__builtin_fmaxf(largest, a), b);
    }
    if (is_seldom(nans)) {
        OPSMITH_SELDOM();
        OPSMITH_EACH(i, kCount) largest = terms[i] != terms[i] ? terms[i] : largest;
    }
    return largest;
}

// Reductions along the row that wait for the same earlier ones, with a monoid for each term. Bit i of
// `reads` says that they read floating-point input i. A term's number `t` is a constant once its loop is
// unrolled.
template <int number, unsigned reads, class... Monoid> struct Stage {
    static constexpr int kNumber = number, kTerms = sizeof...(Monoid);
    static constexpr unsigned kReads = reads;

    static OPSMITH_DEVICE bool rounds_off(int t) { return ((t-- == 0 && Monoid::kRoundsOff) || ...); }
    static OPSMITH_DEVICE bool is_ranked(int t) { return ((t-- == 0 && kIsRanked<Monoid>) || ...); }
    template <class Real> static OPSMITH_DEVICE Real identity(int t) {
        Real result = 0;
        ((result = t-- == 0 ? Monoid::identity(result) : result), ...);
        return result;
    }
    template <class Real> static OPSMITH_DEVICE Real combine(int t, Real a, Real b) {
        ((a = t-- == 0 ? Monoid::combine(a, b) : a), ...);
        return a;
    }
    template <int kCount> static OPSMITH_DEVICE float total(int t, const float* terms) {
        float result = 0;
        ((result = t-- == 0 ? total_of<kCount>(Monoid{}, terms) : result), ...);
        return result;
    }
};

// As a stage of so many sums.
template <int count> struct Sums {
    static constexpr int kTerms = count;
    template <class Real> static OPSMITH_DEVICE Real identity(int) { return 0; }
    template <class Real> static OPSMITH_DEVICE Real combine(int, Real a, Real b) { return a + b; }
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

#if defined(OPSMITH_AMD)

// Applies to each word of a value an instruction that moves words between lanes.
template <class Real, class Move> OPSMITH_DEVICE Real move_words(Real value, Move move) {
    struct Words {
        int of[sizeof(Real) / 4];
    } words = bit_cast<Words>(value);
    OPSMITH_EACH(w, int(sizeof(Real) / 4)) words.of[w] = move(words.of[w]);
    return bit_cast<Real>(words);
}

// The controls of DPP, by which an instruction reads another lane of its row of 16, or of the row before.
enum Dpp { xor_1 = 0xb1, xor_2 = 0x4e, mirror_16 = 0x140, mirror_8 = 0x141, last_of_row_before = 0x142 };

template <Dpp kControl> OPSMITH_DEVICE int read_by_dpp(int word) {
    return __builtin_amdgcn_update_dpp(0, word, kControl, 0xf, 0xf, true);
}

// From the other row of 16 lanes among 32. Only the second of the two is sure to get it.
OPSMITH_DEVICE int read_other_row(int word) {
#if defined(__GFX8__) || defined(__GFX9__)
    return read_by_dpp<last_of_row_before>(word);
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_amdgcn_permlanex16(word, word, 0, 0, false, false);
#else
    return word;
#endif
}

// As below, and in the same order, but without a trip through shared memory's crossbar for each step. A step
// starts with groups whose lanes agree, so any lane of the next group will do.
template <class Stage, class Real> OPSMITH_DEVICE void reduce_in_wave(Real* totals, int lanes) {
    const auto step = [&](int group, auto move) OPSMITH_INLINE {
        if (group < lanes)
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = Stage::combine(t, totals[t], move_words(totals[t], move));
    };
    step(1, read_by_dpp<xor_1>), step(2, read_by_dpp<xor_2>);
    step(4, read_by_dpp<mirror_8>), step(8, read_by_dpp<mirror_16>);
    step(16, read_other_row);
    if (lanes <= 16) return;
    OPSMITH_EACH(t, Stage::kTerms) {
        const auto in_lane = [&](int lane) OPSMITH_INLINE {
            return move_words(totals[t], [&](int word) { return __builtin_amdgcn_readlane(word, lane); });
        };
        const Real low = in_lane(31), high = in_lane(wave_size() - 1);
        totals[t] = lanes > 32 && wave_size() > 32 ? Stage::combine(t, low, high)
                    : opaque(threadIdx.x) & 32     ? high
                                                   : low;
    }
}

#else

// Leaves each of `lanes` neighbouring threads, a power of two, with their totals. It stops at a whole wave.
template <class Stage, class Real> OPSMITH_DEVICE void reduce_in_wave(Real* totals, int lanes) {
    OPSMITH_EACH(bit, 6) {
        const int mask = 1 << bit;
        if (mask < lanes && mask < wave_size())
            OPSMITH_EACH(t, Stage::kTerms)
                totals[t] = Stage::combine(t, totals[t], shuffle_xor(totals[t], mask));
    }
}

#endif

} // namespace opsmith
